"""Teaching in seconds: a correction to one phrase's scores, fitted on the looks that were marked.

It is kernel logistic regression on what the model's own logit leaves unexplained, done twice. A
wide kernel learns the phrase for all scenes like the marked ones. A narrow one then settles each
marked person and place. Both fade to nothing on a crop unlike any mark, whatever its camera.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.runtimes.base import Floats
from stream_hoi.files import fingerprint

MAX_LOOKS = 512
"""Of all a phrase's marks together. It bounds the fit, and the cost of a frame."""

# Cosine distances. One person's looks lie about 0.05 apart, one camera's 0.13, and two cameras'
# 0.2 to 0.45.
_WIDE, _NARROW = 0.25, 0.075

# Prior variances of the correction, in logits squared: the inverse of the L2 pull to zero. Marks
# of one verdict cannot tell the deed from the place, so the wide kernel grows with pairs of both.
# With wrong marks alone it is off, or they would lower a whole camera's true events too.
_NARROW_VARIANCE = 20.0
_WIDE_VARIANCE, _PER_PAIR, _MOST_PAIRS = 0.25, 3.0, 5

_SCORES = 1e-4, 0.99  # Beyond these, one score is as sure as another.
_NEWTON_STEPS = 40
_LONGEST_STEP = 2.0  # In logits. A whole step overshoots where the model is sure and wrong.


@dataclass(frozen=True)
class ModelIdentity:
    """Fingerprints of what made some embeddings, and of what made their score."""

    encoder: str
    """Empty for a model that takes no closer look."""
    model: str


@dataclass(frozen=True, eq=False)
class Example:
    """What a fit needs of one mark."""

    is_true: bool
    embeddings: Floats  # [K, W], the most telling first
    score: float
    """The model's own, before any marks."""
    threshold: float
    """The one that the score was held against."""


@dataclass(frozen=True, eq=False, repr=False)
class Correction:
    """The logits that one phrase's marks add to an actor's score."""

    encoder: str
    looks: Floats  # [N, W]
    wide: Floats  # [N], the weights of each kernel
    narrow: Floats  # [N]

    @classmethod
    def fit(cls, encoder: str, examples: Sequence[Example]) -> Self:
        kept = [each.embeddings[: max(1, MAX_LOOKS // len(examples))] for each in examples]
        counts = np.array(list(map(len, kept)))
        looks = np.concatenate(kept, dtype=np.float32)
        truth = np.array([each.is_true for each in examples], float)
        margins = np.array([_logit(each.score) - _logit(each.threshold) for each in examples])
        right, wrong = truth.sum(), len(truth) - truth.sum()
        variance = _WIDE_VARIANCE + _PER_PAIR * min(right, wrong, _MOST_PAIRS) if right else 0.0
        # People mark far more false alarms than true events, so together those weigh no more.
        shares = np.where(truth, 1, min(1, right / max(wrong, 1))) / counts
        truth, margins, shares = (each.repeat(counts) for each in (truth, margins, shares))

        distances = _distances(looks, looks).astype(float)
        wide = variance * _regress(variance * _kernel(distances, _WIDE), margins, truth, shares)
        margins = margins + _kernel(distances, _WIDE) @ wide
        near = _NARROW_VARIANCE * _kernel(distances, _NARROW)
        narrow = _NARROW_VARIANCE * _regress(near, margins, truth, np.ones_like(shares))
        return cls(encoder, looks, wide.astype(np.float32), narrow.astype(np.float32))

    def logits(self, embeddings: Floats) -> Floats:
        """From [K, W] to [K]."""
        distances = _distances(embeddings, self.looks)
        each = _kernel(distances, _WIDE) * self.wide + _kernel(distances, _NARROW) * self.narrow
        return each.sum(axis=1)

    def __repr__(self) -> str:
        """It differs if the content does, since cached results are found by their options'."""
        return f"Correction({fingerprint(self.wide.tobytes(), self.narrow.tobytes())})"


def corrected(score: float, logits: float) -> float:
    own = _logit(score)
    return float(np.clip(score + expit(own + logits) - expit(own), 0, 1))


_identities: WeakKeyDictionary[Engine, ModelIdentity] = WeakKeyDictionary()


def identity(engine: Engine) -> ModelIdentity:
    if engine not in _identities:
        verifier = engine.manifest.config.verifier
        encoder = fingerprint(verifier.encoder.model_dump_json()) if verifier else ""
        tensors = sorted(engine.verifier.tensors.items()) if engine.verifier else []
        tensors += sorted(engine.taught.rows.items())
        model = fingerprint(engine.manifest.model_dump_json(), *(t.tobytes() for _, t in tensors))
        _identities[engine] = ModelIdentity(encoder, model)
    return _identities[engine]


def _regress(kernel: NDArray, margins: NDArray, truth: NDArray, shares: NDArray) -> NDArray:
    """The a [N] that minimises `sum(shares * log_loss(margins + K a, truth)) + a K a / 2`."""
    weights = np.zeros(len(truth))
    for _ in range(_NEWTON_STEPS):
        chances = expit(margins + kernel @ weights)
        curvature = (shares * chances * (1 - chances))[:, None] * kernel + np.eye(len(truth))
        step = np.linalg.solve(curvature, shares * (truth - chances) - weights)
        length = np.abs(kernel @ step).max()
        weights += step / max(1.0, length / _LONGEST_STEP)
        if length < 1e-3:
            break
    return weights


def _kernel(distances: NDArray, width: float) -> NDArray:
    return np.exp(-np.square(distances / width))


def _distances(embeddings: Floats, others: Floats) -> Floats:
    """[K, N], without BLAS, whose threads would go on spinning against the engine's."""
    return 1 - np.einsum("kw,nw->kn", embeddings, others)


def _logit(score: float) -> float:
    return float(logit(np.clip(score, *_SCORES)))
