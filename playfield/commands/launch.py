"""What `train` and `resume` share: from a run's settings and folder to its result."""

import dataclasses
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import jax

from playfield.actors.evaluation import evaluation_envs
from playfield.commands.display import Display, say_finished
from playfield.envs.sources import EnvSource
from playfield.envs.workers import WorkerEnvs
from playfield.errors import UsageError
from playfield.rundir import trust
from playfield.rundir.folder import RunFolder
from playfield.training import hosts, signals
from playfield.training.clips import Clips
from playfield.training.compiling import remember_compilations
from playfield.training.fused import FusedTrainer
from playfield.training.loop import Callback, Loop, Result, run_to_the_end
from playfield.training.monitor import Status
from playfield.training.recorded import check_same_run, check_same_spaces
from playfield.training.saver import Saver
from playfield.training.settings import Config, as_layer, dotted, env_code
from playfield.training.trainer import Trainer
from playfield.training.transfer import transfer


@dataclass
class Launch:
    folder: RunFolder
    source: EnvSource
    config: Config
    quiet: bool
    started: float
    callback: Callback | None = None
    from_record: bool = False  # settings from a run's folder may be a stranger's
    is_of_a_set: bool = False  # whose settings have been checked, and hold for each of its runs
    _has_lock: bool = dataclasses.field(default=False, init=False)

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise UsageError(f"the callback must be one function, not {self.callback!r:.80}.")

    def run(self) -> Result:
        """Starts the run, or continues it."""
        with ExitStack() as stack:
            stack.enter_context(hosts.watched())
            self._agree()
            trainer = stack.enter_context(self.assembled())
            if not self.from_record and (result := Result.of_finished(self.folder)):
                return say_finished(result, self.quiet)
            display = Display(trainer, self.source, self.folder, self.quiet)
            display.opening()
            interrupted = stack.enter_context(signals.deferred())
            with (
                display.progress() as show,
                self.opened(trainer, display, interrupted, show) as loop,
            ):
                (result,) = run_to_the_end(trainer, [loop])
            display.closing(result)
            if result.ending == "interrupted" and not interrupted():  # another host was
                raise SystemExit(128 + signal.SIGTERM)
        return result

    @contextmanager
    def assembled(self) -> Iterator[Trainer]:
        """Opens the envs, and checks everything that can be checked. Nothing is written."""
        remember_compilations()
        config = self.config
        with ExitStack() as stack:
            if existed := self.folder.holds_run:
                stack.enter_context(self.locked())  # before the envs: they may be the other's
            is_jax = self.source.is_jax(config.env)
            count = config.env.num_envs
            share = {"num_envs": count if is_jax else -(-count // jax.process_count())}
            envs = stack.enter_context(
                closing(self.source.open(config.env.model_copy(update=share)))
            )
            may_import = not self.from_record or trust.may_import(config.network.torso)
            trainer = (FusedTrainer if is_jax else Trainer)(config, envs, may_import=may_import)
            check_same_spaces(self.folder, envs.spaces)
            if existed and not (self.from_record or self.is_of_a_set):
                check_same_run(self.folder, trainer.config)
            yield trainer

    @contextmanager
    def opened(
        self,
        trainer: Trainer,
        display: Display,
        interrupted: Callable[[], bool],
        show: Callable[[Status], None],
    ) -> Iterator[Loop]:
        config, folder, envs = trainer.config, self.folder, trainer.collector.envs
        with ExitStack() as stack:
            judges = None
            if config.run.eval_every:
                workers = {"workers": envs.count if isinstance(envs, WorkerEnvs) else 0}
                settings = config.env.model_copy(update=workers)
                judges = evaluation_envs(self.source, settings, config.run.eval_episodes)
                stack.callback(judges.close)

            saver = Saver(trainer, folder)
            if restored := saver.restore():
                state, records = restored.state, restored.records
                display.restored(restored)
            elif config.run.init_from:
                weights = transfer(config.run.init_from, trainer)
                state, records = trainer.init(weights.inheritance), {}
                display.transferred(weights)
            else:
                state, records = trainer.init(), {}
            if folder.holds_run and not restored:
                display.say("resumed", "from the start, since no checkpoint had been saved")

            stack.enter_context(self.recorded(config))
            loop = Loop(
                trainer,
                folder,
                saver,
                judges,
                interrupted,
                show,
                Clips(self.source, config),
                self.callback,
            )
            loop.open(state, records, self.started)
            yield stack.enter_context(closing(loop))

    @contextmanager
    def recorded(self, config: Config) -> Iterator[None]:
        """Takes the folder, and writes the settings. All checks have passed by now."""
        folder = self.folder
        # A recorded agent or torso may have been stood in for, so its file earns no trust.
        own = [] if self.from_record else [trust.Code([name]) for name in config.own_classes]
        for code in filter(None, [env_code(config.env_id, config.env), *own]):
            trust.remember(code)
        hosts.meet()
        if not hosts.is_leader():
            yield
            return
        with ExitStack() as stack:
            if not (existed := self._has_lock):
                stack.enter_context(self.locked())
                if folder.holds_run:
                    raise UsageError(f"another process has just trained in {folder.path}.")
            folder.summary.unlink(missing_ok=True)
            folder.write_config(config.as_toml())
            try:
                yield
            except Exception:
                # A run that fails in its first iteration holds nothing, and frees its name.
                if not existed and not folder.has_results:
                    folder.discard()
                raise

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.folder.locked() if hosts.is_leader() else ExitStack():
            self._has_lock = True
            yield

    def _agree(self) -> None:
        tables = self.config.as_toml() | {
            "devices": self.config.run.devices or jax.local_device_count()
        }
        settings = {dotted(*place): value for place, value in as_layer(tables).items()}
        folder = {
            "--run-dir": str(self.folder.path),
            "whether that holds a run": self.folder.holds_run,
        }
        hosts.check_same(settings | folder)
