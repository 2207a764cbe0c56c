"""The command line. Each verb imports what it needs, so that help comes at once."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from playfield import usercode
from playfield.agents import AGENTS, agent_class, agent_name
from playfield.errors import PlayfieldError, RunError, UsageError, unknown

if TYPE_CHECKING:
    from playfield.commands.options import Parser

HELP = f"""\
Playfield: deep reinforcement learning on JAX.

usage:
  playfield train AGENT ENV [options]   train an agent, and save the run in a folder
  playfield resume RUN [--steps N]      continue a run, or extend it
  playfield eval RUN [options]          score a run's policy
  playfield check ENV                   try an env, and say what to mend
  playfield list                        show the agents, presets and games

AGENT is one of {", ".join(AGENTS)}, or your own (my_agent.py:MyAgent).
ENV is an Atari game (Pong), a Gymnasium id (CartPole-v1), a JAX env (jax/CartPole-v1)
or your own (my_env.py:MyEnv).

examples:
  playfield train ppo CartPole-v1
  playfield train ppo PongNoFrameskip-v4 --preset fast --stop-at-score 18
  playfield train dqn --help"""
ENV_HELP = "an Atari game, a Gymnasium id, jax/CartPole-v1 or my_env.py:MyEnv"


def _train(words: Sequence[str]) -> None:
    started = time.monotonic()
    from playfield.commands.options import Parser, take_group, take_settings
    from playfield.training.host_settings import HostSettings
    from playfield.training.settings import groups, presets

    agent = agent_class(words[0]) if words and not words[0].startswith("-") else None
    if agent is None and not {"-h", "--help"} & set(words):
        raise UsageError("name an agent and an env first, as in `playfield train ppo CartPole-v1`.")
    parser = Parser(
        f"train {words[0] if agent else 'AGENT'}",
        "Trains an agent. Options beat --config, which beats the preset. The [defaults] below "
        "are those off Atari. `playfield train AGENT --help` includes that agent's options.",
        usage="%(prog)s ENV [options]",
    )
    parser.add_argument("ENV", help=ENV_HELP)
    parser.add_argument("--run-dir", metavar="DIR", help="by default, a new folder under runs/")
    parser.add_argument("--config", metavar="FILE", help="a TOML file with the options' keys")
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    usual = presets(agent_name(agent) if agent else "", "other")["fast"]
    parser.add_settings(groups(agent) | {"hosts": HostSettings}, usual)
    given = parser.read(words[1:] if agent else ["--help"])
    assert agent is not None

    from playfield.commands.train import train_with

    hosts = take_group(given, "hosts")
    chosen = take_settings(given)
    train_with(
        agent,
        given["ENV"],
        chosen,
        given["config"],
        given["run_dir"],
        hosts,
        given["quiet"],
        started,
    )


def _resume(words: Sequence[str]) -> None:
    from playfield.commands.options import take_group
    from playfield.training.host_settings import HostSettings

    parser = _run_parser("resume", "Continues a run from its last checkpoint.")
    parser.add_argument("--steps", metavar="N", help="a new budget, in all")
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    parser.add_argument("--devices", metavar="N", help="how many of this machine's devices [all]")
    parser.add_settings({"hosts": HostSettings})
    given = _read_run_options(parser, words)
    hosts = take_group(given, "hosts")

    from playfield.commands.resume import resume

    resume(**given, hosts=hosts)


def _eval(words: Sequence[str]) -> None:
    parser = _run_parser("eval", "Scores a run's policy over whole episodes.")
    parser.add_argument("--episodes", metavar="N", help="how many [20]")
    parser.add_argument("--checkpoint", metavar="last|best", help="which policy [last]")
    parser.add_argument(
        "--sample", dest="greedy", action="store_false", help="draw actions as in training"
    )
    parser.add_argument("--seed", metavar="S", help="for the envs and for sampling [0]")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    given = _read_run_options(parser, words)

    from playfield.commands.evaluate import as_json, as_text, evaluate

    render = as_json if given.pop("json", False) else as_text
    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        evaluation = evaluate(**given)
    print(render(evaluation))


def _run_parser(verb: str, description: str) -> "Parser":
    """For a verb that opens a run's env."""
    from argparse import SUPPRESS

    from playfield.commands.options import Parser
    from playfield.envs.settings import EnvSettings

    parser = Parser(verb, description, argument_default=SUPPRESS, usage="%(prog)s RUN [options]")
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument("--env", metavar="ENV", help="name the run's env again")
    parser.add_argument(
        "--import", metavar="FILE", action="append", help="where the run's own agent or torso is"
    )
    parser.add_settings({"env": EnvSettings})
    return parser


def _read_run_options(parser: "Parser", words: Sequence[str]) -> dict[str, Any]:
    from playfield.commands.options import take_group

    given = parser.read(words)
    given["env_settings"] = take_group(given, "env")
    with contextlib.redirect_stdout(sys.stderr):
        for place in given.pop("import", []):
            usercode.import_place(place)
    return given


def _check(words: Sequence[str]) -> None:
    from playfield.commands.options import Parser, take_group
    from playfield.envs.settings import EnvSettings

    parser = Parser("check", "Tries an env with random actions, and says what to mend.")
    parser.add_argument("ENV", help=ENV_HELP)
    parser.add_settings({"env": EnvSettings})
    given = parser.read(words)

    from playfield.commands.check import check

    report = check(given["ENV"], env_settings=take_group(given, "env"))
    print(report)
    if not report.ok:
        raise RunError("the env cannot be trained on as it is.")


def _list(words: Sequence[str]) -> None:
    from playfield.commands.listing import listing
    from playfield.commands.options import Parser

    Parser("list", "Shows the agents, presets and games.").read(words)
    print(listing())


VERBS: dict[str, Callable[[Sequence[str]], None]] = {
    "train": _train,
    "resume": _resume,
    "eval": _eval,
    "check": _check,
    "list": _list,
}


def main(argv: Sequence[str] | None = None) -> int:
    status = _status_of((sys.argv[1:] if argv is None else argv) or ["--help"])
    hosts = sys.modules.get("playfield.training.hosts")
    # On the way out, JAX would wait for the other processes, while they wait for this one.
    if status in (1, 2, 130) and hosts and hosts.has_called():
        sys.stdout.flush()
        os._exit(status)
    return status


def _status_of(argv: Sequence[str]) -> int:
    verb, *words = argv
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
        return 130
    return 0
