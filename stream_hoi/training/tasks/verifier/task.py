"""Adds a verifier to a model, from labelled pictures and from cameras where little happens."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import torch

from stream_hoi.engine.assembly import caption_encoder
from stream_hoi.engine.graphs import Detections, unstack
from stream_hoi.errors import InputError
from stream_hoi.model.config import VerifierConfig
from stream_hoi.model.heads.served import ServedHead
from stream_hoi.model.networks import CaptionNetwork
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.store import Model
from stream_hoi.model.verifier import Floats, Verifier, detector_evidence, rival_captions
from stream_hoi.pipeline.candidates import best_objects, in_pixels
from stream_hoi.progress import console, step, track
from stream_hoi.queries import Query
from stream_hoi.training.corpus import read_configured
from stream_hoi.training.data import read_dataset
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.recipe import DatasetConfig, Recipe, VerifierRecipe
from stream_hoi.training.tasks.lexicon import Lexicon
from stream_hoi.training.tasks.verifier.fitting import TrainingSet, cross_validate, fit
from stream_hoi.training.tasks.verifier.labels import Labeller, Labels
from stream_hoi.training.tasks.verifier.samples import Sample, Sampler, View, first_stage
from stream_hoi.video.folder import media_files

_BAG = 4  # People. A smaller bag repeats its own.
_FRAMES_AT_ONCE = 8
_AXES = 64
_MOST_RAISED = 2.0  # Logits that an adapter may add to its phrase for just anyone on a camera.

Source = tuple[Dataset | None, Sample]
"""A sample with its data set, which a camera's has not."""


def train_verifier(parent: Model, root: Path, recipe: Recipe, plan: VerifierRecipe) -> Model:
    """The parent with a new verifier. Its first stage loses the two parts that this replaces."""
    sources, ranges = _sample(parent, root, recipe, plan)
    on_cameras = [sample for dataset, sample in sources if dataset is None]
    in_pictures = [sample for dataset, sample in sources if dataset is not None]
    if not on_cameras or not in_pictures:
        raise InputError("A verifier needs people both in its pictures and on its cameras.")
    model = _without_biases(parent, on_cameras)

    config = VerifierConfig(encoder=plan.encoder, rivals=plan.rivals)
    datasets = list({dataset.name: dataset for dataset, _ in sources if dataset}.values())
    with step("Embedding the phrases"):
        embed = caption_encoder(CaptionNetwork(plan.encoder))
        labeller = Labeller(datasets, plan, embed)
        tensors = {f"ranges.{name}": span for name, span in ranges.items()}
        tensors["captions"] = embed(rival_captions(config.rival_queries()))
    tensors["domains"] = np.stack([_crops(each).mean(0) for each in (on_cameras, in_pictures)])
    tensors["camera_axes"] = _principal_axes(_crops(on_cameras))

    data = _training_set(model, Verifier(config.rival_queries(), tensors), labeller, sources)
    with step("Fitting the verifier"):
        validation = cross_validate(data, plan.false_rate, recipe.seed)
        everyone, everything = (np.ones(count, bool) for count in data.false.shape)
        tensors |= fit(data, everyone, everything, recipe.seed)
    console.print(f"Validation, on phrases and files held out: {validation}.")
    tensors["output.bias"] -= validation.shift
    return replace(
        model,
        config=model.config.model_copy(update={"verifier": config}),
        verifier=Verifier(config.rival_queries(), tensors),
    )


def _sample(
    model: Model, root: Path, recipe: Recipe, plan: VerifierRecipe
) -> tuple[list[Source], dict[str, Floats]]:
    """Every sample, and the INT8 ranges that its crops were embedded with."""
    parts: list[tuple[str, Dataset | None, list[View]]] = []
    for pictures in plan.pictures:
        config = DatasetConfig(path=pictures.path, media=pictures.media)
        dataset = read_configured(read_dataset, root, config, recipe.exclude)
        examples = enumerate(dataset.examples[:: pictures.step])
        views = [View(example, pictures.degrade and n % 2 == 1) for n, example in examples]
        parts.append((dataset.name, dataset, views))
    for cameras in plan.cameras:
        if not (files := media_files(root / cameras.path)):
            raise InputError(f"{root / cameras.path} holds no video.")
        views = [View(Example(file, ()), fps=cameras.fps) for file in files]
        parts.append((str(cameras.path), None, views))
    sampler = Sampler(model, plan.encoder, [view for _, _, views in parts for view in views])
    sources = [(d, sample) for name, d, views in parts for sample in sampler.samples(views, name)]
    return sources, sampler.ranges


def _without_biases(parent: Model, on_cameras: Sequence[Sample]) -> Model:
    """The model without its bias for new phrases, and without the adapters that fire on anyone.

    Those come from captions: nothing says where `wear:helmet` is false, so it is learned as true.
    """
    model = deepcopy(parent)
    model.head.design = design = parent.config.design.model_copy(update={"novelty_bias": 0.0})
    if isinstance(model.head, ServedHead):
        for table in model.head.adapter_tables():
            assert table.verbs is not None and table.nouns is not None
            keys = Phrases(table.nouns, table.verbs, torch.zeros_like(table.nouns))
            adapted, plain = (
                np.median(_first_stage_evidence(each, keys, on_cameras[::4])[..., 1], axis=0)
                for each in (model, _without_adapters(model))
            )
            table.rows.data[torch.tensor(3 * (adapted - plain) > _MOST_RAISED)] = 0
    return replace(model, config=parent.config.model_copy(update={"design": design}))


def _without_adapters(model: Model) -> Model:
    head = deepcopy(model.head)
    for table in head.adapter_tables() if isinstance(head, ServedHead) else ():
        table.rows.data.zero_()
    return replace(model, head=head)


def _training_set(
    model: Model, verifier: Verifier, labeller: Labeller, sources: Sequence[Source]
) -> TrainingSet:
    samples, has_object = [sample for _, sample in sources], labeller.claims.has_object
    asked = [query if query.object else Query.label("be", "person") for query in labeller.queries]
    phrases = Lexicon(model.frozen.backbone(), asked, torch.device("cpu")).of(asked)
    from_crops = verifier.crop_evidence(_crops(samples), verifier.contrasts(labeller.claims))
    adapted, plain = (
        np.concatenate([from_crops, _first_stage_evidence(each, phrases, samples, has_object)], -1)
        for each in (model, _without_adapters(model))
    )

    labels: list[Labels] = []
    bags, bag_phrases, first = [], [], 0
    people = _detections(model, phrases.select([0]), samples)
    for (dataset, sample), found in zip(sources, people, strict=True):
        if dataset:
            boxes = found.person_boxes[sample.rows]
            labels.append(labeller.of_picture(dataset, sample.view.example, boxes))
        else:
            labels.append(labeller.of_camera(len(sample.rows)))
        for phrase in np.flatnonzero(labels[-1].may_be_true.any(axis=0)):
            bags.append(np.resize(first + np.flatnonzero(labels[-1].may_be_true[:, phrase]), _BAG))
            bag_phrases.append(phrase)
        first += len(sample.rows)

    def by_person(values: Sequence) -> np.ndarray:
        return np.repeat(values, [len(sample.rows) for sample in samples], axis=0)

    return TrainingSet(
        adapted,
        plain,
        false=by_person([each.false for each in labels]),
        near_miss=by_person([each.near_miss for each in labels]),
        on_camera=by_person([dataset is None for dataset, _ in sources]),
        bags=np.array(bags),
        bag_phrases=np.array(bag_phrases),
        person_folds=by_person([_fold(sample.view.example.path.name) for sample in samples]),
        phrase_folds=np.array([_fold(query.object or query.verb) for query in labeller.queries]),
    )


def _first_stage_evidence(
    model: Model, phrases: Phrases, samples: Sequence[Sample], has_object: np.ndarray | None = None
) -> Floats:
    """[people, phrases, 3]."""
    evidence = []
    for sample, found in zip(samples, _detections(model, phrases, samples), strict=True):
        boxes = found.person_boxes[sample.rows]
        sides, objects = (
            (boxes[:, 2:] - boxes[:, :2]).max(1),
            best_objects(found, sample.rows, sample.size),
        )
        evidence.append(
            detector_evidence(sides, *objects, np.True_ if has_object is None else has_object)
        )
    return np.concatenate(evidence)


def _detections(model: Model, phrases: Phrases, samples: Sequence[Sample]) -> Iterator[Detections]:
    with torch.no_grad():
        queries = model.head.encode(phrases)
    for first in track(range(0, len(samples), _FRAMES_AT_ONCE), "Scoring with the first stage"):
        some = samples[first : first + _FRAMES_AT_ONCE]
        outputs = unstack(first_stage(model, [sample.regions for sample in some], queries))
        for sample, fields in zip(some, outputs, strict=True):
            yield in_pixels(Detections(**fields), sample.size)


def _crops(samples: Sequence[Sample]) -> Floats:
    return np.concatenate([sample.embeddings for sample in samples])


def _principal_axes(crops: Floats) -> Floats:
    """The directions [axes, W] in which crops vary most, each as long as its standard deviation."""
    _, lengths, axes = np.linalg.svd(crops - crops.mean(0), full_matrices=False)
    return (lengths[:, None] * axes)[:_AXES] / np.float32(np.sqrt(len(crops)))


def _fold(name: str) -> int:
    return crc32(name.encode()) // 16 % 2
