"""The verifier: the chance that a phrase is true of a person, from SigLIP's view of their crop.

Similarities rank well and threshold badly, since each phrase and each camera has its own level.
So they are turned into contrasts, and one small network weighs those. No weight belongs to a
phrase, which lets one threshold serve phrases that it never saw. It imports no torch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from stream_hoi import english
from stream_hoi.language.captions import Condition
from stream_hoi.queries import Query

Floats = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Floats]
"""Captions, such as `a person riding a bike`, to their unit embeddings [T, W]."""

SCALE = 112.0
"""SigLIP's own factor from a cosine to a logit."""

EVIDENCE = (
    *("fit", "object_fit", "over_competing", "over_compatible", "object_over_others"),
    *("over_holding", "over_other_verbs", "over_beside", "over_anyone", "over_domain"),
    *("camera_bias", "raw_fit", "rivals_level", "rivals_spread", "has_object", "over_cameras"),
    *("size", "first_stage", "object_area"),
)
"""The inputs of the network: those of `crop_evidence`, and then those of `detector_evidence`."""

ANYONE = "a person"

# Someone can do one of these, wear something and use their hands all at once. So a phrase's true
# competitors are the rivals of its own part.
_BODY_VERBS = english.word_set(
    "sit lie stand kneel crouch lean bend walk run jump climb cross fall crawl sleep swim dance "
    "ride drive ski surf skate snowboard row hang be"
)
_GENERAL_VERBS = english.word_set("hold carry use look touch be")  # True of most uses of a thing.
_SAME_THING = 0.955  # `bike` and `bicycle` are at 0.988, `bicycle` and `motorcycle` at 0.950.
_SAME_CAPTION = 0.97
_DOMAIN_SHARPNESS = 30.0
_UNMET = 0.2  # What is left of a score whose condition fails, so that it can still be ranked.


@dataclass(frozen=True)
class Claims:
    """Q things that a person may be doing, as captions' embeddings."""

    doing: Floats  # [Q, W], "a person riding a bike"
    beside: Floats  # [Q, W], "a person next to a bike"
    holding: Floats  # [Q, W], "a person holding a bike"
    thing: Floats  # [Q, W], "a bike"
    verbs: NDArray[np.str_]  # [Q], without their prepositions
    has_object: NDArray[np.bool_]  # [Q]

    @classmethod
    def of(cls, queries: Sequence[Query], embed: Embed) -> Self:
        things = [query.thing for query in queries]
        return cls(
            embed([query.description for query in queries]),
            embed([f"{ANYONE} next to {thing}" if thing else ANYONE for thing in things]),
            embed([f"{ANYONE} holding {thing}" if thing else ANYONE for thing in things]),
            embed([thing or ANYONE for thing in things]),
            np.array([query.canonical().verb.split()[0] for query in queries]),
            np.array(list(map(bool, things))),
        )

    @property
    def parts(self) -> NDArray[np.intp]:
        """[Q]: 0 for what the whole body does, 1 for what is worn, and 2 for the hands."""
        is_body = np.isin(self.verbs, list(_BODY_VERBS)) | ~self.has_object
        return np.select([is_body, self.verbs == "wear"], [0, 1], 2)

    @property
    def is_specific(self) -> NDArray[np.bool_]:
        """[Q]: whether the verb rules out other verbs on its object."""
        return ~np.isin(self.verbs, list(_GENERAL_VERBS))

    def same_object(self, others: "Claims") -> NDArray[np.bool_]:
        """[Q, others]."""
        both = self.has_object[:, None] & others.has_object
        return both & (self.thing @ others.thing.T > _SAME_THING)

    def same_meaning(self, others: "Claims") -> NDArray[np.bool_]:
        """[Q, others]. `a person running` means what `a person running down a street` does."""
        fits = self.same_object(others) | ~self.has_object[:, None] | ~others.has_object
        same_verb = self.verbs[:, None] == others.verbs
        return (same_verb & fits) | (self.doing @ others.doing.T > _SAME_CAPTION)


@dataclass(frozen=True)
class Contrasts:
    """Claims, and which of the model's R rivals each is held against."""

    claims: Claims
    competing: Floats  # [Q, R], 1 for a rival about something else, done with the same part
    compatible: Floats  # [Q, R], 1 for a rival that is done with another part
    other_verbs: Floats  # [Q, R], 1 for a rival that does something else to the same object
    camera_spread: Floats  # [Q], the standard deviation of each claim's fit on cameras


class Verifier:
    """A trained verifier. Its rivals are fixed, so asking for one phrase never moves another."""

    def __init__(self, rivals: Sequence[Query], tensors: Mapping[str, Floats]) -> None:
        self.tensors = dict(tensors)
        """What is stored: the rivals' embeddings, the domains, the network and INT8 ranges."""
        self.captions = stored = dict(zip(rival_captions(rivals), tensors["captions"], strict=True))
        self.rivals = Claims.of(rivals, lambda texts: np.stack([stored[text] for text in texts]))
        self._anyone = stored[ANYONE]

    @property
    def ranges(self) -> dict[str, Floats]:
        """SigLIP's input ranges, for INT8."""
        named = ((name.partition("ranges."), span) for name, span in self.tensors.items())
        return {layer: span for (_, is_range, layer), span in named if is_range}

    def contrasts(self, claims: Claims) -> Contrasts:
        different, same_object = (
            ~claims.same_meaning(self.rivals),
            claims.same_object(self.rivals),
        )
        other_verbs = (
            different & same_object & claims.is_specific[:, None] & self.rivals.is_specific
        )
        other_things, same_part = (
            different & ~same_object,
            claims.parts[:, None] == self.rivals.parts,
        )
        masks = other_things & same_part, other_things & ~same_part, other_verbs
        special = claims.doing - self.rivals.doing.mean(0)
        spread = np.linalg.norm(_dot(special, self.tensors["camera_axes"]), axis=1)
        competing, compatible, verbs = (mask.astype(np.float32) for mask in masks)
        return Contrasts(claims, competing, compatible, verbs, spread)

    def crop_evidence(self, crops: Floats, contrasts: Contrasts) -> Floats:
        """What crops' embeddings [N, W] say for each claim: [N, Q, 16], each of about unit size."""
        claims, rivals = contrasts.claims, SCALE * _dot(crops, self.rivals.doing)
        doing, beside, holding, thing = (
            SCALE * _dot(crops, captions)
            for captions in (claims.doing, claims.beside, claims.holding, claims.thing)
        )
        level, spread = rivals.mean(1, keepdims=True), rivals.std(1, keepdims=True)

        def best(logits: Floats, among: Floats) -> Floats:
            """A soft maximum [N, Q] over each claim's chosen rivals."""
            return level + np.log(_dot(np.exp(logits - level), among) + 1e-3)

        other_things = best(SCALE * _dot(crops, self.rivals.thing), contrasts.competing)
        other_verbs = np.logaddexp(best(rivals, contrasts.other_verbs), beside)

        # A surveillance picture as such resembles `holding a gun`, whoever is in it. So a crop is
        # also held against the mean crop of its domain: of cameras, of photographs, or between.
        domains, special = self.tensors["domains"], claims.doing - self.rivals.doing.mean(0)
        nearness = np.exp(_DOMAIN_SHARPNESS * crops @ _unit(domains).T)
        usual: NDArray = nearness / nearness.sum(1, keepdims=True) @ domains
        evidence = [
            (doing - level) / spread,
            (thing - level) / spread,
            (doing - best(rivals, contrasts.competing)) / 3,
            (doing - best(rivals, contrasts.compatible)) / 3,
            claims.has_object * (thing - other_things) / 3,
            (doing - holding) / 2,
            (doing - other_verbs).clip(-6, 6) / 2,
            (doing - beside) / 2,
            (doing - SCALE * (crops @ self._anyone)[:, None]) / 3,
            SCALE * _dot(crops - usual, special) / 3,
            SCALE * _dot(domains[:1], special) / 3,
            doing / 4,
            level / 3,
            spread,
            claims.has_object,
            _dot(crops - domains[0], special) / contrasts.camera_spread.clip(min=1e-4) / 3,
        ]
        return np.stack(np.broadcast_arrays(*evidence), axis=-1, dtype=np.float32)

    def logits(self, crop: Floats, detector: Floats) -> Floats:
        """From both kinds of evidence [..., Q, :] to [..., Q]."""
        return weigh(np.concatenate([crop, detector], axis=-1), self.tensors)


def rival_captions(rivals: Sequence[Query]) -> list[str]:
    """The captions whose embeddings a verifier stores."""
    captions = [ANYONE]

    def note(texts: Sequence[str]) -> Floats:
        captions.extend(texts)
        return np.empty(0, np.float32)

    Claims.of(rivals, note)
    return list(dict.fromkeys(captions))


def detector_evidence(
    sides: Floats, scores: Floats, areas: Floats, has_object: NDArray | np.bool_
) -> Floats:
    """What the first stage says: [N, Q, 3].

    `sides` [N] are the people's long sides in pixels. `scores` [N, Q] are given that they are
    people, and `areas` [N, Q] are the shares of the frame that those objects cover.
    """
    evidence = [
        np.log(sides.clip(16, 300) / 120)[:, None],
        has_object * logit(scores.clip(2e-3, 0.7)) / 3,
        has_object * areas * 2,
    ]
    return np.stack(np.broadcast_arrays(*evidence), axis=-1, dtype=np.float32)


def weigh(evidence: Any, weights: Mapping[str, Any]) -> Any:
    """The network, on NumPy's arrays or PyTorch's: [..., EVIDENCE] to logits [...]."""
    hidden = (evidence @ weights["hidden.weight"] + weights["hidden.bias"]).clip(min=0)
    return (
        evidence @ weights["linear.weight"]
        + hidden @ weights["output.weight"]
        + weights["output.bias"]
    )


@dataclass(frozen=True)
class Choice:
    """A `Condition` as embeddings."""

    text: Floats  # [W]
    alternatives: Floats  # [A, W]

    @classmethod
    def of(cls, condition: Condition, embed: Embed) -> Self:
        return cls(embed([condition.text])[0], embed(condition.alternatives))

    def margins(self, crops: Floats) -> Floats:
        """The logits [N] by which the text beats its best alternative."""
        lead: Floats = crops @ self.text - (crops @ self.alternatives.T).max(axis=1)
        return np.float32(SCALE) * lead


def fulfilment(margins: Floats) -> Floats:
    """What a condition multiplies a score by. It is a half at a margin of zero.

    So at a threshold of a half, a person is never both sitting and lying.
    """
    return _UNMET + (1 - _UNMET) * expit(4 * margins + logit((0.5 - _UNMET) / (1 - _UNMET)))


def with_boxes(logits: Floats, pairs: Floats) -> Floats:
    """An interaction's score, from the verifier's logit and the first stage's score of its boxes.

    The verifier alone decides on which side of a half it falls. Away from that line, results
    are ranked mostly by their boxes, since a true phrase may come with the wrong object's.
    """
    believed = expit(np.tanh(logits) * (0.6 + 4.4 * pairs))
    doubt = 2 * expit(logits.clip(max=0))
    doubted = (doubt**3 + (1 - doubt**3) * pairs / 2 * doubt**0.2) / 2
    return np.where(logits > 0, believed, doubted)


def _dot(rows: Floats, others: Floats) -> Floats:
    """[N, M], without BLAS, whose threads would go on spinning against the engine's."""
    return np.einsum("nw,mw->nm", rows, others)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
