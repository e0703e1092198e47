"""Holds alarms against labels: what was found, what was missed, and what was false."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Literal

from stream_hoi.queries import Query
from stream_hoi.training.evaluation.metrics import average_precision
from stream_hoi.training.evaluation.recording import THRESHOLDS, Alarm, Recording, Sighting
from stream_hoi.training.evaluation.truth import Labels, Stretch

Figures = dict[str, float | None]
"""By the measure's name. None where there is nothing to measure."""

Verdict = Literal["true", "missed", "false", "unjudged"]
_UNLABELLED = Labels()


@dataclass(frozen=True)
class Case:
    """An alarm, or a label that no alarm found."""

    verdict: Verdict
    query: Query
    file: Path
    stretch: Stretch | None
    """None in a still image."""
    score: float
    sighting: Sighting | None


@dataclass(frozen=True)
class Summary:
    """The figures of one phrase, or of all."""

    served: Figures
    swept: dict[float, Figures]


@dataclass(frozen=True)
class AlarmResults:
    overall: Summary
    phrases: dict[Query, Summary]
    cases: list[Case]
    """At the served thresholds."""
    stills: int
    seconds: float


@dataclass
class _Tally:
    """One phrase's outcomes at one threshold. A file is false once, however many its alarms."""

    found: set[tuple[Path, Stretch]] = field(default_factory=set)
    false: set[Path] = field(default_factory=set)
    false_events: int = 0
    delays: list[float] = field(default_factory=list)


def measure_alarms(
    phrases: Sequence[Query], files: Sequence[tuple[Recording, Mapping[Query, Labels]]]
) -> AlarmResults:
    """A phrase that a file's labels leave out does not happen in it."""
    served = {query: _Tally() for query in phrases}
    swept = {threshold: {query: _Tally() for query in phrases} for threshold in THRESHOLDS}
    cases: list[Case] = []
    for recording, labels in files:
        verdicts = _judge(recording, recording.alarms, labels, served)
        cases += _cases(recording, labels, verdicts, served)
        for threshold, tallies in swept.items():
            _judge(recording, recording.swept[threshold], labels, tallies)

    seconds = sum(recording.seconds for recording, _ in files)
    positives = {
        query: sum(len(labels.get(query, _UNLABELLED).happens) for _, labels in files)
        for query in phrases
    }
    stills = [(recording, labels) for recording, labels in files if not recording.seconds]
    precisions = {
        query: _average_precision(query, swept, stills, positives[query])
        for query in phrases
        if positives[query]
    }

    def summary(group: Sequence[Query]) -> Summary:
        def figures(tallies: Mapping[Query, _Tally]) -> Figures:
            return _figures([tallies[q] for q in group], sum(positives[q] for q in group), seconds)

        own = [precisions[query] for query in group if query in precisions]
        return Summary(
            figures(served) | {"AP": fmean(own) if own else None},
            {threshold: figures(tallies) for threshold, tallies in swept.items()},
        )

    each = {query: summary([query]) for query in phrases}
    return AlarmResults(summary(phrases), each, cases, len(stills), seconds)


def _judge(
    recording: Recording,
    alarms: Sequence[Alarm],
    labels: Mapping[Query, Labels],
    tallies: Mapping[Query, _Tally],
) -> list[Verdict]:
    """Add one file's alarms, earliest first, to the tallies. Returns the verdict on each."""
    verdicts: list[Verdict] = []
    for alarm in alarms:
        known, tally = labels.get(alarm.query, _UNLABELLED), tallies[alarm.query]
        if found := known.found_by(alarm.stretch):
            verdicts.append("true")
            for label in found:
                if recording.seconds and (recording.file, label) not in tally.found:
                    tally.delays.append(alarm.raised - label.start)
                tally.found.add((recording.file, label))
        elif known.is_unknown(alarm.stretch):
            verdicts.append("unjudged")
        else:
            verdicts.append("false")
            tally.false.add(recording.file)
            tally.false_events += bool(recording.seconds)
    return verdicts


def _cases(
    recording: Recording,
    labels: Mapping[Query, Labels],
    verdicts: Sequence[Verdict],
    tallies: Mapping[Query, _Tally],
) -> Iterable[Case]:
    file, is_video = recording.file, recording.seconds > 0
    for alarm, verdict in zip(recording.alarms, verdicts, strict=True):
        stretch = alarm.stretch if is_video else None
        yield Case(verdict, alarm.query, file, stretch, alarm.score, alarm.sighting)
    for query, known in labels.items():
        for label in known.happens:
            if (file, label) not in tallies[query].found:
                peak = recording.peaks.get((query, label))
                stretch = label._replace(end=min(label.end, recording.seconds))
                score = peak.score if peak else 0.0
                yield Case("missed", query, file, stretch if is_video else None, score, peak)


def _figures(tallies: Sequence[_Tally], positives: int, seconds: float) -> Figures:
    found, false = sum(len(t.found) for t in tallies), sum(len(t.false) for t in tallies)
    events = sum(tally.false_events for tally in tallies)
    delays = [delay for tally in tallies for delay in tally.delays]
    return {
        "labelled": positives,
        "found": found,
        "false": false,
        "recall": 100 * found / positives if positives else None,
        "precision": 100 * found / (found + false) if found + false else None,
        "F1": 200 * found / (positives + found + false) if positives else None,
        "false events": events if seconds else None,
        "false events an hour": 3600 * events / seconds if seconds else None,
        "delay": median(delays) if delays else None,
    }


def _average_precision(
    query: Query,
    swept: Mapping[float, Mapping[Query, _Tally]],
    stills: Sequence[tuple[Recording, Mapping[Query, Labels]]],
    positives: int,
) -> float:
    """A still is ranked by its score, and a video by the highest threshold that raises an alarm."""
    scores: dict[tuple[Path, Stretch | None], float] = {}
    for threshold, tallies in sorted(swept.items()):
        scores.update(dict.fromkeys(tallies[query].found, threshold))
        scores.update({(file, None): threshold for file in tallies[query].false})
    for recording, labels in stills:
        known, peak = labels.get(query, _UNLABELLED), recording.peaks.get((query, Stretch()))
        if peak and peak.score and (known.happens or not known.unknown):
            scores[recording.file, next(iter(known.happens), None)] = peak.score
    # Of equal scores the false go first, so that the order of the files does not count.
    ranked = sorted((label is not None, score) for (_, label), score in scores.items())
    return average_precision([s for _, s in ranked], [right for right, _ in ranked], positives)
