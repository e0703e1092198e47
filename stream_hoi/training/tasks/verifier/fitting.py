"""Fits the verifier's network on evidence, and its threshold on phrases and cameras held out."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import softplus

from stream_hoi.model.verifier import EVIDENCE, Floats, weigh
from stream_hoi.training.tasks.verifier.labels import Mask

_HIDDEN = 24
_STEPS, _LEARNING_RATE, _DECAY = 400, 0.05, 3e-3
_LABEL_NOISE = 0.05  # The share of labels that no crop shows, as in a clip's frame between kicks.

# How much each kind of negative counts against all the positives together.
_CAMERAS, _PICTURES, _NEAR_MISSES = 25.0, 50.0, 5.0
_BLIND, _SCORE = 0.2, EVIDENCE.index("first_stage")  # The share with none, and where its score is.
_FOOLED, _SURE = 0.04, 0.1  # The share of hard negatives that it is made sure of, and how sure.
_HARD, _EASY = 25_000, 8_000  # The most negatives of a kind that are drawn.


@dataclass(frozen=True)
class TrainingSet:
    """N people against Q phrases."""

    evidence: Floats  # [N, Q, EVIDENCE]
    without_adapters: Floats  # The same, as if the first stage had never seen the phrase.
    false: Mask  # [N, Q]
    near_miss: Mask  # [N, Q]
    on_camera: Mask  # [N]
    bags: NDArray[np.intp]  # [B, people]. One of a bag's people does its phrase.
    bag_phrases: NDArray[np.intp]  # [B]
    person_folds: NDArray[np.intp]  # [N], 0 or 1, the same for all of a file
    phrase_folds: NDArray[np.intp]  # [Q], 0 or 1, the same for all of an object


@dataclass(frozen=True)
class Validation:
    """How the verifier did on phrases and files that were both kept out of its training."""

    shift: float
    """The logit that the wanted share of the cameras' negatives reaches."""
    recall: float
    false_in_pictures: float
    near_misses: float

    def __str__(self) -> str:
        return (
            f"{self.recall:.1%} of true phrases pass, {self.false_in_pictures:.2%} of false ones "
            f"in pictures, and {self.near_misses:.1%} of those with only one word wrong"
        )


def cross_validate(data: TrainingSet, false_rate: float, seed: int) -> Validation:
    logits = np.zeros(data.false.shape, np.float32)
    for people, phrases in product((0, 1), repeat=2):
        held = np.ix_(data.person_folds == people, data.phrase_folds == phrases)
        weights = fit(data, data.person_folds != people, data.phrase_folds != phrases, seed)
        logits[held] = weigh(data.without_adapters[held], weights)
    on_camera = data.on_camera[:, None]
    shift = float(np.quantile(logits[data.false & on_camera], 1 - false_rate))
    passes = logits >= shift
    return Validation(
        shift,
        passes[data.bags, data.bag_phrases[:, None]].any(axis=1).mean(),
        _share(passes[data.false & ~on_camera]),
        _share(passes[data.near_miss]),
    )


def fit(data: TrainingSet, people: Mask, phrases: Mask, seed: int) -> dict[str, Floats]:
    """Train on some of the people and phrases. A bag counts by its best person."""
    random, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    kept = people[data.bags[:, 0]] & phrases[data.bag_phrases]
    asked = data.bag_phrases[kept]
    positives = _mixed(data, data.bags[kept], asked[:, None], random)
    rarity = torch.tensor(1 / np.sqrt(np.bincount(asked)[asked] + 5), dtype=torch.float32)
    negatives, costs = _negatives(data, people[:, None] & phrases, random)

    shapes = {
        "linear.weight": (len(EVIDENCE),),
        "hidden.weight": (len(EVIDENCE), _HIDDEN),
        "hidden.bias": (_HIDDEN,),
        "output.weight": (_HIDDEN,),
        "output.bias": (1,),
    }
    weights = {
        name: 0.15 * torch.randn(shape, generator=generator) for name, shape in shapes.items()
    }
    optimizer = torch.optim.Adam([w.requires_grad_() for w in weights.values()], _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for _ in range(_STEPS):
        believed = weigh(positives, weights).amax(1).sigmoid()
        missed = -(_LABEL_NOISE + (1 - _LABEL_NOISE) * believed).log() @ rarity / rarity.sum()
        size = weights["hidden.weight"].square().sum() + weights["output.weight"].square().sum()
        optimizer.zero_grad()
        (missed + softplus(weigh(negatives, weights)) @ costs + _DECAY * size).backward()
        optimizer.step()
        schedule.step()
    return {name: values.detach().numpy() for name, values in weights.items()}


def _negatives(
    data: TrainingSet, usable: Mask, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """A draw of each kind, and their weights. Those that resemble their phrase are drawn more."""
    on_camera, evidence, costs = data.on_camera[:, None], [], []
    for kind, total in (
        (data.false & on_camera, _CAMERAS),
        (data.false & ~on_camera, _PICTURES),
        (data.near_miss, _NEAR_MISSES),
    ):
        people, phrases = np.nonzero(kind & usable)
        if count := len(people):
            hard = data.evidence[people, phrases, 0] > 1
            chances = np.where(hard, _HARD / max(hard.sum(), 1), _EASY / count).clip(max=1)
            drawn = random.random(count) < chances
            some = _mixed(data, people[drawn], phrases[drawn], random)
            fooled = torch.tensor(hard[drawn] & (random.random(len(some)) < _FOOLED))
            some[fooled & (some[:, _SCORE] != 0), _SCORE] = _SURE
            evidence.append(some)
            costs.append(total / count / chances[drawn])
    return torch.cat(evidence), torch.tensor(np.concatenate(costs), dtype=torch.float32)


def _mixed(
    data: TrainingSet, people: NDArray, phrases: NDArray, random: np.random.Generator
) -> torch.Tensor:
    """The evidence, with the first stage made less reliable than it is on its own training data.

    Mostly its adapters are left out. Sometimes its score is another person's for another phrase,
    as when it misses a phone that a hand hides.
    """
    evidence, adapted = data.without_adapters[people, phrases], random.random(len(people)) < 0.25
    evidence[adapted] = data.evidence[people[adapted], phrases[adapted]]
    blind = random.random(len(people)) < _BLIND
    others = (random.integers(size, size=evidence[blind].shape[:-1]) for size in data.false.shape)
    has_object = evidence[blind][..., _SCORE] != 0
    evidence[blind, ..., _SCORE] = has_object * data.evidence[*others, _SCORE].clip(max=-1)
    return torch.tensor(evidence)


def _share(outcomes: Mask) -> float:
    return np.count_nonzero(outcomes) / max(outcomes.size, 1)
