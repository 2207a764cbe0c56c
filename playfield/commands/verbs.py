"""Each verb's options. A verb imports what it needs only when it runs, so help comes at once."""

import contextlib
import sys
import time
from argparse import SUPPRESS
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import playfield
from playfield import usercode
from playfield.agents import agent_class, agent_name
from playfield.errors import RunError, UsageError

if TYPE_CHECKING:
    from playfield.commands.options import Parser

ENV_HELP = "an Atari game, a Gymnasium id, jax/CartPole-v1 or my_env.py:MyEnv"


def _train(words: Sequence[str]) -> None:
    started = time.monotonic()
    from playfield.training.host_settings import HostSettings

    parser = _agent_parser("train", "ENV", "Trains an agent.", words)
    parser.add_argument("env", metavar="ENV", help=ENV_HELP)
    parser.add_argument("--run-dir", metavar="DIR", help="by default, a new folder under runs/")
    parser.add_settings({"hosts": HostSettings})
    given = _read_after_agent(parser, words)
    playfield.train(**given, started=started)


def _suite(words: Sequence[str]) -> None:
    from playfield.training.suites import suites

    description = "Trains 3 --seeds on each env, and compares them. The same command continues it."
    parser = _agent_parser("suite", "SUITE", description, words)
    parser.add_argument(
        "envs", metavar="SUITE", help=f"{', '.join(suites())}, or envs as Pong,Qbert"
    )
    parser.add_argument("--run-dir", metavar="DIR", help="[runs/AGENT-SUITE]")
    given = _read_after_agent(parser, words)
    playfield.suite(**given)


def _tune(words: Sequence[str]) -> None:
    description = (
        "Searches for good settings, with 3 --seeds a trial. Settings that you give stay fixed. "
        "The same command continues the study, or joins it."
    )
    parser = _agent_parser("tune", "ENV", description, words)
    parser.add_argument("env", metavar="ENV", help=ENV_HELP)
    parser.add_argument("--trials", metavar="N", help="in all, over every process [30]")
    parser.add_argument("--space", metavar="FILE", help="a TOML file of ranges and choices")
    parser.add_argument("--confirm-seeds", metavar="K", help="fresh seeds for the winner [5]")
    parser.add_argument("--study-dir", metavar="DIR", help="[runs/tune-AGENT-ENV]")
    given = _read_after_agent(parser, words)
    playfield.tune(**given)


def _resume(words: Sequence[str]) -> None:
    from playfield.training.host_settings import HostSettings

    parser = _run_parser("resume", "Continues a run from its last checkpoint.")
    parser.add_argument("--steps", metavar="N", help="a new budget, in all")
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    parser.add_argument("--devices", metavar="N", help="how many of this machine's devices [all]")
    parser.add_settings({"hosts": HostSettings})
    given = _read_run_options(parser, words)
    playfield.resume(**given)


def _eval(words: Sequence[str]) -> None:
    parser = _play_parser("eval", "Scores a run's policy over whole episodes.", episodes=20)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    given = _read_run_options(parser, words)

    from playfield.commands.evaluate import as_json, as_text

    render = as_json if given.pop("json", False) else as_text
    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        evaluation = playfield.evaluate(**given)
    print(render(evaluation))


def _video(words: Sequence[str]) -> None:
    description = "Films a run's policy. --env.max-episode-steps shortens the film."
    parser = _play_parser("video", description, episodes=1)
    parser.add_argument("--out", metavar="FILE", required=True, help="an .mp4 or a .gif")
    parser.add_argument("--panel", action="store_true", help="show its value and preferences too")
    parser.add_argument("--fps", metavar="X", help="steps a second [the env's own, or 30]")
    parser.add_argument("--scale", metavar="N", help="enlarge N times [to at least 400 pixels]")
    given = _read_run_options(parser, words)

    from playfield.commands.evaluate import as_text

    print(f"{as_text(playfield.video(**given))}\nWrote {given['out']}.")


def _export(words: Sequence[str]) -> None:
    parser = _run_parser("export", "Writes a run's greedy policy as ONNX.", opens_env=False)
    parser.add_argument("--out", metavar="FILE.onnx", required=True, help="the file to write")
    parser.add_argument("--checkpoint", metavar="last|best", help="which policy [last]")
    parser.add_argument("--batch-size", metavar="N", help="envs in each call of the model [1]")
    given = _read_run_options(parser, words)
    print(playfield.export(**given))


def _compare(words: Sequence[str]) -> None:
    from playfield.analysis.tables import as_json, as_text

    parser = _parser("compare", "Groups runs by their settings and env.", "RUN...")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run, or a folder of runs")
    parser.add_argument("--out", metavar="DIR", help="write the tables and plots there")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    given = parser.read(words)
    comparison = playfield.compare(given["runs"], out := given.get("out"))
    plots = f"The tables and plots are in {out}." if out else "For plots, add --out DIR."
    print(as_json(comparison) if "json" in given else f"{as_text(comparison)}\n\n{plots}")


def _check(words: Sequence[str]) -> None:
    from playfield.envs.settings import EnvSettings

    parser = _parser("check", "Tries an env with random actions, and says what to mend.", "ENV")
    parser.add_argument("env", metavar="ENV", help=ENV_HELP)
    parser.add_settings({"env": EnvSettings})
    given = parser.read(words)
    print(report := playfield.check(**given))
    if not report.ok:
        raise RunError("the env cannot be trained on as it is.")


def _list(words: Sequence[str]) -> None:
    from playfield.commands.listing import listing

    _parser("list", "Shows the agents, presets, suites and games.", "").read(words)
    print(listing())


def _parser(verb: str, description: str, arguments: str) -> Parser:
    from playfield.commands.options import Parser

    usage = f"%(prog)s {arguments} [options]"
    return Parser(verb, description, argument_default=SUPPRESS, usage=usage)


def _agent_parser(verb: str, argument: str, description: str, words: Sequence[str]) -> Parser:
    """For a verb that trains. Its options depend on the agent, which comes first."""
    from playfield.training.settings import groups, presets

    agent = agent_class(words[0]) if words and not words[0].startswith("-") else None
    if agent is None and not {"-h", "--help"} & set(words):
        example = "atari5" if verb == "suite" else "CartPole-v1"
        raise UsageError(f"name an agent and an env first, as in `playfield {verb} ppo {example}`.")
    parser = _parser(
        f"{verb} {words[0] if agent else 'AGENT'}",
        f"{description} Options beat --config, which beats the preset. The [defaults] below are "
        f"those off Atari. `playfield {verb} AGENT --help` includes that agent's options.",
        argument,
    )
    parser.set_defaults(agent=agent)
    parser.add_argument("--config", metavar="FILE", help="a TOML file with the options' keys")
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    parser.add_settings(groups(agent), presets(agent_name(agent) if agent else "", "other")["fast"])
    return parser


def _read_after_agent(parser: Parser, words: Sequence[str]) -> dict[str, Any]:
    return parser.read(words[1:] if parser.get_default("agent") else ["--help"])


def _run_parser(verb: str, description: str, opens_env: bool = True) -> Parser:
    from playfield.envs.settings import EnvSettings

    parser = _parser(verb, description, "RUN")
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument(
        "--import", metavar="FILE", action="append", help="where the run's own agent or torso is"
    )
    if opens_env:
        parser.add_argument("--env", metavar="ENV", help="name the run's env again")
        parser.add_settings({"env": EnvSettings})
    return parser


def _play_parser(verb: str, description: str, episodes: int) -> Parser:
    parser = _run_parser(verb, description)
    parser.add_argument("--episodes", metavar="N", help=f"how many [{episodes}]")
    parser.add_argument("--checkpoint", metavar="last|best", help="which policy [last]")
    parser.add_argument(
        "--sample", dest="greedy", action="store_false", help="draw actions as in training"
    )
    parser.add_argument("--seed", metavar="S", help="for the envs and for sampling [0]")
    return parser


def _read_run_options(parser: Parser, words: Sequence[str]) -> dict[str, Any]:
    given = parser.read(words)
    with contextlib.redirect_stdout(sys.stderr):
        for place in given.pop("import", []):
            usercode.import_place(place)
    return given


VERBS: dict[str, Callable[[Sequence[str]], None]] = {
    "train": _train,
    "resume": _resume,
    "eval": _eval,
    "video": _video,
    "export": _export,
    "compare": _compare,
    "suite": _suite,
    "tune": _tune,
    "check": _check,
    "list": _list,
}
