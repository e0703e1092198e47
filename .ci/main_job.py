"""The README's main job with the installed package, on real footage where that is at hand."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("STREAM_HOI_DATA") or ROOT.parent / "shared" / "data")

if find_spec("torch"):
    sys.exit("A plain install must not bring torch.")

source, query = DATA / "field/streets/train/streets_031.mp4", "person carrying a package"
kind = "events"
if not source.exists():
    source, query, kind = ROOT / "docs/photographer.jpg", "person holding a camera", "interactions"

with tempfile.TemporaryDirectory() as folder:
    command = [Path(sys.executable).with_name("stream-hoi"), "detect", source, "--query", query]
    # The score is near the default threshold, and INT8 rounds differently on each processor.
    options = ["--render", rendered := Path(folder, "out.mp4"), "--threshold", "0.25"]
    lines = subprocess.run(command + options, stdout=subprocess.PIPE, check=True).stdout
    found = [each for line in lines.splitlines() for each in json.loads(line)[kind]]
    if not found or not rendered.stat().st_size:
        sys.exit(f"{query!r} was not found in {source}.")
print(f"Python {sys.version.split()[0]}: {len(found)} {kind} of {query!r} in {source.name}")
