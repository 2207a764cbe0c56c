"""`--seeds`: a set of whole runs, shared out over the machine's cores or devices."""

import dataclasses
import functools
import os
import statistics
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack

import jax

from playfield import usercode
from playfield.children import cores
from playfield.commands.display import Display, say_finished
from playfield.commands.launch import Launch
from playfield.commands.seed_processes import OnNews, run_in_processes
from playfield.errors import UsageError
from playfield.rundir import trust
from playfield.training import memory_budget, signals
from playfield.training.devices import devices_here
from playfield.training.fused import FusedTrainer
from playfield.training.loop import Result, run_to_the_end
from playfield.training.monitor import Status
from playfield.training.trainer import Trainer


def carry_out(launch: Launch) -> Result:
    """One run, or a set."""
    return _run_seeds(launch) if launch.config.run.seeds else launch.run()


def _run_seeds(launch: Launch) -> Result:
    if jax.process_count() > 1:
        raise UsageError("--seeds shares out one machine. Give each host a --seed of its own.")
    run, devices = launch.config.run, devices_here(launch.config.run.devices)
    launch.config = launch.config.with_run(devices=1)
    with ExitStack() as stack:
        trainer = stack.enter_context(launch.assembled())
        trainer.collector.envs.close()  # each seed opens its own
        launch.config = trainer.config
        board = _Board(
            launch, range(run.seed, run.seed + (run.seeds or 1)), isinstance(trainer, FusedTrainer)
        )
        if not (waiting := [seed for seed in board.seeds if seed not in board.news]):
            return say_finished(board.result(), launch.quiet)
        count = _processes(launch, trainer, len(waiting), devices)
        board.shares = [waiting[index::count] for index in range(count)]

        display = Display(trainer, launch.source, launch.folder, launch.quiet)
        display.opening()
        if launch.folder.holds_run:
            display.say(
                "resumed",
                f"{len(waiting)} of the seeds, each from its last checkpoint if it has one",
            )
        interrupted = stack.enter_context(signals.deferred())
        stack.enter_context(launch.recorded(trainer.config))
        with display.progress() as show:

            def on_news(seed: int, status: Status) -> None:
                board.news[seed] = status
                show(board.overall(board.news.values()))

            if count == 1:
                run_here(launch, waiting, interrupted, on_news)
            else:
                run_in_processes(launch, board.shares, devices, interrupted, on_news)
        result = board.result()
        launch.folder.write_summary(result.summary)
        display.closing(result)
    return result


def run_here(
    launch: Launch, seeds: list[int], interrupted: Callable[[], bool], on_news: OnNews
) -> None:
    """A JAX env's seeds all at once, and another env's in turn."""

    def launch_of(seed: int) -> Launch:
        folder, config = launch.folder.of_seed(seed), launch.config.with_run(seed=seed, seeds=None)
        return dataclasses.replace(
            launch, folder=folder, config=config, started=time.monotonic(), is_of_a_set=True
        )

    for group in [seeds] if launch.source.is_jax(launch.config.env) else [[seed] for seed in seeds]:
        with ExitStack() as stack:
            first, *others = map(launch_of, group)
            trainers = [stack.enter_context(first.assembled())]
            trainers += map(trainers[0].reseeded, group[1:])
            for other in others:
                if other.folder.holds_run:
                    stack.enter_context(other.locked())
            loops = []
            for seed, each, trainer in zip(group, [first, *others], trainers, strict=True):
                display = Display(trainer, each.source, each.folder, quiet=True)
                opening = each.opened(
                    trainer, display, interrupted, functools.partial(on_news, seed)
                )
                loops.append(stack.enter_context(opening))
            for seed, result in zip(group, run_to_the_end(trainers[0], loops), strict=True):
                on_news(seed, result)
        if interrupted():
            return


class _Board:
    """The latest news of each seed."""

    def __init__(self, launch: Launch, seeds: range, all_at_once: bool) -> None:
        self._launch, self.seeds, self._all_at_once = launch, seeds, all_at_once
        self.shares: list[list[int]] = []  # of each process
        settings = launch.config.as_toml()
        finished = {
            seed: Result.of_finished(launch.folder.of_seed(seed), settings) for seed in seeds
        }
        self.news: dict[int, Status] = {seed: result for seed, result in finished.items() if result}

    def overall(self, each: Collection[Status]) -> Status:
        speed = 0.0
        for share in self.shares:
            speeds = [self.news[seed].steps_per_second for seed in share if seed in self.news]
            speed += sum(speeds) if self._all_at_once else statistics.fmean(speeds or [0])
        return Status.of_all(each, time.monotonic() - self._launch.started, speed)

    def result(self) -> Result:
        runs = tuple(news for seed in self.seeds if isinstance(news := self.news.get(seed), Result))
        endings = {result.ending for result in runs}
        is_cut = len(runs) < len(self.seeds) or "interrupted" in endings
        ending = "interrupted" if is_cut else endings.pop() if len(endings) == 1 else "budget"
        ending = "stopped" if "stopped" in endings and not is_cut else ending
        return Result(
            **vars(self.overall(runs)), ending=ending, run_dir=self._launch.folder.path, runs=runs
        )


def _processes(launch: Launch, trainer: Trainer, seeds: int, devices: int) -> int:
    """One for each core, or on accelerators with JAX envs one for each device, as memory allows."""
    is_fused, on_cpu = isinstance(trainer, FusedTrainer), jax.default_backend() == "cpu"
    count = min(seeds, devices if is_fused and not on_cpu else max(cores(), devices))
    is_portable = all(
        usercode.is_importable(name) and (not launch.from_record or trust.may_import(name))
        for name in launch.config.own_classes
    )
    if launch.callback or not (is_portable and launch.source.opens_anywhere and os.name == "posix"):
        count = 1
    each = trainer.working_bytes + trainer.replay_bytes
    room = memory_budget.device_bytes() * (1 if on_cpu else min(count, devices))
    if is_fused:
        memory_budget.check_seeds(seeds, 2 * each, room)  # stacked, they are held twice
    else:
        count = min(count, int(room // (each + memory_budget.RESERVE)))
    return max(min(count, int(memory_budget.host_bytes() // memory_budget.RESERVE)), 1)
