"""Times each way that users call the product, on a small and a large input.

    python benchmarks/paths.py SMALL_VIDEO LARGE_VIDEO CLIPS_CSV

The table of clips is one of `file,verb,object`, from which a small and a large set are taken.
"""

import csv
import sys
import tempfile
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import av
import cv2

from harness import command, drained, serving, show
from stream_hoi import Coded, Detector
from stream_hoi.video.source import open_source

FRAMES = 16


def h264_packets(video: Path) -> list[Coded]:
    with av.open(video) as file:
        to_annex_b = av.BitStreamFilterContext("h264_mp4toannexb", file.streams.video[0])
        packets = (each for packet in file.demux(video=0) for each in to_annex_b.filter(packet))
        return [Coded("h264", bytes(packet)) for packet in islice(packets, FRAMES)]


def milliseconds(video: Path, scratch: Path) -> dict[str, float]:
    pictures = [frame.rgb() for frame in islice(open_source(video), FRAMES)]
    jpegs = [Coded("mjpeg", cv2.imencode(".jpg", p[..., ::-1])[1].tobytes()) for p in pictures]
    cv2.imwrite(image := str(scratch / "frame.jpg"), pictures[0][..., ::-1])
    seconds = {"`detect` on one image, from a warm start": command("detect", image)[0]}
    plain, rendered = (
        command("detect", video, *more)[0] for more in ((), ("--render", scratch / "a.mp4"))
    )
    seconds["`--render`, added to a frame"] = (rendered - plain) / len(list(open_source(video)))

    with Detector() as detector:
        drained(detector.detect(pictures[:4]))
        seconds["Python API, a file's frame"] = drained(islice(detector.detect(video), FRAMES))[1]
        seconds["Python API, an array"] = drained(detector.detect(pictures))[1]
    with serving() as server:
        drained(server.client.detect(pictures[:4]))
        forms = {
            "container bytes": video,
            "H.264 packets": h264_packets(video),
            "JPEG": jpegs,
            "raw RGB": pictures,
        }
        for name, source in forms.items():
            seconds[f"gRPC, a frame as {name}"] = drained(
                islice(server.client.detect(source), FRAMES)
            )[1]
    return {name: 1000 * value for name, value in seconds.items()}


def teaching(table: Path, each: int, scratch: Path) -> dict[str, float]:
    """Seconds for that many clips of each of four classes, beginning with no features cached."""
    with table.open() as file:
        rows = [row for row in csv.DictReader(file) if row["object"]]
    by_class = [list(own) for _, own in groupby(rows, itemgetter("verb", "object"))]
    chosen = [row for own in sorted(by_class, key=len)[-4:] for row in islice(own, each)]
    lines = (f"{table.resolve().parent / r['file']},{r['verb']},{r['object']}" for r in chosen)
    (scratch := scratch / str(each)).mkdir()
    (labels := scratch / "labels.csv").write_text("\n".join(["file,verb,object", *lines]))

    def seconds(*arguments: object) -> float:
        return command(*arguments, STREAM_HOI_CACHE=str(scratch / "cache"))[0]

    seconds("detect", table.resolve().parent / chosen[0]["file"], "--fps=1")  # Builds the engine.
    model = scratch / "model"
    training = "train", "--data", labels, "--output", model, "--overwrite"
    return {
        "Training": seconds(*training),
        "Training again, on cached features": seconds(*training),
        "`evaluate --fps 4` on the same clips": seconds(
            "evaluate", labels, "--engine", model, "--fps=4"
        ),
    }


if __name__ == "__main__":
    *videos, table = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        show("Milliseconds", {video.name: milliseconds(video, Path(folder)) for video in videos})
        show("Seconds", {f"{4 * n} clips": teaching(table, n, Path(folder)) for n in (2, 8)})
