"""A worker process: it holds some of the envs, and does what the parent asks of them."""

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import time
import warnings
from multiprocessing.connection import Connection

import gymnasium as gym

from playfield.children import follow_parent
from playfield.envs.gymnasium_envs import GymnasiumEnvs
from playfield.errors import PlayfieldError
from playfield.usercode import users_code, users_traceback

CLOSING_SECONDS = 5.0


def serve(parent: Connection) -> None:
    """Each answer is (result, None), or (None, the error's class, message and traceback)."""
    sys.path[:], registry, makers, settings, first_index = parent.recv()
    try:
        with users_code("loading the env in a worker"):
            _register(registry)
            makers = pickle.loads(makers)
        with contextlib.closing(GymnasiumEnvs(makers, settings, first_index)) as envs:
            parent.send(((envs.spaces.as_data, envs.time_limit), None))
            while True:
                method, arguments, envs.time_limit = parent.recv()
                parent.send(((getattr(envs, method)(*arguments), envs.final_infos), None))
    except PlayfieldError as error:
        parent.send((None, (type(error), str(error), users_traceback(error))))


def _register(registry: list[bytes]) -> None:
    """The ids that the user's script has registered, or has imported a package for."""
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for entry in registry:
        with contextlib.suppress(Exception):  # if the id is needed, `gym.make` says so
            spec = pickle.loads(entry)
            gym.registry[spec.id] = spec


def _end() -> None:
    time.sleep(CLOSING_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    follow_parent(_end)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has hung up
        serve(Connection(int(sys.argv[1])))
