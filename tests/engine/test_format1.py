"""Engines that the first release builds, from its own code in the history, run as they did."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import media
from programs import COMMAND
from stream_hoi import Detector
from stream_hoi.engine.runtimes import openvino

pytestmark = pytest.mark.slow

RELEASE = "6c812f9"
ACTION = "person:photograph with camera"
ASK = ["--query", "hold:camera", "--action", ACTION, "--threshold", "0"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs the release's command line."""
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    code = subprocess.run(["git", "archive", RELEASE, "stream_hoi"], cwd=root, capture_output=True)
    if code.returncode:
        pytest.skip("The first release is not in this copy's history.")
    subprocess.run(["tar", "-xC", folder], input=code.stdout, check=True)
    reader = folder / "stream_hoi/video/source.py"  # It passes an argument that PyAV 19 lacks.
    reader.write_text(reader.read_text().replace('metadata_errors="replace",', ""))
    return lambda *words: run([sys.executable, "-m", "stream_hoi", *words], PYTHONPATH=folder)


def run(command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    how = {"env": environment, "cwd": variables.get("PYTHONPATH"), "stdout": subprocess.PIPE}
    return subprocess.run(command, check=True, **how).stdout


def is_int8(node):
    return node.get_type_name() == "Constant" and node.get_element_type() == openvino.ov.Type.i8


def best(output):
    result = json.loads(output)
    return [result[kind][0]["score"] for kind in ("interactions", "actions")]


@pytest.mark.parametrize(("name", "tolerance"), [("model.xml", 1e-3), ("model.onnx", 0.1)])
def test_an_engine_of_the_first_release_scores_as_it_did(
    release, tmp_path, name, tolerance, monkeypatch
):
    """An .onnx is quantized as it loads, now with 7-bit weights."""
    picture, engine = media.write_image(tmp_path / "a.png", media.photograph()), tmp_path / name
    release("build", "--output", engine)
    detect = ["detect", picture, "--engine", engine, *ASK]
    expected = best(release(*detect))
    assert best(run([*COMMAND, *detect])) == pytest.approx(expected, abs=tolerance)
    if name == "model.xml":  # Its 8-bit weights would saturate on a processor without VNNI.
        monkeypatch.setattr(openvino, "_saturates", lambda: True)
        stored = (n for n in openvino.read_without_saturation(engine).get_ops() if is_int8(n))
        assert max(np.abs(node.get_data().astype(int)).max() for node in stored) <= 64
        with Detector(engine) as detector:
            (result,) = detector.detect(picture, "hold:camera", actions=ACTION, threshold=0)
        assert best(result.to_json()) == pytest.approx(expected, abs=0.1)
