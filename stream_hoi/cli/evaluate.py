"""`stream-hoi evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError

if TYPE_CHECKING:
    from stream_hoi.engine.engine import Engine
    from stream_hoi.pipeline.options import Options
    from stream_hoi.training.data.dataset import Dataset
    from stream_hoi.training.evaluation.scorer import Scorer


def evaluate(
    data: Annotated[
        Path,
        Argument(
            help="A CSV, a folder of folders, V-COCO, HICO-DET or V-HICO annotations, or "
            "unlabelled footage in which none of the queries happens."
        ),
    ],
    query: common.QueryOption = None,
    queries: common.QueriesOption = None,
    media: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Where the videos and images are, if not beside DATA."),
    ] = None,
    engine: common.EngineOption = None,
    runtime: common.RuntimeOption = None,
    fps: common.FpsOption = None,
    threshold: Annotated[
        float | None, Option(metavar="T", help="Measure at this threshold, not the model's.")
    ] = None,
    exact: common.ExactOption = False,
    actions: Annotated[
        bool, Option("--actions", help="Measure the action head: actions, masks or relationships.")
    ] = False,
    seen: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="VRD's training annotations, to measure zero-shot relationships."
        ),
    ] = None,
    by_class: Annotated[bool, Option("--by-class", help="Print each class's score too.")] = False,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write all the figures as JSON.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write curves, and pictures of each error.")
    ] = None,
) -> None:
    """Measure what a model finds, misses and raises falsely, and its mAP or top-1."""
    from stream_hoi.engine.loading import load_engine
    from stream_hoi.training.data.actors import read_actors
    from stream_hoi.training.evaluation.evaluator import evaluate
    from stream_hoi.training.evaluation.interactions import InteractionScorer
    from stream_hoi.training.evaluation.output import as_json, lines
    from stream_hoi.training.evaluation.report import write_report

    if threshold == 0:
        raise InputError("Everything passes a threshold of 0. Give a higher one, or leave it out.")
    options = common.stream_options(query, queries, fps, threshold, exact)
    of_actors = actions or seen is not None
    dataset = read_actors(data, media, test=True) if of_actors else _read(data, media, options)
    training = read_actors(seen, media or data.parent) if seen else None
    sources = [data, queries, seen, *(example.path for example in dataset.examples)]
    _check_targets(output, report, sources)

    loaded = load_engine(engine, runtime)
    scorer = InteractionScorer(dataset) if dataset.queries else None
    if of_actors:
        evaluation = evaluate(loaded, *_actor_task(loaded, dataset, training), options=options)
    else:
        evaluation = evaluate(loaded, dataset, scorer, options=options)
    for line in lines(evaluation, by_class):
        print(line)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(json.dumps(as_json(evaluation), indent=1) + "\n")
    if report:
        write_report(report, evaluation)


def _read(data: Path, media: Path | None, options: "Options") -> "Dataset":
    from stream_hoi.training.data import read_dataset
    from stream_hoi.training.data.dataset import Dataset, Example
    from stream_hoi.training.data.folders import unlabelled_footage

    if files := unlabelled_footage(data):
        # The user vouches that their own phrases do not happen, but not for the vocabulary.
        examples = [Example(file, (), complete=bool(options.queries)) for file in files]
        return Dataset.of(str(data), examples)
    return read_dataset(data, media)


def _actor_task(
    engine: "Engine", dataset: "Dataset", training: "Dataset | None"
) -> "tuple[Dataset, Scorer[Any] | None]":
    """The examples that count, and the scorer of their boxes if they have any."""
    from stream_hoi.pipeline.actors import require_actions
    from stream_hoi.training.evaluation.actions import ActionScorer

    if not any(thing.box for example in dataset.examples for thing in example.things or ()):
        return dataset, None
    scorer = ActionScorer(dataset, require_actions(engine.manifest.config).labels, training)
    return replace(dataset, examples=tuple(scorer.examples())), scorer


def _check_targets(output: Path | None, report: Path | None, sources: list[Path | None]) -> None:
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. Name it like report.html, not {report}.")
    taken = {source.resolve() for source in sources if source}
    for target in filter(None, (output, report)):
        if target.resolve() in taken or target.is_dir():
            raise InputError(f"{target} is a folder or in use by this command. Name another file.")
        taken.add(target.resolve())
