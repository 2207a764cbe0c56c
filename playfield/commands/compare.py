"""`playfield compare` and `playfield.compare`."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from playfield.analysis import tables
from playfield.analysis.comparison import Comparison
from playfield.analysis.runs import find_runs
from playfield.errors import require
from playfield.rundir.folder import output_file


def compare(runs: str | Path | Iterable[str | Path], out: str | Path | None = None) -> Comparison:
    """Groups runs, or all the runs in some folders, by their settings and env.

    With `out`, it writes the tables and plots into that folder.
    """
    found = find_runs([runs] if isinstance(runs, str | Path) else runs)
    if out is None:
        return Comparison.of(found)
    require("plots", "matplotlib")
    import matplotlib

    from playfield.analysis import plots

    folder = Path(out).expanduser()
    # No file appears until all have been written.
    with contextlib.ExitStack() as stack, matplotlib.rc_context(plots.STYLE):

        def file(name: str) -> Path:
            return stack.enter_context(output_file(folder / name))

        table, comparison = file("table.json"), Comparison.of(found)
        table.write_text(tables.as_json(comparison) + "\n")
        file("table.csv").write_text(tables.as_csv(tables.score_rows(comparison)), "utf-8")
        if rows := tables.aggregate_rows(comparison):
            file("aggregates.csv").write_text(tables.as_csv(rows), "utf-8")
        for name, figure in plots.figures(comparison):
            figure.savefig(file(f"{name}.png"))
            figure.set_layout_engine("none")  # laying out is most of the work
            figure.savefig(file(f"{name}.svg"))
    for kind in () if comparison.aggregates else ("csv", "png", "svg"):  # of an earlier comparison
        (folder / f"aggregates.{kind}").unlink(missing_ok=True)
    return comparison
