"""`playfield suite` and `playfield.suite`."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from playfield import usercode
from playfield.agents import agent_name
from playfield.analysis.comparison import Comparison
from playfield.analysis.tables import as_text
from playfield.commands.compare import compare
from playfield.commands.launch import Launch
from playfield.commands.seeds import carry_out
from playfield.commands.train import AgentLike, Options, chosen_by
from playfield.envs.sources import EnvSource
from playfield.errors import Diverged, UsageError, require, unknown
from playfield.rundir.folder import RunFolder, as_file_name
from playfield.stats import FEWEST_SEEDS
from playfield.training.loop import Callback
from playfield.training.settings import as_layer, resolve
from playfield.training.suites import Suite, named_suite, suites


def suite(
    agent: AgentLike,
    envs: str | Sequence[str],
    *,
    run_dir: str | Path | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **options: Unpack[Options],
) -> Comparison:
    """Trains some seeds on each env in turn, and compares them. The same call continues it.

    `envs` is a suite's name, or a list of envs. The rest is as for `train`.
    """
    require("plots", "matplotlib")
    kind, chosen = chosen_by(agent, options)
    name = envs if isinstance(envs, str) else ",".join(envs)
    if not (games := named_suite(name)):
        if isinstance(envs, str) and "," not in name:
            raise unknown(
                "suite",
                name,
                suites(),
                f"Name one of {', '.join(suites())}, or envs as Pong,Qbert.",
            )
        games = Suite([env.strip() for env in name.split(",") if env.strip()])
    chosen = (
        as_layer({"seeds": FEWEST_SEEDS} | ({"steps": games.steps} if games.steps else {})) | chosen
    )
    label = as_file_name(f"{usercode.short_name(agent_name(kind))}-{name}")[:100]
    top = Path(run_dir or Path("runs", label)).expanduser()
    if RunFolder(top).holds_run:
        raise UsageError(f"{top} holds one run, and not a suite. Choose another --run-dir.")

    launches = []
    for source in {source.id: source for source in map(EnvSource.of, games.envs)}.values():
        own = as_file_name(usercode.short_name(source.id).removeprefix("ALE/"))
        config = resolve(kind, source, chosen)
        launches.append(
            Launch(RunFolder.choose(top / own, own), source, config, quiet, 0, callback)
        )
    if len({launch.folder for launch in launches}) < max(len(launches), 1):
        raise UsageError(f"the envs {name!r} need at least one name, and each a different one.")
    for launch in launches:  # a mistake must not wait for the games before it. Atari's are alike
        if launch is launches[0] or not launch.source.is_atari:
            with launch.assembled():
                pass

    for number, launch in enumerate(launches, 1):
        if not quiet:
            print(f"\n{launch.source.id}: {number} of {len(launches)}", flush=True)
        launch.started = time.monotonic()
        try:
            carry_out(launch)
        except Diverged as error:  # it would again, and must not hold up the other envs
            print(f"warning: {launch.source.id}: {error}", file=sys.stderr)
    comparison = compare(
        [each.folder.path for each in launches if each.folder.holds_run], top / "comparison"
    )
    if not quiet:
        print(f"\n{as_text(comparison)}\n\nThe tables and plots are in {top / 'comparison'}.")
    return comparison
