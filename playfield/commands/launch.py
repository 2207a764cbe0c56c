"""What `train` and `resume` share: from a run's settings and folder to its result."""

from contextlib import ExitStack, closing

from playfield.actors.evaluation import evaluation_envs
from playfield.commands.display import Display, say_finished
from playfield.envs.sources import EnvSource
from playfield.envs.workers import WorkerEnvs
from playfield.errors import UsageError
from playfield.rundir import trust
from playfield.rundir.folder import RunFolder
from playfield.training import signals
from playfield.training.loop import Loop, Result
from playfield.training.recorded import check_same_run, check_same_spaces
from playfield.training.saver import Saver
from playfield.training.settings import Config, env_code
from playfield.training.trainer import Trainer
from playfield.training.transfer import transfer


def launch(
    folder: RunFolder,
    source: EnvSource,
    config: Config,
    quiet: bool,
    started: float,
    from_record: bool = False,
) -> Result:
    """Starts the run, or continues it. Settings `from_record` may be a stranger's."""
    with ExitStack() as stack:
        if existed := folder.holds_run:  # before the envs open: they may be the other process's
            stack.enter_context(folder.locked())
        envs = stack.enter_context(closing(source.open(config.env)))
        may_import = not from_record or trust.may_import(config.network.torso)
        trainer = Trainer(config, envs, may_import=may_import)
        config = trainer.config
        check_same_spaces(folder, envs.spaces)
        if existed and not from_record:
            check_same_run(folder, config)
            if result := Result.of_finished(folder):
                return say_finished(result, quiet)
        judges = None
        if config.run.eval_every:
            workers = {"workers": envs.count if isinstance(envs, WorkerEnvs) else 0}
            settings = config.env.model_copy(update=workers)
            judges = evaluation_envs(source, settings, config.run.eval_episodes)
            stack.callback(judges.close)

        display, saver = Display(trainer, source, folder, quiet), Saver(trainer, folder)
        display.opening()
        if restored := saver.restore():
            state, records = restored.state, restored.records
            display.restored(restored)
        elif config.run.init_from:
            weights = transfer(config.run.init_from, trainer)
            state, records = trainer.init(weights.inheritance), {}
            display.transferred(weights)
        else:
            state, records = trainer.init(), {}
        if existed and not restored:
            display.say("resumed", "from the start, since no checkpoint had been saved")

        # Nothing is written until all of the above has passed its checks.
        interrupted = stack.enter_context(signals.deferred())
        if not existed:
            stack.enter_context(folder.locked())
            if folder.holds_run:
                raise UsageError(f"another process has just trained in {folder.path}.")
        folder.summary.unlink(missing_ok=True)
        folder.write_config(config.as_toml())
        # A recorded agent or torso may have been stood in for, so its file earns no trust.
        own = [] if from_record else config.classes
        for code in filter(None, [env_code(config.env_id, config.env), *own]):
            trust.remember(code)
        try:
            with display.progress() as show:
                loop = Loop(trainer, folder, saver, judges, interrupted)
                result = loop.run(state, records, started, show)
        except Exception:
            # A run that fails in its first iteration holds nothing, and must not use up its name.
            if not existed and not folder.summary.exists() and not folder.checkpoints.exists():
                folder.discard()
            raise
        display.closing(result)
    return result
