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
from stream_hoi.model.config import CONFIG_FILE, ModelConfig, model_fingerprint
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.progress import console
from stream_hoi.training import distributed
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.corpus import Corpus, read_configured
from stream_hoi.training.data.dataset import Dataset
from stream_hoi.training.features.cache import FeatureCache
from stream_hoi.training.features.calibration import calibrated
from stream_hoi.training.features.unfrozen import UnfrozenBackbone
from stream_hoi.training.recipe import DatasetConfig, Recipe
from stream_hoi.training.tasks.actions.task import ActionTask
from stream_hoi.training.tasks.base import Task
from stream_hoi.training.tasks.interactions.task import InteractionTask
from stream_hoi.training.tasks.teaching.task import teach
from stream_hoi.training.tasks.validation import choose_threshold
from stream_hoi.training.tasks.verifier.task import train_verifier
from stream_hoi.training.untrained import untrained_model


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
    elif recipe.is_for_a_head or not ModelConfig.of(start).verifier:
        _train_head(recipe, data, output, start, ray)
    else:
        _teach(recipe, data, output, start, ray)
    if following:
        _run_recipe(following, data, output, output, ray)
    else:
        options = task_of(recipe).DETECT_OPTIONS
        console.print(f"Try it: stream-hoi detect VIDEO --engine {output}{options}")


def _teach(recipe: Recipe, data: Path, output: Path, start: Path, ray: str | None) -> None:
    """Teach phrases to a model with a verifier. Its first stage is trained only for their boxes."""
    datasets = _read(recipe, data)
    examples = [example for dataset in datasets for example in dataset.examples]
    if any(example.things for example in examples):
        _train_head(recipe, data, output, start, ray)
        return
    with staged(output / CONFIG_FILE) as partial, tempfile.TemporaryDirectory() as folder:
        if recipe.from_scratch:
            untrained_model(ModelConfig.of(start), examples).save(start := Path(folder))
        if recipe.unfreeze or any(example.triplets for example in examples):
            tuning = recipe.model_copy(update={"from_scratch": False})
            _train_head(tuning, data, Path(folder), start, ray)
            start = Path(folder)
        teach(start, datasets, recipe, partial.parent, ray)


def write_untrained(output: Path, like: Path, *, overwrite: bool) -> None:
    """Write a model that is made of the pretrained backbones alone."""
    _check_output(output, overwrite)
    with staged(output / CONFIG_FILE) as partial:
        untrained_model(ModelConfig.of(like), ()).save(partial.parent)
    console.print(f"Try it: stream-hoi detect VIDEO --engine {output}")


def _sources(recipe: Recipe, data: Path) -> tuple[Path, tuple[DatasetConfig, ...]]:
    """The data sets, and the folder that their paths are relative to."""
    return (data, recipe.sources) if recipe.sources else (Path(), (DatasetConfig(path=data),))


def _read(recipe: Recipe, data: Path) -> list[Dataset]:
    root, sources = _sources(recipe, data)
    datasets = [read_configured(task_of(recipe).read, root, s, recipe.exclude) for s in sources]
    _announce(datasets, notes=not recipe.sources)
    return datasets


def _train_head(recipe: Recipe, data: Path, output: Path, start: Path, ray: str | None) -> None:
    task_type, (root, sources), datasets = (
        task_of(recipe),
        _sources(recipe, data),
        _read(recipe, data),
    )
    if not any(example.labels for dataset in datasets for example in dataset.examples):
        raise InputError(
            "A model without a verifier learns only interactions. Give each label a verb and an "
            "object, or start from the default model."
        )
    layouts = [read_configured(task_type.read, root, c, recipe.exclude) for c in recipe.layouts]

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


def _run_task[H: nn.Module, D](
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
        actions = {action for example in dataset.examples for action in example.actions}
        counts = f"{len(dataset.examples)} examples, {len(dataset.queries) + len(actions)} classes"
        console.print(f"{dataset.name}: {counts}")
        for note in dataset.notes if notes else ():
            console.print(f"  {note}")
    said = {(each.labels, each.actions) for dataset in datasets for each in dataset.examples}
    if said == {((), ())}:
        raise InputError("No example shows anything to learn. Each label needs a verb.")
    if len(said) == 1:
        raise InputError(
            "Every example has the same label, so nothing tells the model when it does not apply. "
            "Add clips of something else, or clips labelled 'none'."
        )
