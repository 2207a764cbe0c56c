"""The ring as a waiting room: rows stay until their episode has ended."""

import jax.numpy as jnp

from playfield.replay.ring import Ring, RingState
from playfield.timestep import Array, Episodes, Trajectory


def finished_episodes(
    ring: Ring, state: RingState, waiting: Array, added: Array, piece_length: int
) -> tuple[Episodes, Array]:
    """The episodes that have just ended, and how many rows of each env are still waiting.

    `waiting` [B] is that count from before the newest rows were added, and `added` [T, B] holds
    the `last` flags of those rows.
    """
    waiting = waiting + len(added)
    unfinished = jnp.where(added.any(0), added[::-1].argmax(0), waiting)
    transitions = jnp.maximum(waiting - unfinished - 1, 0)
    pieces = -(-transitions // piece_length)
    boundaries = jnp.cumsum(pieces)

    def piece(index: Array) -> Trajectory:
        env = (index >= boundaries).sum()
        back = (index - boundaries[env] + pieces[env] + 1) * piece_length
        final_row = state.head - 1 - unfinished[env]
        window = ring.windows(state, (final_row - back)[None], env[None], piece_length + 1).loaded()
        # Rows from before these episodes are marked as final, which keeps them out of any loss.
        too_old = jnp.arange(piece_length + 1)[:, None] < back - transitions[env]
        return window._replace(
            timestep=window.timestep._replace(last=window.timestep.last | too_old)
        )

    return Episodes(boundaries[-1], piece), unfinished
