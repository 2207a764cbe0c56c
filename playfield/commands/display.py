"""What a training run prints."""

import contextlib
import datetime
import shlex
import time
from collections.abc import Callable, Iterator

import jax
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from playfield import usercode
from playfield.agents import agent_name
from playfield.commands.describe import as_lines, describe
from playfield.envs import atari
from playfield.envs.sources import EnvSource
from playfield.envs.workers import WorkerEnvs
from playfield.replay.storage import HostStorage
from playfield.rundir.folder import SCORE_EPISODES, RunFolder
from playfield.stats import counted
from playfield.training import hosts
from playfield.training.fused import FusedTrainer
from playfield.training.loop import Result
from playfield.training.memory_budget import readable
from playfield.training.monitor import Status
from playfield.training.saver import Restored
from playfield.training.trainer import Trainer
from playfield.training.transfer import Transfer

BAR_SECONDS = 0.25
LINE_SECONDS = 10.0


class Display:
    def __init__(self, trainer: Trainer, source: EnvSource, folder: RunFolder, quiet: bool) -> None:
        self._trainer, self._config = trainer, trainer.config
        self._source, self._folder = source, folder
        self._budget = self._config.run.steps * (self._config.run.seeds or 1)
        self._console = _console(quiet)

    def say(self, label: str, text: str) -> None:
        self._console.print(as_lines({label: text}))

    def restored(self, restored: Restored) -> None:
        for reason in restored.damaged:
            self.say("skipped", reason)
        self.say("resumed", f"from the checkpoint at step {restored.state.steps:,}")
        if restored.restarted:
            self.say(
                "restarted",
                f"the episodes of {restored.restarted} of {self._config.env.num_envs} envs, which "
                "did not repeat from their seeds or were not replayed. All else is restored",
            )

    def transferred(self, weights: Transfer) -> None:
        frozen = "; the torso is frozen" if self._config.run.freeze_torso else ""
        self.say("taken", f"from {self._config.run.init_from}: {', '.join(weights.taken)}{frozen}")
        self.say("fresh", ", ".join(weights.fresh) or "no layer")

    def opening(self) -> None:
        config = self._config
        device = jax.local_devices()[0]
        envs, agent = self._trainer.collector.envs, agent_name(type(config.agent))
        place = f" in {envs.count} workers" if isinstance(envs, WorkerEnvs) else ""
        place += " in one compiled program" * isinstance(self._trainer, FusedTrainer)
        devices, processes, seeds = (
            self._trainer.devices.count,
            jax.process_count(),
            config.run.seeds,
        )
        kind = (
            f"{devices} x " * (devices > 1)
            + device.device_kind
            + f" on {processes} hosts" * (processes > 1)
        )
        seed = f"{seeds} seeds from" if (seeds or 1) > 1 else "seed"
        lines = {
            "agent": f"{agent}, preset {config.run.preset}, {seed} {config.run.seed}",
            "env": f"{config.env.num_envs} x {config.env_id}{place}, {config.run.steps:,} steps"
            + " a seed" * bool(seeds),
            "protocol": self._protocol(),
            **describe(self._trainer),
            "device": f"{kind}, JAX {jax.__version__}",
            "memory": self._memory(),
            "run": str(self._folder.path),
        }
        self._console.print(as_lines(lines))

    @contextlib.contextmanager
    def progress(self) -> Iterator[Callable[[Status], None]]:
        """A live bar on a terminal, and a plain line now and then elsewhere."""
        if self._console.quiet or not self._console.is_terminal:
            yield _at_most_every(LINE_SECONDS, self._print_line)
            return
        figures = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
        columns = BarColumn(bar_width=None), TaskProgressColumn(), figures
        with Progress(
            *columns, console=self._console, auto_refresh=False, expand=True, transient=True
        ) as bar:
            task = bar.add_task("compiling", total=self._budget)

            def redraw(status: Status) -> None:
                bar.update(
                    task, completed=status.steps, description=self._figures(status), refresh=True
                )

            yield _at_most_every(BAR_SECONDS, redraw)

    def closing(self, result: Result) -> None:
        headline = {
            "score": f"Reached {self._config.run.stop_at_score or 0:g}",
            "plateau": f"No better in {self._config.run.patience} evaluations, so stopped",
            "stopped": "Stopped by the callback and saved",
            "interrupted": "Interrupted and saved",
        }.get(result.ending, "Finished")
        self._console.print(
            f"\n{headline} after {_steps(result)} in {_duration(result.seconds)} "
            f"({result.steps_per_second:,.0f} steps/s).",
            style="bold",
        )
        if result.score is None and result.ending != "interrupted":
            each = result.steps // self._config.env.num_envs // (self._config.run.seeds or 1)
            advice = "Raise --steps"
            if not self._trainer.collector.envs.time_limit:
                advice += ", or set a time limit with --env.max-episode-steps"
            self._console.print(f"No episode has ended in {each:,} steps of each env. {advice}.")
        elif result.runs:
            scores = ", ".join(
                "none" if run.score is None else _score(run.score) for run in result.runs
            )
            self._console.print(
                f"Scores by seed, over the last {SCORE_EPISODES} episodes: {scores}."
            )
            if result.ending == "interrupted":
                self._console.print(f"Steps: {'; '.join(f'{run.steps:,}' for run in result.runs)}.")
        elif result.score is not None:
            last = counted(min(result.episodes, SCORE_EPISODES), "episode")
            self._console.print(f"Score {_score(result.score)}, over the last {last}.")
        if not result.updates:
            self._console.print("Nothing was learned: the run ended before its first update.")
        folder = shlex.quote(str(self._folder.path))
        first = str((result.runs or [result])[0].run_dir)
        self._console.print("\nTry next:")
        if self._source.is_importable:
            if result.ending == "interrupted":
                on_each = "  # on each host, with its --hosts options" * (jax.process_count() > 1)
                self._console.print(f"  playfield resume {folder}{on_each}")
            self._console.print(f"  playfield eval {shlex.quote(first)}")
        else:
            self._console.print(f"  playfield.evaluate({first!r}, env=...)")
        self._console.print(f"  tensorboard --logdir {folder}")

    def _print_line(self, status: Status) -> None:
        share = min(status.steps / self._budget, 1)
        self._console.print(f"{share:4.0%}  {self._figures(status)}")

    def _figures(self, status: Status) -> str:
        score = "no episode yet" if status.score is None else f"score {_score(status.score)}"
        text = f"{status.steps:,} steps  {score}"
        if status.steps_per_second:
            left = max(self._budget - status.steps, 0) / status.steps_per_second
            text += f"  {status.steps_per_second:,.0f} steps/s  {_duration(left)} left"
        return text

    def _protocol(self) -> str:
        env = self._config.env
        parts = []
        if self._source.is_atari:
            parts += atari.describe(env.sticky_actions, env.noop_max, env.fire_reset)
            parts += ["life loss"] if env.life_loss else []
        parts += [usercode.short_name(name) for wrapper in env.wrappers for name in wrapper]
        parts += ["rewards clipped"] if env.clip_rewards else []
        limit = self._trainer.collector.envs.time_limit
        parts += [f"cut at {limit:,} steps" if limit else "no time limit beyond the env's own"]
        return ", ".join(parts)

    def _memory(self) -> str:
        text = f"about {readable(self._trainer.working_bytes)} for learning"
        if ring := self._trainer.ring:
            place = "host" if isinstance(ring.storage, HostStorage) else "device"
            text += f", and {readable(self._trainer.replay_bytes)} for replay on the {place}"
        return text


def say_finished(result: Result, quiet: bool) -> Result:
    folder = shlex.quote(str(result.run_dir))
    _console(quiet).print(
        f"This run has finished, after {_steps(result)}, so there is nothing to do. To "
        f"extend it{' to N steps a seed' * bool(result.runs)}: playfield resume {folder} --steps N"
    )
    return result


def _console(quiet: bool) -> Console:
    """Names and paths are the user's text, so nothing in them is read as markup."""
    return Console(
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
        quiet=quiet or not hosts.is_leader(),
    )


def _at_most_every(seconds: float, show: Callable[[Status], None]) -> Callable[[Status], None]:
    due = 0.0

    def throttled(status: Status) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + seconds
            show(status)

    return throttled


def _steps(result: Result) -> str:
    return f"{result.steps:,} steps" + f" over {len(result.runs)} seeds" * (len(result.runs) > 1)


def _score(score: float) -> str:
    return f"{score:,.1f}" if abs(score) >= 1 else f"{score:.2g}"


def _duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e10))))
