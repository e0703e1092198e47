"""Times each way that users call the product, on a small and a large input.

python benchmarks/paths.py SMALL_VIDEO LARGE_VIDEO
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
import cv2

from harness import command, drained, serving
from stream_hoi import Coded, Detector
from stream_hoi.video.source import open_source

FRAMES = 40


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
        drained(detector.detect(pictures[:8]))
        seconds["Python API, a file's frame"] = drained(islice(detector.detect(video), FRAMES))[1]
        seconds["Python API, an array"] = drained(detector.detect(pictures))[1]
    with serving() as server:
        drained(server.client.detect(pictures[:8]))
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


if __name__ == "__main__":
    videos = list(map(Path, sys.argv[1:]))
    with tempfile.TemporaryDirectory() as folder:
        columns = [milliseconds(video, Path(folder)) for video in videos]
    print(
        "| Milliseconds for |",
        " | ".join(v.name for v in videos),
        "|\n|---|" + "--:|" * len(videos),
    )
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:,.0f}" for column in columns), "|")
