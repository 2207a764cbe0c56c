"""A comparison as text, JSON and CSV."""

import csv
import io
import json
import statistics
from collections.abc import Sequence
from typing import Any

from playfield.analysis.comparison import Comparison, Group
from playfield.stats import Estimate

type Row = dict[str, Any]


def score_rows(comparison: Comparison) -> list[Row]:
    return [
        {
            "settings": group.label,
            "env": group.task.env,
            "protocol": group.task.protocol,
            "seeds": len(group.scored),
            "unfinished": len(group.runs) - len(group.finished),
            "steps": round(statistics.fmean(run.length for run in group.scored)),
            "seconds": round(statistics.fmean(run.seconds[-1] for run in group.scored), 1),
            **dict(zip(("score", "low", "high"), group.score, strict=True)),
            "human_normalised": _normalised(group),
            "scores": group.scores.tolist(),
            "runs": [str(run.path) for run in group.scored],
        }
        for group in comparison.groups
    ]


def aggregate_rows(comparison: Comparison) -> list[Row]:
    return [
        {"statistic": statistic, "settings": label, "against": other, "protocol": protocol}
        | estimate._asdict()
        | {"envs": envs}
        for statistic, label, other, protocol, envs, estimate in comparison.aggregates
    ]


def as_json(comparison: Comparison) -> str:
    rows = {"groups": score_rows(comparison), "aggregates": aggregate_rows(comparison)}
    return json.dumps(rows | {"notes": comparison.notes}, indent=2)


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    lines = [list(rows[0]), *(row.values() for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(
        [_cell(each) for each in line] for line in lines
    )
    return text.getvalue()


def as_text(comparison: Comparison) -> str:
    parts = []
    for protocol in dict.fromkeys(group.task.protocol for group in comparison.groups):
        lines = [("Env", "Settings", "Seeds", "Steps", "Score (95% interval)", "Human-normalised")]
        lines += [
            (
                row["env"],
                row["settings"],
                _seeds(group),
                f"{row['steps']:,}",
                str(group.score),
                "" if row["human_normalised"] is None else f"{row['human_normalised']:.3f}",
            )
            for group, row in zip(comparison.groups, score_rows(comparison), strict=True)
            if group.task.protocol == protocol
        ]
        parts.append(f"Protocol: {protocol}\n" * bool(protocol) + _aligned(lines))
        overall = [
            _sentence(label, other, len(envs), estimate)
            for _, label, other, own, envs, estimate in comparison.aggregates
            if own == protocol
        ]
        parts.append("\n".join(overall))
    text = "\n\n".join(filter(None, [*parts, "\n".join(comparison.notes)]))
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def _seeds(group: Group) -> str:
    count, waiting = len(group.finished), len(group.runs) - len(group.finished)
    return ", ".join([str(count)] * bool(count) + [f"{waiting} unfinished"] * bool(waiting))


def _normalised(group: Group) -> float | None:
    return None if group.normalised is None else float(group.normalised.mean())


def _sentence(label: str, other: str | None, count: int, estimate: Estimate) -> str:
    if other:
        return f"Probability that {label} beats {other}, over {count} envs: {estimate}"
    return f"Human-normalised interquartile mean of {label}, over {count} games: {estimate}"


def _aligned(lines: Sequence[Sequence[str]]) -> str:
    """Leaves out a column that has only its heading."""
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
