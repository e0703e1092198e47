"""Real builds of the default model, held against its PyTorch definition."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import media
from programs import stream_hoi
from stream_hoi import Detector, EngineError, InputError, Raw
from stream_hoi.engine.build import build
from stream_hoi.engine.loading import load_engine
from stream_hoi.engine.manifest import Profile
from stream_hoi.model.config import DEFAULT_MODEL, HEAD_FILE
from stream_hoi.pipeline.analyser import Analyser, run_together
from stream_hoi.pipeline.brief import Brief
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import parse_actions, parse_queries
from stream_hoi.video.frame import Frame

PROFILES = Path(__file__).parents[2] / "engines"


def stream(engine, size):
    """Three frames' raw detections: a full pass, then two that reuse tokens and the window."""
    queries = parse_queries([media.PHOTOGRAPHING, "person wearing a long coat"])
    analyser, brief = (
        Analyser(),
        Brief.of(engine, Options(queries, actions=parse_actions("person:stand"))),
    )
    for index, picture in enumerate(media.scene(3, size)):
        frame = Frame(index, index / 2, Raw("rgb24", *size, picture.tobytes()).picture())
        yield from run_together(engine, [analyser.analyse(frame, brief)])


@pytest.fixture(scope="module")
def reference():
    return load_engine(runtime="pytorch")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    file = tmp_path_factory.mktemp("onnx") / "model.onnx"
    stream_hoi("build", "--output", file, "--profile", PROFILES / "cpu-float.toml")
    return load_engine(file)


@pytest.mark.parametrize("size", [(480, 270), (300, 400)])
def test_the_exported_graph_matches_pytorch(exported, reference, size):
    for ours, theirs in zip(stream(exported, size), stream(reference, size), strict=True):
        assert theirs.scores.max() > 0.05
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=2e-3)
        np.testing.assert_allclose(ours.person_boxes[0], theirs.person_boxes[0], atol=0.1)
        np.testing.assert_allclose(ours.entry, theirs.entry, atol=1e-2)
        np.testing.assert_allclose(
            ours.actors.objects.max(0), theirs.actors.objects.max(0), atol=5e-3
        )


def test_int8_stays_near_pytorch(engine, reference):
    for ours, theirs in zip(*(stream(e, (480, 270)) for e in (engine, reference)), strict=True):
        np.testing.assert_allclose(ours.scores.max((0, 2)), theirs.scores.max((0, 2)), atol=0.15)
        np.testing.assert_allclose(ours.person_boxes[0], theirs.person_boxes[0], atol=15)


def run_python(code, **variables):
    environment = {**os.environ, **variables}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_a_warm_start_needs_no_torch_and_loads_no_telemetry(detector, clip):
    imported = run_python(f"""
import sys, stream_hoi
list(stream_hoi.Detector(runtime="openvino").detect({str(clip)!r}, "juggle:oranges", fps=1))
print(*(name for name, module in sys.modules.items() if module))""").split()
    assert "openvino" in imported
    assert not {"torch", "onnx", "huggingface_hub", "openvino_telemetry"} & set(imported)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="VNNI is an x86 matter.")
def test_weights_lose_a_bit_where_int8_sums_would_saturate():
    code = "from stream_hoi.engine.quantize import weight_limit; print(weight_limit())"
    assert run_python(code, ONEDNN_MAX_CPU_ISA="AVX2").strip() == "63"


@pytest.mark.parametrize("file", sorted(PROFILES.glob("*.toml")), ids=lambda file: file.name)
def test_every_profile_reads(file):
    assert Profile.read(file).target in file.name


def test_a_failed_build_names_its_cause_and_leaves_nothing(tmp_path):
    model = shutil.copytree(DEFAULT_MODEL, tmp_path / "model")
    (model / HEAD_FILE).write_bytes(b"cut off")
    with pytest.raises(EngineError, match=r"head\.safetensors is damaged"):
        build(model, tmp_path / "out" / "model.onnx")
    assert list((tmp_path / "out").iterdir()) == []


def test_what_is_not_an_engine_is_named(tmp_path):
    (tmp_path / "lone.onnx").touch()
    complaints = {
        "absent": "does not exist",
        ".": "not a model folder",
        "lone.onnx": "needs the folder",
    }
    for name, complaint in complaints.items():
        with pytest.raises(EngineError, match=complaint):
            Detector(tmp_path / name)
    with pytest.raises(InputError, match=r"ending in \.plan"):
        build(DEFAULT_MODEL, tmp_path / "model.trt")
