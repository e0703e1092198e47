"""What the verifier has to check for a stream's queries, and how that becomes their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stream_hoi import english
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.errors import InputError
from stream_hoi.language.captions import Condition
from stream_hoi.model.taught import Entry, TaughtPhrases
from stream_hoi.model.verifier import (
    ANYONE,
    Choice,
    Claims,
    Embed,
    Verifier,
    fulfilment,
    with_boxes,
)
from stream_hoi.pipeline.transitions import POSTURES, PostureChange
from stream_hoi.queries import Change, Query

# These are read from the close-up of someone who stands.
_NEAR_FACE = english.word_set(
    "drink sip eat smoke vape talk speak call phone text brush blow photograph"
)

# What an animal or a vehicle chooses among. The network has been trained on people alone.
_PLAIN_ACTIONS = ("stand", "sit", "lie down", "walk", "run", "jump", "swim", "eat")
_UNUSUAL = 2.0

# The network weighs how unusual a phrase's fit is, and a posture is never unusual. So its margin
# over the other postures is added, less what standing people on cameras seldom reach. Standing is
# the norm itself, and is judged by that margin alone.
_STANDING = POSTURES[0]
_POSTURE_HANDICAP = 1.5

# Likewise what is worn is seldom what a crop is most about, so its margin over `without` is added.
# That is near 0 for those who wear the thing, and near -2 for those who do not.
_WORN_HANDICAP = -1.0

# Not seeing a thing shows that it is missing only if it could not have been overlooked. Shoes, a
# watch or a phone go unseen in most crops of those who have them.
_CONSPICUOUS = english.word_set(
    "helmet hardhat hat cap hood hairnet mask facemask respirator visor goggles glasses sunglasses "
    "vest jacket coat shirt apron lifejacket backpack rucksack umbrella suitcase"
)

# A crop that fits one of these better than `a person without a helmet` does not show enough.
_UNREADABLE = ("a pair of legs", "a hand", "a blur", "an empty place")
_LEGIBLE_SIDE = 80.0  # Pixels that a person's box needs before anything is said to be missing.


class CropReading(NamedTuple):
    """All that one crop says about a stream's queries."""

    evidence: Floats  # [claims, :], for the network
    margins: Floats  # [choices]


class Evidence(NamedTuple):
    """All that one actor's looks say about a stream's queries."""

    logits: Floats  # [claims]
    margins: Floats  # [choices]
    side: float  # The box's longer one, in pixels.
    entries: Sequence[Entry]  # The track's looks, the latest last.


@dataclass(frozen=True)
class _Check:
    """One query's parts, as indices into the claims and the choices."""

    claim: int | None
    """Its logit gives the score."""
    choice: int | None
    """Its margin, less the `handicap`, is added to that logit."""
    handicap: float
    conditions: list[int]
    absent: list[int]
    outcome: "_Check | None"
    change: Change | None


class QueryScorer:
    """Scores a stream's queries from crops. It holds the embeddings of all that each one asks."""

    def __init__(
        self, verifier: Verifier, embed: Embed, queries: Sequence[Query], taught: TaughtPhrases
    ) -> None:
        self.verifier, self.queries, self._taught = verifier, queries, taught
        self.claims: dict[Query, int] = {}
        """Each is also asked of the detector, if it has an object."""
        self._conditions: dict[Condition, int] = {}
        checks = [self._add(query) for query in queries]
        self._has_claim = np.array([check.claim is not None for check in checks])
        self._is_verified = self._has_claim | [check.choice is not None for check in checks]
        self._own_claims = [check.claim or 0 for check in checks]
        self._further = {
            column: check
            for column, check in enumerate(checks)
            if check.conditions or check.change or check.choice is not None
        }
        self._choices = [Choice.of(condition, embed) for condition in self._conditions]
        self._postures = embed(POSTURES)
        claims = list(self.claims) or [Query.action("person", "stand")]
        self._contrasts = verifier.contrasts(Claims.of(claims, embed))
        self.has_object = self._contrasts.claims.has_object
        self._is_near_face = np.isin(self._contrasts.claims.verbs, list(_NEAR_FACE))
        self.wants_close_ups = bool(self._is_near_face.any())
        known = [claim for claim in self.claims if claim in taught]
        self.taught_claims = [self.claims[claim] for claim in known]
        """Those whose logits come from the window, with these `taught_weights`."""
        self.taught_weights = taught.weights(known)

    def read(self, crop: Floats, close_up: Floats | None) -> CropReading:
        """Everything that depends on a look's embeddings [W] alone."""
        views = np.stack([crop] if close_up is None else [crop, close_up])
        each = self.verifier.crop_evidence(views, self._contrasts)
        evidence = np.where(self._is_near_face[:, None], each[-1], each[0])
        margins = [choice.margins(crop[None])[0] for choice in self._choices]
        return CropReading(evidence, np.array(margins, np.float32))

    def scores(self, evidence: Sequence[Evidence], pairs: Floats, *, may_be_still: bool) -> Floats:
        """Every query's [N, Q], for N actors. A still image is not asked for a change.

        `pairs` [N, I] are the first stage's scores of the interactions, which come first.
        """
        logits, margins, sides = (np.array([each[n] for each in evidence]) for n in range(3))
        own = np.where(self._has_claim, logits[:, self._own_claims], 0)
        for column, check in self._further.items():
            own[:, column] = _logit(check, logits, margins)
        scores, first = np.where(self._is_verified, expit(own), 1), slice(pairs.shape[1])
        scores[:, first] = with_boxes(own[:, first], pairs)
        for column, check in self._further.items():
            if outcome := check.outcome:
                met = fulfilment(margins[:, outcome.conditions].min(axis=1))
                afterwards = expit(_logit(outcome, logits, margins)) * met
                scores[:, column] = np.fmax(scores[:, column], afterwards)
            if check.change and not may_be_still:
                for row, each in enumerate(evidence):
                    seen = PostureChange(each.entries, self._postures)
                    scores[row, column] = seen.score(check.change, scores[row, column])
            for claim in check.absent:
                scores[:, column] *= (
                    expit(-logits[:, claim]) * (sides / _LEGIBLE_SIDE).clip(max=1) ** 4
                )
            if check.conditions:
                scores[:, column] *= fulfilment(margins[:, check.conditions].min(axis=1))
        return scores

    def _add(self, query: Query) -> _Check:
        claim = choice = None
        conditions, handicap, outcome = list(query.conditions), 0.0, query.outcome
        if query in self._taught:
            claim = _index(self.claims, query)
            conditions, outcome = list(query.subject_conditions), None
        elif query.canonical().actor != "person":
            condition, handicap = _against_plain_actions(query)
            choice = _index(self._conditions, condition)
        elif query.is_action and (
            posture := next((c for c in conditions if c.text in POSTURES), None)
        ):
            choice, handicap = _index(self._conditions, posture), _POSTURE_HANDICAP
            if query.description != _STANDING:
                claim = _index(self.claims, query)
        elif query.description:
            claim = _index(self.claims, query)
            if query.object and query.canonical().verb == "wear":
                worn = Condition(query.description, (f"{ANYONE} without {query.thing}",))
                choice, handicap = _index(self._conditions, worn), _WORN_HANDICAP
        for lacking in query.absent:
            _require_conspicuous(lacking, query)
            alternatives = (lacking.description, *_UNREADABLE)
            conditions.append(Condition(f"{ANYONE} without {lacking.thing}", alternatives))
        return _Check(
            claim,
            choice,
            handicap,
            [_index(self._conditions, condition) for condition in conditions],
            [_index(self.claims, lacking) for lacking in query.absent],
            self._add(outcome) if outcome else None,
            None if query in self._taught else query.change,
        )


def _logit(check: _Check, logits: Floats, margins: Floats) -> Floats | float:
    claimed = 0.0 if check.claim is None else logits[:, check.claim]
    return claimed if check.choice is None else claimed + margins[:, check.choice] - check.handicap


def _require_conspicuous(lacking: Query, query: Query) -> None:
    head = english.words_of(lacking.object)[-1]
    if _CONSPICUOUS.isdisjoint((head, english.singular(head))):
        raise InputError(
            f"The query {query.text!r} cannot be checked: {lacking.thing} may be too small or too "
            "hidden to see. 'without' takes what is plain on the head or the body, such as a "
            "helmet, a mask, a vest or a backpack."
        )


def _against_plain_actions(query: Query) -> tuple[Condition, float]:
    """An animal's or a vehicle's action against the others, and the logits that it must win by.

    Any longer caption fits a little better than those, just by naming more of the picture.
    """
    own = set(query.description.split())
    plain = [Query.action(query.canonical().actor, verb).description for verb in _PLAIN_ACTIONS]
    others = tuple(text for text in plain if not set(text.split()) <= own)
    return Condition(query.description, others), 0.0 if query.description in plain else _UNUSUAL


def _index(table: dict, key: object) -> int:
    return table.setdefault(key, len(table))
