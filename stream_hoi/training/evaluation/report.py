"""One self-contained page: the figures, their curves, and pictures of what went wrong."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, PackageLoader

from stream_hoi.files import staged
from stream_hoi.progress import track
from stream_hoi.results import Action, Box
from stream_hoi.training.evaluation.alarms import Case, Summary
from stream_hoi.training.evaluation.evaluator import Evaluation
from stream_hoi.training.evaluation.output import OVERALL, cell, columns, place
from stream_hoi.video.drawing import annotate
from stream_hoi.video.frame import Frame, scaled
from stream_hoi.video.source import open_source
from stream_hoi.video.stills import encode_image

MOST_PICTURES = 300
MOST_CHARTS = 60
_PICTURE_SIDE = 480
_PERCENTAGES = ("recall", "precision", "F1")
_SECTIONS = {"false": "False", "missed": "Missed", "unjudged": "To review"}


@dataclass(frozen=True)
class _Chart:
    """Measures against the threshold. Points are in hundredths of each axis, from the top left."""

    top: str
    """The value at the top of the vertical axis."""
    curves: dict[str, str]


def write_report(file: Path, evaluation: Evaluation) -> None:
    """The pictures are decoded again, a file at a time, so no frame has to be kept for them."""
    alarms = evaluation.alarms
    wrong = [case for case in alarms.cases if case.verdict in _SECTIONS]
    shown = _most_telling(wrong)
    pictures = dict(_pictures(shown))
    sections = [
        (
            title,
            [(case, pictures[case]) for case in _by_phrase(shown) if case.verdict == verdict],
            Counter(c.query.text for c in wrong if c.verdict == verdict and c not in pictures),
        )
        for verdict, title in _SECTIONS.items()
    ]
    rows = [(q.text, evaluation.thresholds[q], summary) for q, summary in alarms.phrases.items()]
    thresholds = set(evaluation.thresholds.values())
    overall = OVERALL, thresholds.pop() if len(thresholds) == 1 else None, alarms.overall
    names = columns(evaluation)
    charted = [overall, *sorted(rows, key=lambda row: -_errors(row[2]))] if names else []

    pages = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    pages.filters |= {"cell": cell, "place": place}
    page = pages.get_template("report.html").render(
        evaluation=evaluation,
        columns=names,
        rows=[*rows, overall],
        charts=[(name, at, _charts(summary, names)) for name, at, summary in charted[:MOST_CHARTS]],
        uncharted=len(charted[MOST_CHARTS:]),
        sections=sections,
    )
    with staged(file) as partial:
        partial.write_text(page, "utf-8", errors="replace")


def _errors(summary: Summary) -> float:
    labelled, found, false = (summary.served[name] or 0 for name in ("labelled", "found", "false"))
    return labelled - found + false


def _charts(summary: Summary, allowed: Sequence[str]) -> Iterator[_Chart]:
    false = "false events an hour" if "false events an hour" in allowed else "false"
    for group in (_PERCENTAGES, (false,), ("delay",)):
        names = [name for name in group if name in allowed]
        points = {
            name: {
                at: v for at, figures in summary.swept.items() if (v := figures[name]) is not None
            }
            for name in names
        }
        if values := [value for curve in points.values() for value in curve.values()]:
            top = 100 if group == _PERCENTAGES else max(*values, 1)
            curves = {
                name: " ".join(
                    f"{100 * at:.0f},{100 - 100 * max(value, 0) / top:.1f}"
                    for at, value in curve.items()
                )
                for name, curve in points.items()
            }
            yield _Chart(f"{top:.3g}" if top < 100 else f"{top:,.0f}", curves)


def _by_phrase(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: case.query.text)


def _most_telling(cases: Sequence[Case]) -> list[Case]:
    """Each phrase and verdict takes turns, with its surest alarms and lowest misses first."""
    turns: Counter[tuple[str, str]] = Counter()
    ranked = []
    for case in sorted(cases, key=lambda c: c.score if c.verdict == "missed" else -c.score):
        turns[case.verdict, case.query.text] += 1
        ranked.append((turns[case.verdict, case.query.text], case))
    return [case for _, case in sorted(ranked, key=lambda pair: pair[0])[:MOST_PICTURES]]


def _pictures(cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    """Each case's JPEG, as base64."""
    by_file = defaultdict(list)
    for case in sorted(cases, key=_moment, reverse=True):
        by_file[case.file].append(case)
    for file, waiting in track(by_file.items(), "Pictures", len(by_file)):
        for frame in open_source(file):
            while waiting and _moment(waiting[-1]) <= round(frame.time, 4):
                yield waiting[-1], _picture(frame, waiting.pop())
            if not waiting:
                break
        yield from ((case, _picture(frame, case)) for case in waiting)


def _moment(case: Case) -> float:
    if case.sighting:
        return case.sighting.time
    return sum(case.stretch) / 2 if case.stretch else 0.0


def _picture(frame: Frame, case: Case) -> str:
    def fitted(box: Box) -> Box:
        x1, y1, x2, y2 = (value * _PICTURE_SIDE / max(frame.size) for value in box)
        return x1, y1, x2, y2

    pixels = frame.rgb(scaled(frame.size, _PICTURE_SIDE))
    found = case.sighting.found if case.sighting else None
    if isinstance(found, Action):
        pixels = annotate(pixels, [], [replace(found, box=fitted(found.box))])
    elif found:
        person, thing = fitted(found.person_box), fitted(found.object_box)
        pixels = annotate(pixels, [replace(found, person_box=person, object_box=thing)])
    return b64encode(encode_image(pixels)).decode()
