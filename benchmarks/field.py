"""Measures a model on real cameras and work sites through the command line, and prints a table.

    python benchmarks/field.py DATA [--engine PATH] [--reports FOLDER] [ROW...]

Each run's figures and report are kept in the folder. They hold frames of the data sets, so keep
them out of the repository. The row `review` judges nothing: its reports are for a person to read.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from harness import COMMAND

Rows = Iterator[tuple[str, str]]

ROWS = ("drivers", "helmets", "absent", "home", "cameras", "vcoco", "dogs", "unseen", "review")
UNEVENTFUL = ("shops", "streets", "quiet")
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
CAMERAS = """file,verb,object
read_book_720p.mp4,read,book
phone_call.mp4,sit on,bed
phone_call.mp4,talk on,phone
juggle_720p.mp4,play with,ball
drink_1080p.avi,drink from,cup
room_visitors.mp4,none,
bottles.mp4,none,
courtyard.avi,none,
"""


@dataclass(frozen=True)
class Bench:
    data: Path
    engine: Path | None
    reports: Path

    def drivers(self) -> Rows:
        figures = self._evaluate("drivers", "field/drivers/test.csv")
        yield "Drivers, F1 and mAP", f"{figures['F1']['value']:.1f}, {figures['AP']['value']:.1f}"

    def helmets(self) -> Rows:
        phrases = "person wearing a helmet", "person without a helmet"
        asked = [f"--query={phrase}" for phrase in phrases]
        figures = self._evaluate("helmets", "field/helmets/test.csv", *asked)
        for phrase in phrases:
            yield f"`{phrase}`", _outcome(figures, phrase)

    def absent(self) -> Rows:
        how = "--fps=2", "--queries", self.data / "field/absent.txt"
        runs = [self._evaluate(f"absent-{name}", f"field/{name}/test", *how) for name in UNEVENTFUL]
        events = [figures["false events"]["value"] for figures in runs]
        seconds = sum(figures["seconds"]["value"] for figures in runs)
        each = ", ".join(f"{name} {n}" for name, n in zip(UNEVENTFUL, events, strict=True))
        rate = f"{3600 * sum(events) / seconds:.0f} an hour ({each}, in {seconds / 60:.1f} minutes)"
        yield "False events for absent phrases", rate + _refusals(runs[0])

    def home(self) -> Rows:
        yield "Home", _outcome(self._evaluate("home", "field/home/test.csv", "--fps=4"))

    def cameras(self) -> Rows:
        (labels := self.reports / "cameras.csv").write_text(CAMERAS)
        figures = self._evaluate("cameras", labels, "--media", self.data / "cameras", "--fps=4")
        yield "Cameras", _outcome(figures)

    def vcoco(self) -> Rows:
        figures = self._evaluate("vcoco", "vcoco/instances_vcoco_test.json")
        yield "V-COCO mAP", f"{figures['V-COCO mAP']['value']:.1f}"

    def dogs(self) -> Rows:
        figures = self._evaluate("dogs", "dogs/test.csv", "--actions")
        yield "Dogs, zero-shot top-1", f"{figures['action top-1']['value']:.1f}"

    def unseen(self) -> Rows:
        """For a model that was trained without them. One image keeps each other class a rival."""
        with (self.data / "stanford40/test.csv").open() as table:
            rows = [row for row in csv.DictReader(table) if row["object"]]
        kept = {r["file"] if r["object"] in UNSEEN else (r["verb"], r["object"]): r for r in rows}
        lines = (f"{row['file']},{row['verb']},{row['object']}" for row in kept.values())
        (labels := self.reports / "unseen.csv").write_text("\n".join(["file,verb,object", *lines]))
        top = self._evaluate("unseen", labels, "--media", self.data / "stanford40")["top-1"]
        own = [value for name, value in top["by_class"].items() if name.split(":")[1] in UNSEEN]
        yield f"{len(own)} Stanford40 phrases, top-1 among 35", f"{fmean(own):.1f}"

    def review(self) -> Rows:
        for name in (*UNEVENTFUL, "home"):
            fps = "--fps=4" if name == "home" else "--fps=2"
            figures = self._evaluate(f"review-{name}", f"field/{name}/test", fps)
            yield f"Events of the vocabulary to review, {name}", str(figures["cases"]["value"])

    def _evaluate(self, name: str, test: str | Path, *options: object) -> dict:
        figures = self.reports / f"{name}.json"
        arguments = [self.data / test, "--output", figures, *options]
        arguments += ["--report", figures.with_suffix(".html")]
        arguments += ["--engine", self.engine] if self.engine else []
        subprocess.run([*COMMAND, "evaluate", *map(str, arguments)], stdout=sys.stderr, check=True)
        return json.loads(figures.read_text())


def _outcome(figures: dict, phrase: str | None = None) -> str:
    """Of one phrase, or of all."""
    measures = [figures[name] for name in ("found", "labelled", "false")]
    if phrase and phrase not in measures[0]["by_class"]:
        return "refused"
    found, labelled, false = (m["by_class"][phrase] if phrase else m["value"] for m in measures)
    return f"{found} of {labelled} found, {false} false" + ("" if phrase else _refusals(figures))


def _refusals(figures: dict) -> str:
    return f"; refused: {', '.join(figures['refused']['reasons'])}" if "refused" in figures else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"Of {', '.join(ROWS)}.")
    parser.add_argument("--engine", type=Path)
    parser.add_argument("--reports", type=Path, help="By default, a new temporary folder.")
    given = parser.parse_intermixed_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()}. Choose from {', '.join(ROWS)}.")
    reports = (given.reports or Path(tempfile.mkdtemp(prefix="field-"))).resolve()
    reports.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.data, given.engine, reports)
    for row in given.rows or ROWS[:-2]:
        for title, value in getattr(bench, row)():
            print(f"| {title} | {value} |", flush=True)
    print(f"The reports are in {reports}.", file=sys.stderr)
