"""One training run, from a user's files to a model folder."""

import shutil
from pathlib import Path

from stream_hoi.card import CARD_FILE, FROZEN_FILE, Card, model_fingerprint
from stream_hoi.engine.pytorch import best_device
from stream_hoi.errors import InputError
from stream_hoi.files import cache_folder, fingerprint, staged
from stream_hoi.model import pretrained
from stream_hoi.model.store import Frozen, Model
from stream_hoi.progress import console
from stream_hoi.queries import MAX_QUERIES, Query, parse_queries
from stream_hoi.training.corpus import Corpus, cache_part, read_source
from stream_hoi.training.examples import Dataset
from stream_hoi.training.frozen import calibrated, feature_cache
from stream_hoi.training.lexicon import Lexicon
from stream_hoi.training.recipe import Recipe, Source
from stream_hoi.training.report import write_report
from stream_hoi.training.teaching import corpus_queries, taught_phrases, teach
from stream_hoi.training.validation import choose_threshold, validate

_FIRST_THRESHOLD = 0.3


def train(data: Path, output: Path, recipe: Recipe, parent: Path, *, overwrite: bool) -> None:
    """Write a model and its report into `output`. Run again after a kill, it resumes."""
    _check_output(output, overwrite)
    root, sources = (data, recipe.sources) if recipe.sources else (Path(), (Source(path=data),))
    datasets = [read_source(root, source, recipe) for source in sources]
    _announce(datasets, notes=not recipe.sources)
    layouts = tuple(read_source(root, source, recipe) for source in recipe.layouts)

    start = _starting_point(root, recipe, parent)
    frozen, known = (start.frozen, start.card) if isinstance(start, Model) else (start, None)
    cache = feature_cache(frozen)
    parts = (cache_part(d, source, cache) for d, source in zip(datasets, sources, strict=True))
    corpus = Corpus(tuple(parts), layouts)
    vocabulary = _vocabulary(recipe, corpus, known)
    checkpoint = pretrained.checkpoint_folder()
    text = pretrained.load_text_tower(checkpoint), pretrained.load_tokenizer(checkpoint)
    lexicon = Lexicon(corpus_queries(corpus), *text, best_device())

    origin = model_fingerprint(parent) if known else ""
    work = cache_folder() / "runs" / fingerprint(recipe.model_dump_json(), origin, repr(corpus))
    training, held_out = corpus.split(recipe.validation, recipe.seed)
    head, sizes = teach(start, training, lexicon, recipe, work / "training.pt")
    results = validate(head, held_out, lexicon)
    threshold = choose_threshold(results, known.threshold if known else _FIRST_THRESHOLD)
    if recipe.refit and held_out.parts:
        head, sizes = teach(start, corpus, lexicon, recipe, work / "refitting.pt")

    card = Card(design=head.design, sizes=sizes, vocabulary=vocabulary, threshold=threshold)
    with staged(output / CARD_FILE) as partial:
        Model(card, frozen, head).save(partial.parent)
        write_report(partial.parent / "report.html", corpus, results, threshold)
    shutil.rmtree(work)
    for result in results:
        console.print(f"Validation, {result.headline()}")
    if not results:
        console.print("No files could be held out, so the threshold is not calibrated.")
    console.print(f"Threshold {threshold:g}. See {output / 'report.html'}, or try it:")
    console.print(f"  stream-hoi detect VIDEO --engine {output}")


def _check_output(output: Path, overwrite: bool) -> None:
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Name a folder for the model.")
    if (output / CARD_FILE).exists() and not overwrite:
        raise InputError(
            f"{output} already holds a model. Name another folder, or add --overwrite."
        )


def _announce(datasets: list[Dataset], *, notes: bool) -> None:
    for dataset in datasets:
        counts = f"{len(dataset.examples)} examples, {len(dataset.queries)} interactions"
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


def _starting_point(root: Path, recipe: Recipe, parent: Path) -> Model | Frozen:
    if not recipe.from_scratch:
        return Model.load(parent)
    if recipe.calibration:
        return calibrated(root / recipe.calibration.path)
    return Frozen.read(parent / FROZEN_FILE)


def _vocabulary(recipe: Recipe, corpus: Corpus, known: Card | None) -> tuple[str, ...]:
    """The recipe's, or else what was taught followed by what was known."""
    queries: list[str | Query] = [*recipe.vocabulary]
    queries = queries or [*taught_phrases(corpus), *(known.vocabulary if known else ())]
    return tuple(map(str, parse_queries(queries[:MAX_QUERIES])))
