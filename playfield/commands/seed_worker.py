"""A process that trains some of a set's seeds, and tells its parent how they go."""

import os
import sys
from multiprocessing.connection import Connection

from playfield.children import follow_parent, pin


def serve(parent: Connection) -> None:
    import gymnasium as gym
    import jax

    from playfield.agents import agent_class
    from playfield.commands.launch import Launch
    from playfield.commands.seeds import run_here
    from playfield.envs.sources import EnvSource
    from playfield.errors import PlayfieldError, RunError, UsageError, UserCodeError
    from playfield.training.settings import as_layer, resolve
    from playfield.usercode import users_traceback

    sys.path[:], folder, tables, spec, seeds, device = parent.recv()
    if spec:  # the user's script may have registered it
        gym.registry[spec.id] = spec
    jax.config.update("jax_default_device", jax.local_devices()[device])
    try:
        agent, source = (
            agent_class(tables["agent"].pop("name")),
            EnvSource.of(tables["env"].pop("id")),
        )
        config = resolve(agent, source, as_layer(tables | {"devices": 1}))
        run_here(
            Launch(folder, source, config, True, 0),
            seeds,
            parent.poll,
            lambda *news: parent.send(news),
        )
    except (PlayfieldError, OSError) as error:
        kind = next(
            (kind for kind in (UserCodeError, UsageError) if isinstance(error, kind)), RunError
        )
        parent.send((None, (kind, f"{error}", users_traceback(error))))


if __name__ == "__main__":
    pipe, index, count = map(int, sys.argv[1:])
    follow_parent(lambda: os._exit(1))
    # Before JAX starts, since it makes a thread for each core that it may use.
    pin(0, index, count)
    serve(Connection(pipe))
