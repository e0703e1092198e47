"""An evaluation as lines of text and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from stream_hoi.training.evaluation.alarms import Case, Figures
from stream_hoi.training.evaluation.evaluator import Evaluation

OVERALL = "all phrases"
_MOST_ROWS = 40
_SHOWN_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_TITLES = {"false events": "events", "false events an hour": "an hour", "delay": "delay, s"}


def columns(evaluation: Evaluation) -> list[str]:
    """The measures that this footage allows."""
    alarms = evaluation.alarms
    labelled, complete = bool(alarms.overall.served["labelled"]), evaluation.complete
    allowed = {
        "labelled": labelled,
        "found": labelled,
        "false": complete,
        "recall": labelled,
        "precision": labelled and complete,
        "F1": labelled and complete,
        "AP": labelled and complete,
        "false events": complete and alarms.seconds > 0,
        "false events an hour": complete and alarms.seconds > 0,
        "delay": labelled and alarms.seconds > 0,
    }
    return [name for name in allowed if allowed[name] and alarms.phrases]


def cell(value: float | None) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:.1f}"


def place(case: Case) -> str:
    if case.stretch is None:
        return str(case.file)
    return f"{case.file}, {case.stretch.start:.1f} to {case.stretch.end:.1f} s"


def lines(evaluation: Evaluation, by_class: bool) -> Iterator[str]:
    for name, measure in evaluation.measures.items():
        yield f"{name:<36}{measure.value:6.1f}"
        for kind, value in measure.by_class.items() if by_class else ():
            yield f"  {kind:<34}{value:6.1f}"

    alarms = evaluation.alarms
    if names := columns(evaluation):
        rows = {query.text: summary.served for query, summary in alarms.phrases.items()}
        if len(rows) > _MOST_ROWS and not by_class:
            rows = {}
        yield from _table("phrase", names, rows | {OVERALL: alarms.overall.served})
        if not rows:
            yield f"--by-class lists each of the {len(alarms.phrases)} phrases."
        swept = {str(each): alarms.overall.swept[each] for each in _SHOWN_THRESHOLDS}
        yield from _table("threshold", [name for name in names if name != "AP"], swept)
        if unjudged := sum(case.verdict == "unjudged" for case in alarms.cases):
            yield f"The labels cannot judge {unjudged} more alarms, which --report shows."
    elif alarms.phrases:
        for case in alarms.cases:
            yield f"{case.score:.2f}  {case.query.text:<32}  {place(case)}"
        yield f"{len(alarms.cases)} to review."
    for phrase, reason in evaluation.refused.items():
        yield f"Not measured: {phrase}. {reason}"


def _table(first: str, names: list[str], rows: dict[str, Figures]) -> Iterator[str]:
    width = max(map(len, [first, *rows]))
    yield ""
    yield first.ljust(width) + "".join(f"{_TITLES.get(name, name):>10}" for name in names)
    for title, figures in rows.items():
        yield title.ljust(width) + "".join(f"{cell(figures[name]):>10}" for name in names)


def as_json(evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    """Each measure by its name, the task's own first. Each has a `value` and a `by_class`."""
    alarms = evaluation.alarms
    measures = {name: asdict(measure) for name, measure in evaluation.measures.items()}
    for name in columns(evaluation):
        by_class = {query.text: each.served[name] for query, each in alarms.phrases.items()}
        measures[name] = {"value": alarms.overall.served[name], "by_class": by_class}
        if name != "AP":
            measures[name]["by_threshold"] = {
                str(threshold): {
                    "value": figures[name],
                    "by_class": {
                        q.text: s.swept[threshold][name] for q, s in alarms.phrases.items()
                    },
                }
                for threshold, figures in alarms.overall.swept.items()
            }
    if alarms.phrases:
        cases = [_case(case) for case in alarms.cases]
        measures["seconds"] = {"value": alarms.seconds, "by_class": {}}
        measures["cases"] = {"value": len(cases), "by_class": {}, "list": cases}
    if refused := evaluation.refused:
        measures["refused"] = {"value": len(refused), "by_class": {}, "reasons": refused}
    return measures


def _case(case: Case) -> dict[str, Any]:
    start, end = case.stretch or (None, None)
    what = {"verdict": case.verdict, "query": case.query.text, "score": case.score}
    return what | {"file": str(case.file), "start": start, "end": end}
