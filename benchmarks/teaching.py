"""Teaches the default model from public sets, and tests it through the command line.

    python benchmarks/teaching.py DATA MODELS [ROW...]

Each model is trained once, into MODELS. Its training time there includes its features.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av

from harness import COMMAND

Rows = Iterator[tuple[str, str]]

ROWS = ("drivers", "dark", "shelf", "clips")
RATES = (2, 4, 10)
DIRECTIONS = {"sit down": "person sitting down", "stand up": "person standing up"}


@dataclass(frozen=True)
class Bench:
    data: Path
    models: Path

    def drivers(self) -> Rows:
        model, began = self._taught("field/drivers"), time.monotonic()
        table = self.data / "field/drivers/train.csv"
        _run("train", "--data", table, "--output", model, "--overwrite")
        trained = time.monotonic()
        _run("detect", next((self.data / "field/drivers/test").iterdir()), "--engine", model)
        seconds = f"{trained - began:.1f}, {time.monotonic() - trained:.1f}"
        yield "Drivers, seconds to train on cached features, and then to the first result", seconds
        yield "Drivers, F1", f"{self._figures('field/drivers', model)['F1']['value']:.1f}"

    def dark(self) -> Rows:
        """Whether the right direction has the higher best score, forwards and reversed."""
        labels = {f: verb for f, verb in self._labels("field/dark").items() if verb in DIRECTIONS}
        with tempfile.TemporaryDirectory() as folder:
            truth = {}
            for file, verb in labels.items():
                (other,) = DIRECTIONS.keys() - {verb}
                Path(folder, file.name).symlink_to(file)
                _reverse(file, Path(folder, f"back_{file.name}"))
                truth |= {file.name: DIRECTIONS[verb], f"back_{file.name}": DIRECTIONS[other]}
            asked = [f"--query={phrase}" for phrase in DIRECTIONS.values()]
            for title, model, fps in self._variants("field/dark"):
                best: dict[str, tuple] = defaultdict(lambda: (0, ""))
                for result in _detect(folder, model, fps, "--threshold=0", *asked):
                    name = Path(result["source"]).name
                    found = [(each["score"], each["query"]) for each in result["actions"]]
                    best[name] = max([best[name], *found * (result["frame"] > 0)])
                right = sum(best[name][1] == phrase for name, phrase in truth.items())
                yield f"Dark, direction, {title}", f"{right} of {len(truth)}"

    def shelf(self) -> Rows:
        """Whether an event starts in just the clips that are labelled."""
        labels = self._labels("field/shelf")
        for title, model, fps in self._variants("field/shelf"):
            results = _detect(self.data / "field/shelf/test", model, fps, "--query=conceal:product")
            fired = {Path(each["source"]).name for each in results if each["events"]}
            right = sum((file.name in fired) == (verb != "none") for file, verb in labels.items())
            yield f"Shelf, clips right, {title}", f"{right} of {len(labels)}"

    def clips(self) -> Rows:
        """Top-1 among all classes, by each one's mean over the frames of its best score.

        The default model was trained on these clips, so this one is made from scratch.
        """
        with (self.data / "clips/test.csv").open() as table:
            labels = {Path(row["file"]).name: row for row in csv.DictReader(table)}
        for title, window in (("with the window", True), ("without it", False)):
            model = self._taught("clips", "--from-scratch", window=window)
            classes = json.loads((model / "model.json").read_text())["vocabulary"]
            sums: dict[str, dict] = defaultdict(lambda: defaultdict(float))
            how = "--threshold=0", *(f"--query={phrase}" for phrase in classes)
            for result in _detect(self.data / "clips/test", model, 3, *how):
                found = sorted((*result["interactions"], *result["actions"]), key=_score)
                for name, score in {_class_of(each): each["score"] for each in found}.items():
                    sums[Path(result["source"]).name][name] += score
            right = sum(
                max(sums[name], key=sums[name].get, default=None) == (row["verb"], row["object"])
                for name, row in labels.items()
            )
            yield f"Clips, top-1 among {len(classes)}, {title}", f"{100 * right / len(labels):.1f}"

    def _variants(self, name: str) -> Iterator[tuple[str, Path, int]]:
        yield "at 4 fps without the window", self._taught(name, window=False), 4
        for fps in RATES:
            yield f"at {fps} fps", self._taught(name), fps

    def _taught(self, name: str, *options: str, window: bool = True) -> Path:
        model = self.models / f"{Path(name).name}{'' if window else '-no-window'}"
        if not model.exists():
            (recipe := self.models / "recipe.toml").write_text(
                f"design.context = {json.dumps(window)}"
            )
            table = self.data / name / "train.csv"
            _run("train", "--data", table, "--output", model, "--recipe", recipe, *options)
        return model

    def _labels(self, name: str) -> dict[Path, str]:
        with (self.data / name / "test.csv").open() as table:
            return {self.data / name / row["file"]: row["verb"] for row in csv.DictReader(table)}

    def _figures(self, name: str, model: Path) -> dict:
        output = model.with_suffix(".json")
        _run("evaluate", self.data / name / "test.csv", "--engine", model, "--output", output)
        return json.loads(output.read_text())


def _score(found: dict) -> float:
    return found["score"]


def _class_of(found: dict) -> tuple[str, str]:
    return found.get("verb") or found["action"], found.get("object", "")


def _run(*arguments: object) -> str:
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _detect(footage: object, model: Path, fps: int, *options: str) -> list[dict]:
    lines = _run("detect", footage, "--engine", model, f"--fps={fps}", *options).splitlines()
    return list(map(json.loads, lines))


def _reverse(source: Path, target: Path) -> None:
    with av.open(source) as reader, av.open(target, "w") as writer:
        pictures = [frame.to_ndarray(format="rgb24") for frame in reader.decode(video=0)]
        stream = writer.add_stream("h264", reader.streams.video[0].average_rate, {"crf": "15"})
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in reversed(pictures):
            writer.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        writer.mux(stream.encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"Of {', '.join(ROWS)}.")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()}. Choose from {', '.join(ROWS)}.")
    given.models.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.data.resolve(), given.models)
    for row in given.rows or ROWS:
        for title, value in getattr(bench, row)():
            print(f"| {title} | {value} |", flush=True)
    print(f"The models are in {given.models}.", file=sys.stderr)
