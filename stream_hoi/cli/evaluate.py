"""`stream-hoi evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError


def evaluate(
    data: Annotated[
        Path, Argument(help="V-COCO, HICO-DET or V-HICO annotations, a CSV or a folder of folders.")
    ],
    media: Annotated[Path | None, Option(help="Where the files are, if not beside it.")] = None,
    engine: common.EngineOption = None,
    runtime: common.RuntimeOption = None,
    fps: common.FpsOption = None,
    actions: Annotated[
        bool, Option("--actions", help="Measure the action head: actions, masks or relationships.")
    ] = False,
    seen: Annotated[
        Path | None, Option(help="VRD's training annotations, to measure zero-shot relationships.")
    ] = None,
    by_class: Annotated[bool, Option("--by-class", help="Print each class's score too.")] = False,
    output: Annotated[Path | None, Option(help="Write all the figures as JSON.")] = None,
) -> None:
    """Measure a model on labelled data: mAP and recalls if it has boxes, else top-1."""
    from stream_hoi.engine.loading import load_engine
    from stream_hoi.pipeline.actors import require_actions
    from stream_hoi.training.data import read_dataset
    from stream_hoi.training.data.actors import read_actors
    from stream_hoi.training.evaluation.actions import ActionScorer
    from stream_hoi.training.evaluation.evaluator import evaluate
    from stream_hoi.training.evaluation.interactions import InteractionScorer

    if output and output.resolve() == data.resolve():
        raise InputError(f"{output} holds the annotations. Name another file for the figures.")
    options = common.stream_options(None, None, fps, None, exact=True)
    if actions or seen:
        dataset = read_actors(data, media, test=True)
        training = read_actors(seen, media or data.parent) if seen else None
        loaded = load_engine(engine, runtime)
        labels = require_actions(loaded.manifest.config).labels
        measures = evaluate(loaded, ActionScorer(dataset, labels, training), options)
    else:
        dataset = read_dataset(data, media)
        measures = evaluate(load_engine(engine, runtime), InteractionScorer(dataset), options)
    for name, measure in measures.items():
        print(f"{name:<36}{measure.value:6.1f}")
        for kind, value in measure.by_class.items() if by_class else ():
            print(f"  {kind:<34}{value:6.1f}")
    if output:
        output.write_text(json.dumps({k: asdict(m) for k, m in measures.items()}, indent=1) + "\n")
