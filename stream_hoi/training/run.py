"""One training run, from a user's files to a model folder."""

import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from stream_hoi.engine.runtimes.pytorch import best_device
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.model.config import CONFIG_FILE, model_fingerprint
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.progress import console
from stream_hoi.training import distributed
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.corpus import Corpus, read_configured
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.evaluation.scorer import D
from stream_hoi.training.features.cache import FeatureCache
from stream_hoi.training.features.calibration import calibrated
from stream_hoi.training.features.unfrozen import UnfrozenBackbone
from stream_hoi.training.recipe import DatasetConfig, Recipe
from stream_hoi.training.tasks.actions.task import ActionTask
from stream_hoi.training.tasks.base import H, Task
from stream_hoi.training.tasks.interactions.task import InteractionTask
from stream_hoi.training.tasks.validation import choose_threshold
from stream_hoi.training.tasks.verifier.task import train_verifier


def train(
    data: Path,
    output: Path,
    recipe: Recipe,
    parent: Path,
    *,
    overwrite: bool,
    ray: str | None = None,
) -> None:
    """Write a model and its report into `output`. Run again after a kill, it resumes.

    With the address of a Ray cluster, features are computed there.
    """
    _check_output(output, overwrite)
    with distributed.process_group(), tempfile.TemporaryDirectory() as elsewhere:
        if ray and distributed.world_size() > 1:
            raise InputError("Leave out --ray: torchrun's processes share the work on features.")
        # All end with the same model, which a following recipe needs. Rank 0's is the one kept.
        _run_recipe(recipe, data, Path(elsewhere) if distributed.rank() else output, parent, ray)


def task_of(recipe: Recipe) -> type[Task[Any, Any]]:
    return ActionTask if recipe.actions else InteractionTask


def _run_recipe(recipe: Recipe, data: Path, output: Path, start: Path, ray: str | None) -> None:
    following = Recipe.read(recipe.then) if recipe.then else None
    if recipe.verifier:
        model = train_verifier(Model.load(start), data, recipe, recipe.verifier)
        with staged(output / CONFIG_FILE) as partial:
            model.save(partial.parent)
    else:
        _train_head(recipe, data, output, start, ray)
    if following:
        _run_recipe(following, data, output, output, ray)
    else:
        options = task_of(recipe).DETECT_OPTIONS
        console.print(f"Try it: stream-hoi detect VIDEO --engine {output}{options}")


def _train_head(recipe: Recipe, data: Path, output: Path, start: Path, ray: str | None) -> None:
    task_type, root, sources = task_of(recipe), data, recipe.sources
    if not sources:
        root, sources = Path(), (DatasetConfig(path=data),)
    datasets, layouts = (
        [read_configured(task_type.read, root, config, recipe.exclude) for config in configs]
        for configs in (sources, recipe.layouts)
    )
    _announce(datasets, notes=not recipe.sources)

    parent = Model.load(start) if task_type.NEEDS_PARENT or not recipe.from_scratch else None
    frozen = parent.frozen if parent else FrozenWeights.load(start)
    if recipe.calibration and not parent:
        frozen = calibrated(frozen, root / recipe.calibration.path)
    unfrozen = UnfrozenBackbone(frozen, recipe.unfreeze, best_device()) if recipe.unfreeze else None
    with closing(FeatureCache(frozen, ray)) as cache:
        parts = map(cache.dataset, datasets, (source.repeat for source in sources))
        corpus = Corpus(tuple(parts), tuple(layouts))
    if (first := distributed.broadcast(count := len(corpus.clips))) != count:
        raise InputError(f"This machine can read {count} examples, and the first one {first}.")
    checkpoints = _checkpoint_folder(recipe, corpus, start if parent else None)

    task = task_type(frozen, parent, unfrozen.live(corpus) if unfrozen else corpus, recipe)
    with staged(output / CONFIG_FILE) as partial:
        model = _run_task(task, checkpoints, unfrozen.layers if unfrozen else None, partial.parent)
        if unfrozen:
            model = replace(model, frozen=unfrozen.freeze())
        model.save(partial.parent)
    if distributed.rank() == 0:
        shutil.rmtree(checkpoints)


def _run_task(
    task: Task[H, D], checkpoints: Path, backbone: nn.Module | None, folder: Path
) -> Model:
    """Train, set the threshold on held-out clips, and train again with those too."""
    training, held_out = task.corpus.split(task.recipe.validation, task.recipe.seed)
    head = task.train_head(training, checkpoints / "training.pt", backbone)
    results = task.validate(head, held_out)
    for result in results:
        console.print(f"Validation, {result.headline()}")
    if not results:
        console.print("No files could be held out, so the threshold is not calibrated.")
    if task.recipe.refit and held_out.parts:
        console.print("Training once more, as long again, with the held-out files too.")
        head = task.train_head(task.corpus, checkpoints / "refitting.pt", backbone)
    threshold = choose_threshold(results, task.usual_threshold)
    task.write_report(folder, results, threshold)
    return task.model(head, threshold)


def _checkpoint_folder(recipe: Recipe, corpus: Corpus, parent: Path | None) -> Path:
    """The same only for a run that would end alike. The clips' paths name their features."""
    key = fingerprint(
        recipe.model_dump_json(),
        repr(corpus),
        model_fingerprint(parent) if parent else "",
        str(distributed.world_size()),
        code_fingerprint("training", "model"),
    )
    return cache_folder() / "runs" / key


def _check_output(output: Path, overwrite: bool) -> None:
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Name a folder for the model.")
    if (output / CONFIG_FILE).exists() and not overwrite:
        raise InputError(
            f"{output} already holds a model. Name another folder, or add --overwrite."
        )


def _announce(datasets: list[Dataset], *, notes: bool) -> None:
    for dataset in datasets:
        counts = f"{len(dataset.examples)} examples, {len(dataset.queries)} classes"
        console.print(f"{dataset.name}: {counts}")
        for note in dataset.notes if notes else ():
            console.print(f"  {note}")
    if not any(example.labels for dataset in datasets for example in dataset.examples):
        raise InputError("No example shows an interaction. Each label needs a verb and an object.")
    if len({example.labels for dataset in datasets for example in dataset.examples}) == 1:
        raise InputError(
            "Every example has the same label, so nothing tells the model when it does not apply. "
            "Add clips of something else, or clips labelled 'none'."
        )
