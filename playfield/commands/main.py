"""The command line."""

import gc
import os
import sys
from collections.abc import Sequence

from playfield import usercode
from playfield.agents import AGENTS
from playfield.commands.verbs import VERBS
from playfield.errors import PlayfieldError, UsageError, unknown

HELP = f"""\
Playfield: deep reinforcement learning on JAX.

usage:
  playfield train AGENT ENV [options]   train an agent, and save the run in a folder
  playfield resume RUN [--steps N]      continue a run, or extend it
  playfield eval RUN [options]          score a run's policy
  playfield video RUN --out FILE        film it, as .mp4 or .gif
  playfield export RUN --out FILE.onnx  write it as an ONNX model
  playfield compare RUN... [--out DIR]  tables and plots over runs and seeds
  playfield suite AGENT SUITE           train on a set of games, and compare
  playfield tune AGENT ENV [options]    search for good settings
  playfield check ENV                   try an env, and say what to mend
  playfield list                        show the agents, presets, suites and games

AGENT is one of {", ".join(AGENTS)}, or your own (my_agent.py:MyAgent).
ENV is an Atari game (Pong), a Gymnasium id (CartPole-v1), a JAX env (jax/CartPole-v1)
or your own (my_env.py:MyEnv).

examples:
  playfield train ppo CartPole-v1
  playfield train ppo PongNoFrameskip-v4 --preset fast --stop-at-score 18
  playfield train dqn --help"""


def main(argv: Sequence[str] | None = None) -> int:
    """For a process that is Playfield's alone."""
    # Importing and tracing make millions of objects that live on, and scanning them takes a second.
    gc.set_threshold(100_000)
    status = status_of(sys.argv[1:] if argv is None else argv)
    hosts = sys.modules.get("playfield.training.hosts")
    # On the way out, JAX would wait for the other processes, while they wait for this one.
    if status in (1, 2, 130) and hosts and hosts.has_called():
        sys.stdout.flush()
        os._exit(status)
    return status


def status_of(argv: Sequence[str]) -> int:
    verb, *words = argv or ["--help"]
    try:
        if verb in ("-h", "--help"):
            print(HELP)
        elif verb == "--version":
            from importlib.metadata import version

            print(version("playfield"))
        elif verb in VERBS:
            VERBS[verb](words)
        else:
            raise unknown("command", verb, VERBS)
    except (PlayfieldError, OSError) as error:
        print(f"{usercode.users_traceback(error)}error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        if verb in ("suite", "tune"):
            print(f"\nThe same `playfield {verb}` command goes on from here.", file=sys.stderr)
        return 130
    return 0
