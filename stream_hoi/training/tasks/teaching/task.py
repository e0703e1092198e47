"""Teaches a model the phrases of some labelled examples. Its graphs stay as they are."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.loading import load_engine
from stream_hoi.errors import InputError
from stream_hoi.model.config import CONFIG_FILE, FROZEN_FILE, HEAD_FILE, ModelConfig
from stream_hoi.model.heads.track_attention import AGES, PhraseWeights
from stream_hoi.model.taught import SPEED_CUES, Entry, TaughtPhrases
from stream_hoi.model.verifier import Floats
from stream_hoi.paraphrases import deed
from stream_hoi.progress import console, track
from stream_hoi.queries import MAX_QUERIES, Query, parse_vocabulary
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.features.tracks import cached_tracks
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.teaching.bags import (
    FALSE,
    TRUE,
    UNKNOWN,
    Bag,
    Truth,
    make_bags,
    ordered_phrases,
    truth_of,
)
from stream_hoi.training.tasks.teaching.fitting import Batch, event_logits, fit
from stream_hoi.training.tasks.teaching.report import Outcome, write_report

_FOLDS = 4
_SHIFTS = np.linspace(-4, 4, 33)
_SHIFT_COST = 0.01  # Of F1, for each logit. With few examples the fit's own threshold stands.
_STRANGER = -9.0  # The verifier's usual logit for someone who does something else.
_NEAR_RIVAL = 0.9


def teach(
    start: Path, datasets: Sequence[Dataset], recipe: Recipe, output: Path, ray: str | None
) -> None:
    """Write the model in `start` into `output`, with these data sets' phrases and a report."""
    examples = [example for dataset in datasets for example in dataset.examples]
    if recipe.action_classes:
        examples = list(map(_with_classes, examples))
    phrases = _phrases(examples)
    captions, strangers = _from_words(load_engine(start), phrases)
    tracks = cached_tracks(start, examples, phrases, ray)
    truth = truth_of([each.example for each in tracks], phrases)
    ordered = ordered_phrases(tracks, truth, phrases)
    bags = list(make_bags(tracks, truth, phrases, ordered, context=recipe.design.context))
    teachable = _teachable(bags, phrases)

    groups = _groups([each.example for each in tracks])
    folds = _folds(groups, truth) if recipe.validation else np.full(len(tracks), -1)
    logits = np.where(folds >= 0, -np.inf, np.nan)[:, None].repeat(len(phrases), axis=1)
    for fold in track([*np.unique(folds[folds >= 0]), _FOLDS], "Fitting"):
        weights = fit([bag for bag in bags if folds[bag.example] != fold] + strangers, captions)
        if held := [bag for bag in bags if folds[bag.example] == fold and not bag.is_copy]:
            logits[[bag.example for bag in held]] = event_logits(held, weights)
    shifts = np.array(list(map(_best_shift, logits.T, truth.T)), np.float32)
    weights = weights._replace(bias=weights.bias - torch.tensor(shifts))
    if not recipe.design.context:
        _blind_to_the_past(weights)

    outcomes = {
        n: Outcome(phrases[n], bool(ordered[n]), truth[:, n], logits[:, n] - shifts[n], groups)
        for n in teachable
    }
    for outcome in outcomes.values():
        console.print(str(outcome))
    own_bags = {bag.example: bag for bag in bags if not bag.is_copy}

    def best_look(number: int, column: int) -> tuple[Example, Entry] | None:
        if (bag := own_bags.get(number)) is None:
            return None
        best = Batch.of([bag]).parts(weights).sum(-1)[:, column].argmax()
        return tracks[number].example, bag.latest[best]

    write_report(output / "report.html", outcomes, best_look)
    _write_model(start, output, {phrases[n]: weights.rows()[n].numpy() for n in teachable}, recipe)


def _with_classes(example: Example) -> Example:
    done = (f"{label.verb} {label.object}".strip() for label in (*example.labels, *example.actions))
    return replace(example, labels=(), actions=tuple(Query.action("person", each) for each in done))


def _phrases(examples: Sequence[Example]) -> list[Query]:
    """One for each meaning, as it will be asked."""
    labels = sorted({label for each in examples for label in (*each.labels, *each.actions)})
    asked = (label if label.is_class else parse_vocabulary(label.text)[0] for label in labels)
    return list({deed(phrase): phrase for phrase in asked}.values())


def _teachable(bags: Sequence[Bag], phrases: Sequence[Query]) -> list[int]:
    """The numbers of the phrases that someone was seen to do. The others are named."""
    seen = [any(b.truth[n] == TRUE and not b.is_copy for b in bags) for n in range(len(phrases))]
    unseen = ", ".join(q.text for q, is_seen in zip(phrases, seen, strict=True) if not is_seen)
    if not any(seen):
        raise InputError(
            f"Nobody was found in the readable examples of {unseen}, so nothing can be taught. "
            "Use clips in which the person is in view."
        )
    if unseen:
        console.print(f"Not taught, since nobody was found in their readable examples: {unseen}.")
    return np.flatnonzero(seen).tolist()


def _from_words(engine: Engine, phrases: Sequence[Query]) -> tuple[Floats, list[Bag]]:
    """What the phrases' captions give: the directions to start from, and counterexamples."""
    assert engine.verifier is not None
    assert engine.captions is not None
    captions = engine.captions([phrase.description for phrase in phrases])
    rivals, domains = engine.verifier.rivals.doing, engine.verifier.tensors["domains"]
    return captions - rivals.mean(axis=0), list(_strangers(captions, rivals, domains))


def _strangers(captions: Floats, rivals: Floats, domains: Floats) -> Iterator[Bag]:
    """Made-up looks at people who do what the verifier's rivals do, on cameras and in photographs.

    A user's clips show few of the things that will come into view, and these stand for the rest.
    """
    count, box = len(captions), np.array([0, 0, 1, 2], np.float32)
    logits, objects = np.full(count, _STRANGER, np.float32), np.zeros((count, 3), np.float32)
    for number, rival in enumerate(rivals):
        look = domains[number % len(domains)] + (rival - rivals.mean(axis=0)) / 2
        truth = np.where(captions @ rival > _NEAR_RIVAL, UNKNOWN, FALSE).astype(np.int8)
        yield Bag(-1, [[[Entry(0, look, box, logits, objects)]]], truth, is_copy=True)


def _groups(examples: Sequence[Example]) -> list[str]:
    """Each example's, which is the same for all of a file."""
    first: dict[Path, str] = {}
    return [first.setdefault(each.path, each.group or str(each.path)) for each in examples]


def _folds(groups: Sequence[str], truth: Truth) -> NDArray[np.intp]:
    """Each example's. A group stays together, and those of one label are dealt out in turn."""
    labels = dict(zip(groups, (truth == TRUE).tolist(), strict=True))
    order = sorted(labels, key=lambda group: (labels[group], crc32(Path(group).name.encode())))
    places = {group: place % _FOLDS for place, group in enumerate(order)}
    return np.array([places[group] if len(order) > 1 else -1 for group in groups])


def _best_shift(logits: Floats, truth: Truth) -> float:
    """The logit that gives held-out examples the best F1."""
    called = logits > _SHIFTS[:, None]
    found, false = ((called & (truth == kind)).sum(axis=1) for kind in (TRUE, FALSE))
    quality = 2 * found / (found + false + (truth == TRUE).sum() + 2)
    return _SHIFTS[np.argmax(quality - _SHIFT_COST * abs(_SHIFTS))]


def _blind_to_the_past(weights: PhraseWeights) -> None:
    weights.ages[:] = -1000 * torch.tensor(AGES)
    weights.cues[..., SPEED_CUES] = 0


def _write_model(start: Path, output: Path, taught: Mapping[Query, Floats], recipe: Recipe) -> None:
    rows = {deed(phrase): row for phrase, row in taught.items()}
    TaughtPhrases({**TaughtPhrases.load(start).rows, **rows}).save(output)
    for name in (HEAD_FILE, FROZEN_FILE):
        shutil.copyfile(start / name, output / name)
    config = ModelConfig.of(start)
    known = () if recipe.from_scratch else parse_vocabulary(config.vocabulary)
    asked = [*taught, *(query for query in known if deed(query) not in rows)]
    vocabulary = recipe.vocabulary or tuple(q.text for q in asked if not q.is_class)[:MAX_QUERIES]
    config.model_copy(update={"vocabulary": vocabulary}).write(output / CONFIG_FILE)
