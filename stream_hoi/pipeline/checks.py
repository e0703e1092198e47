"""What the verifier has to check for a stream's queries, and how that becomes their scores."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.language.captions import Condition
from stream_hoi.model.verifier import (
    ANYONE,
    Choice,
    Claims,
    Embed,
    Verifier,
    fulfilment,
    with_boxes,
)
from stream_hoi.queries import Query

# What an animal or a vehicle chooses among. The network has been trained on people alone.
_PLAIN_ACTIONS = ("stand", "sit", "lie down", "walk", "run", "jump", "swim", "eat")

# A crop that fits one of these better than `a person without a helmet` does not show enough.
_UNREADABLE = ("a pair of legs", "a hand", "a blur", "an empty place")
_LEGIBLE_SIDE = 80.0  # Pixels that a person's box needs before anything is said to be missing.


class CropReading(NamedTuple):
    """All that one crop says about a stream's queries."""

    evidence: Floats  # [claims, :], for the network
    margins: Floats  # [choices]


@dataclass(frozen=True)
class _Check:
    """One query's parts, as indices into the claims and the choices."""

    claim: int | None
    """The claim that gives the score. With none, it is the first stage's or the `choice`'s."""
    choice: int | None
    conditions: list[int]
    absent: list[int]
    outcome: "_Check | None"


class Checks:
    """The claims and conditions of some queries, embedded."""

    def __init__(
        self, verifier: Verifier, embed: Embed, queries: Sequence[Query], taught: Container[Query]
    ) -> None:
        """The first stage's score stands for those `taught`. Only their conditions are checked."""
        self.verifier, self.queries = verifier, queries
        self.claims: dict[Query, int] = {}
        """Each is also asked of the detector, if it has an object."""
        self._conditions: dict[Condition, int] = {}
        checks = [self._add(query, query in taught) for query in queries]
        self._has_claim = np.array([check.claim is not None for check in checks])
        self._own_claims = [check.claim or 0 for check in checks]
        self._further = {
            column: check
            for column, check in enumerate(checks)
            if check.conditions or check.outcome or check.choice is not None
        }
        self._choices = [Choice.of(condition, embed) for condition in self._conditions]
        claims = list(self.claims) or [Query.action("person", "stand")]
        self._contrasts = verifier.contrasts(Claims.of(claims, embed))
        self.has_object = self._contrasts.claims.has_object

    def read(self, crop: Floats) -> CropReading:
        """Everything that depends on a crop's embedding [W] alone."""
        evidence = self.verifier.crop_evidence(crop[None], self._contrasts)[0]
        margins = [choice.margins(crop[None])[0] for choice in self._choices]
        return CropReading(evidence, np.array(margins, np.float32))

    def scores(self, logits: Floats, margins: Floats, sides: Floats, pairs: Floats) -> Floats:
        """Every query's [N, Q], from N actors' claims' logits and their choices' margins.

        `pairs` [N, I] are the first stage's scores of the interactions, which come first.
        """
        scores = np.where(self._has_claim, expit(own := logits[:, self._own_claims]), 1)
        first = slice(pairs.shape[1])
        scores[:, first] = np.where(self._has_claim[first], with_boxes(own[:, first], pairs), pairs)
        for column, check in self._further.items():
            if check.choice is not None:
                scores[:, column] = expit(margins[:, check.choice])
            if (outcome := check.outcome) and outcome.claim is not None:
                met = fulfilment(margins[:, outcome.conditions].min(axis=1))
                scores[:, column] = np.fmax(
                    scores[:, column], expit(logits[:, outcome.claim]) * met
                )
            for claim in check.absent:
                scores[:, column] *= (
                    expit(-logits[:, claim]) * (sides / _LEGIBLE_SIDE).clip(max=1) ** 4
                )
            if check.conditions:
                scores[:, column] *= fulfilment(margins[:, check.conditions].min(axis=1))
        return scores

    def _add(self, query: Query, is_taught: bool) -> _Check:
        claim = choice = None
        conditions = list(query.conditions)
        if query.canonical().actor != "person":
            others = (Query.action(query.actor, verb).description for verb in _PLAIN_ACTIONS)
            own = query.description.split()
            alternatives = tuple(text for text in others if not set(text.split()) <= set(own))
            choice = _index(self._conditions, Condition(query.description, alternatives))
        elif query.description and not is_taught:
            claim = _index(self.claims, query)
        for lacking in query.absent:
            alternatives = (lacking.description, *_UNREADABLE)
            conditions.append(Condition(f"{ANYONE} without {lacking.thing}", alternatives))
        return _Check(
            claim,
            choice,
            [_index(self._conditions, condition) for condition in conditions],
            [_index(self.claims, lacking) for lacking in query.absent],
            self._add(query.outcome, is_taught=False) if query.outcome else None,
        )


def _index(table: dict, key: object) -> int:
    return table.setdefault(key, len(table))
