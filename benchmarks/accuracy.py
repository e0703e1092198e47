"""Trains and evaluates through the command line, and prints the table of docs/accuracy.md.

    python benchmarks/accuracy.py DATA MODELS [ROW...]

Models that are already in the folder MODELS are not trained again. Run `recipes.py` first, for
the two that it makes.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import torch

from stream_hoi import Query
from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL
from stream_hoi.model.store import FrozenWeights
from stream_hoi.training.data import read_dataset
from stream_hoi.training.features.cache import FeatureCache
from stream_hoi.training.tasks.lexicon import Lexicon

EXPERIMENTS = Path(__file__).parents[1] / "training/experiments"
VCOCO = "vcoco/instances_vcoco_test.json"
UNSEEN = (
    "bubbles",
    "fishing rod",
    "microscope",
    "telescope",
    "violin",
    "cart",
    "cigarette",
    "dishes",
)
NEW = ("brush:hair", "climb:stairs", "hang from:bar", "juggle:ball", "jump on:trampoline")
CLIP_FPS = ("--fps", "4")

Rows = Iterator[tuple[str, float]]


class Bench:
    def __init__(self, data: Path, models: Path) -> None:
        self.data, self.models = data.resolve(), models

    def default(self) -> Rows:
        yield "Default model, V-COCO mAP", self._value(VCOCO, DEFAULT_MODEL)
        yield "The same in float32", self._value(VCOCO, DEFAULT_MODEL, "--runtime", "pytorch")

    def no_boxes(self) -> Rows:
        model = self._experiment("no-interaction-boxes")
        yield "Trained with no interaction boxes, V-COCO mAP", self._value(VCOCO, model)

    def stanford(self) -> Rows:
        model = self._train("stanford40", self.data / "stanford40/train.csv", "--from-scratch")
        yield "From scratch on Stanford40, top-1", self._value("stanford40/test.csv", model)

    def clips(self) -> Rows:
        labels = self.data / "clips/train.csv"
        model = self._train("clips", labels, "--from-scratch")
        yield "From scratch on the clips, top-1", self._value("clips/test.csv", model, *CLIP_FPS)
        model = self._train("no-window", labels, "--recipe", EXPERIMENTS / "no-window.toml")
        yield "The same without the window", self._value("clips/test.csv", model, *CLIP_FPS)

    def paper(self) -> Rows:
        for name, folder in {"`paper`": "labels-6-context", "Default": "labels-default"}.items():
            figure = self._evaluate(VCOCO, self.models / folder)["relation mAP, default"]["value"]
            yield f"{name} recipe on labels alone, default-setting relation mAP", figure

    def unseen(self) -> Rows:
        model = self._experiment("held-out")
        by_class = self._evaluate("stanford40/test.csv", model)["top-1"]["by_class"]
        ours = (
            value for name, value in by_class.items() if Query.parse_label(name).object in UNSEEN
        )
        yield "Eight unseen phrases among 35, top-1", fmean(ours)
        yield "The same by object scores alone", objects_alone(self.data / "stanford40/test.csv")

    def new_classes(self) -> Rows:
        parent = self._experiment("held-out")
        with tempfile.TemporaryDirectory() as folder:
            few, test = (
                self._subset(*how, Path(folder)) for how in (("train", 10), ("test", None))
            )
            began, model = time.monotonic(), Path(folder, "model")
            options = "--data", few, "--output", model, "--from", parent
            run("stream_hoi.training", *options, STREAM_HOI_CACHE=f"{folder}/cold")
            yield "Five new classes of ten clips, cold cache, seconds", time.monotonic() - began
            yield "Their top-1", self._value(test, model, *CLIP_FPS)
            yield "V-COCO mAP before", self._value(VCOCO, parent)
            yield "V-COCO mAP after", self._value(VCOCO, model)

    def _subset(self, split: str, each: int | None, folder: Path) -> Path:
        """The new classes' clips, taking from each source video in turn."""
        with (self.data / f"clips/{split}.csv").open() as file:
            rows = list(csv.DictReader(file))
        with (subset := folder / f"{split}.csv").open("w") as file:
            writer = csv.DictWriter(file, rows[0].keys())
            writer.writeheader()
            for label in NEW:
                own = [row for row in rows if f"{row['verb']}:{row['object']}" == label]
                sources = [row["source_video"] for row in own]
                turns = sorted(range(len(own)), key=lambda n: sources[:n].count(sources[n]))
                writer.writerows(
                    own[n] | {"file": self.data / "clips" / own[n]["file"]} for n in turns[:each]
                )
        return subset

    def _experiment(self, name: str) -> Path:
        return self._train(name, self.data, "--recipe", EXPERIMENTS / f"{name}.toml")

    def _train(self, name: str, data: Path, *options: object) -> Path:
        if not ((model := self.models / name) / CONFIG_FILE).exists():
            run("stream_hoi.training", "--data", data, "--output", model, *options)
        return model

    def _evaluate(self, test: str | Path, model: Path, *options: str) -> dict:
        with tempfile.NamedTemporaryFile() as figures:
            how = "--engine", model, "--runtime", "openvino", "--output", figures.name, *options
            run("stream_hoi", "evaluate", self.data / test, *how)
            return json.load(figures)

    def _value(self, test: str | Path, model: Path, *options: str) -> float:
        """The first measure: V-COCO mAP or top-1."""
        return next(iter(self._evaluate(test, model, *options).values()))["value"]


def objects_alone(labels: Path) -> float:
    """Top-1 on the unseen classes of the query whose object the backbone scores highest."""
    dataset = read_dataset(labels)
    frozen = FrozenWeights.load(DEFAULT_MODEL)
    nouns = Lexicon(frozen.backbone(), dataset.queries, torch.device("cpu")).phrases.nouns
    examples = [e for e in dataset.examples if e.labels and e.labels[0].object in UNSEEN]
    right = []
    for clip in FeatureCache(frozen).clips(examples, dataset.name):
        regions = clip.regions()
        scores = regions.embeddings[0].float() @ nouns.T + regions.offsets[0, :, None]
        right.append(dataset.queries[int(scores.amax(0).argmax())] in clip.example.labels)
    return 100 * fmean(right)


def run(module: str, *arguments: object, **variables: str) -> None:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    subprocess.run(command, stdout=sys.stderr, env=os.environ | variables, check=True)


if __name__ == "__main__":
    bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]))
    everything = ["default", "no_boxes", "stanford", "clips", "paper", "unseen", "new_classes"]
    for row in sys.argv[3:] or everything:
        for title, value in getattr(bench, row)():
            print(f"| {title} | {value:.1f} |", flush=True)
