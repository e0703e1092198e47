"""One training run, from a user's files to a model folder."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from torch import nn

from stream_hoi.engine.pytorch import best_device
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.model.config import (
    CONFIG_FILE,
    ActionConfig,
    ActionDesign,
    ModelConfig,
    model_fingerprint,
)
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.progress import console
from stream_hoi.queries import MAX_QUERIES, Query, parse_queries
from stream_hoi.training import team
from stream_hoi.training.actions.teaching import (
    corpus_labels,
    name_queries,
    teach_actions,
    validate_actions,
)
from stream_hoi.training.code import code_fingerprint
from stream_hoi.training.corpus import Corpus, cache_part, read_source
from stream_hoi.training.examples import Dataset
from stream_hoi.training.frozen import calibrated, feature_cache
from stream_hoi.training.lexicon import Lexicon
from stream_hoi.training.recipe import Recipe, Source
from stream_hoi.training.report import write_report
from stream_hoi.training.teaching import corpus_queries, taught_phrases, teach
from stream_hoi.training.unfrozen import Unfrozen
from stream_hoi.training.validation import Scored, choose_threshold, validate

H = TypeVar("H")
S = TypeVar("S", bound=Scored)

REPORT_FILE = "report.html"
_FIRST_THRESHOLD = 0.3


@dataclass(frozen=True)
class _Run:
    """What the two kinds of head are trained from."""

    start: Model | FrozenWeights
    corpus: Corpus
    recipe: Recipe
    work: Path
    backbone: nn.Module | None

    @property
    def frozen(self) -> FrozenWeights:
        return self.start.frozen if isinstance(self.start, Model) else self.start

    def validated(
        self,
        learn: Callable[[Corpus, Path], H],
        check: Callable[[H, Corpus], list[S]],
        usual: float,
    ) -> tuple[H, list[S], float]:
        """A trained head, how it did on held-out data, and the threshold that this gives."""
        training, held_out = self.corpus.split(self.recipe.validation, self.recipe.seed)
        results = check(head := learn(training, self.work / "training.pt"), held_out)
        for result in results:
            console.print(f"Validation, {result.headline()}")
        if not results:
            console.print("No files could be held out, so the threshold is not calibrated.")
        if self.recipe.refit and held_out.parts:
            console.print("Training once more, as long again, with the held-out files too.")
            head = learn(self.corpus, self.work / "refitting.pt")
        return head, results, choose_threshold(results, usual)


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
    with team.joined(), tempfile.TemporaryDirectory() as elsewhere:
        if ray and team.size() > 1:
            raise InputError("Leave out --ray: torchrun's processes share the work on features.")
        # All end with the same model, which a following recipe needs. The leader's is the one kept.
        _follow(recipe, data, Path(elsewhere) if team.rank() else output, parent, ray)


def _follow(recipe: Recipe, data: Path, output: Path, parent: Path, ray: str | None) -> None:
    following = Recipe.read(recipe.then) if recipe.then else None
    root, sources = (data, recipe.sources) if recipe.sources else (Path(), (Source(path=data),))
    datasets = [read_source(root, source, recipe) for source in sources]
    _announce(datasets, notes=not recipe.sources)
    layouts = tuple(read_source(root, source, recipe) for source in recipe.layouts)

    start = _starting_point(root, recipe, parent)
    frozen = start.frozen if isinstance(start, Model) else start
    with closing(feature_cache(frozen, ray)) as cache:
        parts = (cache_part(d, source, cache) for d, source in zip(datasets, sources, strict=True))
        corpus = Corpus(tuple(parts), layouts)
    count = sum(len(part.clips) for part in corpus.parts)
    if (usual := team.from_leader(count)) != count:
        raise InputError(f"This machine can read {count} examples, and the first one {usual}.")
    origin = model_fingerprint(parent) if isinstance(start, Model) else ""
    code = code_fingerprint("training", "model")
    key = fingerprint(recipe.model_dump_json(), origin, repr(corpus), str(team.size()), code)
    work = cache_folder() / "runs" / key
    tuning = Unfrozen(frozen, recipe.unfreeze, best_device()) if recipe.unfreeze else None
    run = _Run(
        start,
        tuning.live(corpus) if tuning else corpus,
        recipe,
        work,
        tuning.layers if tuning else None,
    )

    with staged(output / CONFIG_FILE) as partial:
        model = (
            _actions(run, recipe.actions) if recipe.actions else _interactions(run, partial.parent)
        )
        replace(model, frozen=tuning.frozen_again() if tuning else frozen).save(partial.parent)
    if not team.rank():
        shutil.rmtree(work)
    if following:
        _follow(following, data, output, output, ray)
    else:
        asking = " --action ACTOR:ACTION" if recipe.actions else ""
        console.print(f"Try it: stream-hoi detect VIDEO --engine {output}{asking}")


def _interactions(run: _Run, folder: Path) -> Model:
    known = run.start if isinstance(run.start, Model) else None
    vocabulary = _vocabulary(run.recipe, run.corpus, known.config if known else None)
    lexicon = Lexicon(run.frozen.backbone(), corpus_queries(run.corpus), best_device())
    head, results, threshold = run.validated(
        lambda corpus, file: teach(run.start, corpus, lexicon, run.recipe, file, run.backbone),
        lambda head, corpus: validate(head, corpus, lexicon),
        known.config.threshold if known else _FIRST_THRESHOLD,
    )
    write_report(folder / REPORT_FILE, run.corpus, results, threshold)
    console.print(f"Threshold {threshold:g}. The model's {REPORT_FILE} shows how each class did.")
    card = ModelConfig(
        backbone=run.frozen.spec,
        design=head.design,
        sizes=head.sizes,
        vocabulary=vocabulary,
        threshold=threshold,
        actions=known.config.actions if known else None,
    )
    return Model(card, run.frozen, head, known.actions if known else None)


def _actions(run: _Run, design: ActionDesign) -> Model:
    assert isinstance(run.start, Model)
    card = ActionConfig(design=design, labels=corpus_labels(run.corpus))
    lexicon = Lexicon(run.frozen.backbone(), name_queries(card.labels), best_device())
    head, _, threshold = run.validated(
        lambda corpus, file: teach_actions(
            run.frozen, card, corpus, lexicon, run.recipe, file, run.backbone
        ),
        validate_actions,
        card.threshold,
    )
    card = card.model_copy(update={"threshold": threshold})
    return replace(
        run.start, config=run.start.config.model_copy(update={"actions": card}), actions=head
    )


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


def _starting_point(root: Path, recipe: Recipe, parent: Path) -> Model | FrozenWeights:
    if recipe.actions or not recipe.from_scratch:
        return Model.load(parent)
    frozen = FrozenWeights.load(parent)
    return calibrated(frozen, root / recipe.calibration.path) if recipe.calibration else frozen


def _vocabulary(recipe: Recipe, corpus: Corpus, known: ModelConfig | None) -> tuple[str, ...]:
    """The recipe's, or else what was taught followed by what was known."""
    queries: list[str | Query] = [*recipe.vocabulary]
    queries = queries or [*taught_phrases(corpus), *(known.vocabulary if known else ())]
    return tuple(map(str, parse_queries(queries[:MAX_QUERIES])))
