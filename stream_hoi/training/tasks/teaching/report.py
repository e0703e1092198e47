"""How each taught phrase did on held-out examples: a line of counts, and a page with pictures."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from scipy.special import betaincinv, expit

from stream_hoi.boxes import as_box
from stream_hoi.model.taught import Entry
from stream_hoi.model.verifier import Floats
from stream_hoi.queries import Query
from stream_hoi.results import Action
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.tasks.teaching.bags import FALSE, TRUE, Truth
from stream_hoi.video.drawing import annotate
from stream_hoi.video.frame import scaled
from stream_hoi.video.source import open_source
from stream_hoi.video.stills import encode_image

ENOUGH = 10
"""Separate videos or images of each kind, below which the counts are said to be too few."""

_PICTURE_SIDE = 400
_ILLUSTRATED = 30

BestLook = Callable[[int, int], tuple[Example, Entry] | None]
"""From the numbers of an example and a phrase to the look at which that phrase scores best."""


@dataclass(frozen=True)
class Outcome:
    """One phrase on every example, each scored by weights that were fitted without it."""

    phrase: Query
    is_ordered: bool
    truth: Truth
    logits: Floats
    """Not a number where an example could not be held out."""
    groups: Sequence[str]

    def tested(self, kind: int) -> int:
        return int(np.sum((self.truth == kind) & ~np.isnan(self.logits)))

    def passed(self, kind: int) -> int:
        return int(np.sum((self.truth == kind) & (self.logits > 0)))

    @property
    def warning(self) -> str:
        """Why the counts say little, if they do."""
        if not self.tested(TRUE):
            return "Nothing was held out, so it has not been tested."
        if not self.tested(FALSE):
            return "No example lacks it, so false alarms have not been tested. Add 'none' clips."
        shows, lacks = (len(set(np.compress(self.truth == k, self.groups))) for k in (TRUE, FALSE))
        if min(shows, lacks) >= ENOUGH:
            return ""
        missed = _at_worst(self.tested(TRUE) - self.passed(TRUE), self.tested(TRUE))
        false = _at_worst(self.passed(FALSE), self.tested(FALSE))
        return (
            f"Too few to judge: {shows} separate videos or images show it and {lacks} do not, "
            f"where {ENOUGH} of each are needed. It may miss {missed:.0%} "
            f"and be false in {false:.0%}."
        )

    def __str__(self) -> str:
        counts = (
            f"found in {self.passed(TRUE)} of {self.tested(TRUE)} held-out examples, "
            f"false in {self.passed(FALSE)} of {self.tested(FALSE)}. "
        )
        order = "Its order in time was learned. " * self.is_ordered
        return f"{self.phrase}: {counts * bool(self.tested(TRUE))}{order}{self.warning}".strip()


def _at_worst(errors: int, trials: int) -> float:
    """The upper end of the rate's one-sided 95% interval, by Clopper and Pearson."""
    return 1.0 if errors == trials else betaincinv(errors + 1, trials - errors, 0.95)


def write_report(file: Path, outcomes: Mapping[int, Outcome], best_look: BestLook) -> None:
    """From the outcomes by their phrases' numbers. The page holds its pictures."""
    pictures = [
        list(_pictures(outcome, column, best_look)) if place < _ILLUSTRATED else []
        for place, (column, outcome) in enumerate(outcomes.items())
    ]
    pages = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    sections = zip(outcomes.values(), pictures, strict=True)
    file.write_text(pages.get_template("report.html").render(sections=sections), "utf-8")


def _pictures(outcome: Outcome, column: int, best_look: BestLook) -> Iterator[tuple[str, str]]:
    """The best example, the weakest, and the worst false alarms: captions and JPEGs in base64."""
    order = np.argsort(-outcome.logits)
    right = order[outcome.truth[order] == TRUE]
    wrong = order[(outcome.truth[order] == FALSE) & (outcome.logits[order] > 0)]
    shown = {right[-1]: "Weakest", right[0]: "Best"} | dict.fromkeys(wrong[:2], "False alarm")
    for number, title in sorted(shown.items(), key=lambda each: each[1]):
        if found := best_look(number, column):
            example, entry = found
            for frame in open_source(example.path).between(entry.time, None):
                scale, score = _PICTURE_SIDE / max(frame.size), expit(outcome.logits[number])
                phrase, box = outcome.phrase, as_box(scale * entry.box)
                action = Action(phrase.actor, phrase.verb, score, box, 1, None, phrase.text)
                picture = annotate(frame.rgb(scaled(frame.size, _PICTURE_SIDE)), [], [action])
                yield f"{title}: {example.path.name}", b64encode(encode_image(picture)).decode()
                break
