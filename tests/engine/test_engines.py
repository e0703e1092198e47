"""Real builds of the default model, held against its PyTorch definition."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from skimage import data

import media
from engines import frame
from programs import stream_hoi
from stream_hoi import Detector, EngineError, InputError
from stream_hoi.engine import cache
from stream_hoi.engine.build import build
from stream_hoi.engine.loading import load_engine
from stream_hoi.engine.manifest import Profile, companion
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.runtimes import cpu
from stream_hoi.engine.runtimes.cpu import CPU_RUNTIMES
from stream_hoi.model.config import DEFAULT_MODEL, HEAD_FILE
from stream_hoi.pipeline import analysis
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.pipeline.options import Options
from stream_hoi.pipeline.setup import StreamSetup
from stream_hoi.pipeline.stages.verification import VerificationStage
from stream_hoi.queries import parse_actions, parse_queries

PROFILES = Path(__file__).parents[2] / "engines"


def stream(engine, size):
    """Three frames' raw outputs: a full pass, then two that reuse tokens and the window."""
    queries = parse_queries([media.PHOTOGRAPHING, "person wearing a long coat"])
    setup = StreamSetup.of(engine, Options(queries, actions=parse_actions("person:run")))
    stages = StageChain()
    for index, picture in enumerate(media.scene(3, size)):
        yield stages.analyse(frame(picture, index, index / 2), setup)


@pytest.fixture(scope="module")
def reference():
    return load_engine(runtime="pytorch")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    file = tmp_path_factory.mktemp("onnx") / "model.onnx"
    stream_hoi("build", "--output", file, "--profile", PROFILES / "cpu-float.toml")
    return file


@pytest.mark.slow
@pytest.mark.parametrize("runtime", CPU_RUNTIMES)
def test_the_exported_graphs_match_pytorch(exported, reference, runtime, monkeypatch):
    engine, texts = load_engine(exported, runtime), ["a person in a long coat"]
    assert (engine.captions(texts) * reference.captions(texts)).sum() > 0.9995
    of_graphs = analysis.STAGES[: analysis.STAGES.index(VerificationStage)]
    monkeypatch.setattr(analysis, "STAGES", of_graphs)
    for size in [(480, 270), (300, 400)]:
        for ours, theirs in zip(stream(engine, size), stream(reference, size), strict=True):
            found, expected = ours.detections, theirs.detections
            assert expected.scores.max() > 0.05
            np.testing.assert_allclose(found.scores, expected.scores, atol=2e-3)
            np.testing.assert_allclose(found.person_boxes[0], expected.person_boxes[0], atol=0.1)
            np.testing.assert_allclose(found.entry, expected.entry, atol=1e-2)
            looks = (state.looks[state.people[0].track][-1].embedding for state in (ours, theirs))
            assert np.dot(*looks) > 0.999
            actors = (state.actions.objects.max(0) for state in (ours, theirs))
            np.testing.assert_allclose(*actors, atol=5e-3)


@pytest.mark.parametrize("runtime", CPU_RUNTIMES)
def test_int8_stays_near_pytorch(reference, runtime):
    """Over many queries and frames, since one score may differ by chance."""
    engines, differences = (load_engine(runtime=runtime), reference), []
    for picture in (data.astronaut(), data.coffee(), media.photograph()):
        ours, theirs = (
            StageChain().analyse(frame(picture), StreamSetup.of(engine, Options())).detections
            for engine in engines
        )
        differences.append(ours.scores.max((0, 2)) - theirs.scores.max((0, 2)))
    np.testing.assert_allclose(ours.person_boxes[0], theirs.person_boxes[0], atol=8)
    assert np.abs(differences).mean() < 0.005
    assert np.abs(differences).max() < 0.1


def test_int8_weights_cannot_saturate_on_any_processor(toy_onnx):
    stored = map(onnx.numpy_helper.to_array, onnx.load(toy_onnx).graph.initializer)
    weights = [values for values in stored if values.dtype == np.int8 and values.ndim == 2]
    assert len(weights) == 4
    assert {int(np.abs(values.astype(int)).max()) for values in weights} <= {63, 64}


def test_quantizing_gives_the_numbers_of_onnx_runtime_s_quantizer():
    from onnxruntime.quantization.quant_utils import quantize_data

    weights = np.random.default_rng(0).normal(size=(5, 16)).astype(np.float32)
    weights[3] = 0
    graph = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        layer (float[2, 16] x, float[5] gain) => (float[2, 5] y)
        { t = Transpose("a.b.weight")  p = MatMul(x, t)  y = LayerNormalization(p, gain) }
    """)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(weights, "a.b.weight"))
    low, high = span = np.repeat(np.float32([[-0.3], [1]]), 16, axis=1)  # It needs no smoothing.
    stored = quantize(graph, {"b": span}).graph.initializer
    ours = {each.name: onnx.numpy_helper.to_array(each) for each in stored}
    for output, row in enumerate(weights):
        _, step, levels = quantize_data(row, onnx.TensorProto.INT8, True, reduce_range=True)
        assert ours["a.b.weight_scale"][output] == step
        assert ours["a.b.weight_quantized"][:, output].tolist() == levels.tolist()
    zero, step, _ = quantize_data(np.append(low, high), onnx.TensorProto.UINT8, False)
    assert (ours["b.smoothed_zero_point"], ours["b.smoothed_scale"]) == (zero, step)


def test_new_phrases_are_encoded_after_the_engine_s_files_have_gone(toy_onnx, engine, tmp_path):
    shutil.copytree(companion(toy_onnx), companion(file := tmp_path / "model.onnx"))
    loaded = load_engine(shutil.copyfile(toy_onnx, file), "openvino")
    shutil.rmtree(companion(file))
    asked = parse_queries(["juggle:oranges"])
    np.testing.assert_array_equal(
        *(each.encoder.encode(asked).vectors for each in (loaded, engine))
    )


def test_an_xml_engine_is_the_same_graph(toy_model, engine, tmp_path):
    build(toy_model, tmp_path / "model.xml")
    both = (stream(each, (480, 270)) for each in (load_engine(tmp_path / "model.xml"), engine))
    for ours, theirs in zip(*both, strict=True):
        np.testing.assert_allclose(ours.detections.scores, theirs.detections.scores, atol=1e-3)
    with pytest.raises(EngineError, match="runs with openvino"):
        load_engine(tmp_path / "model.xml", "onnxruntime")


def test_the_faster_runtime_is_found_once_and_remembered(toy_onnx, tmp_path, monkeypatch):
    def seconds(runtime, trial):
        trial(runtime)
        timed.append(type(runtime).__name__)
        return len(timed[-1])

    timed = []
    monkeypatch.setenv("STREAM_HOI_CACHE", str(tmp_path))
    monkeypatch.setattr(cpu, "_seconds", seconds)
    assert [load_engine(toy_onnx).description for _ in range(2)] == 2 * ["ONNX Runtime, int8"]
    assert sorted(timed) == ["OnnxRuntime", "OpenVinoRuntime"]
    assert load_engine(toy_onnx, "openvino").description == "OpenVINO, int8"


def test_the_cache_s_key_covers_all_the_code_that_shapes_a_graph():
    """Whatever else the compiler imports must have no say in what it writes."""
    imported = run_python("""
import sys, stream_hoi.engine.compiler, stream_hoi.engine.exported
print(*(m.__file__ for name, m in sys.modules.items() if name.startswith("stream_hoi.")))""")
    covered = {file for pattern in cache._GRAPH_SOURCES for file in cache._PACKAGE.glob(pattern)}
    others = {
        file
        for file in map(Path, imported.split())
        if file.parent.name not in ("video", "runtimes")
    } - covered
    assert {file.stem for file in others} <= {
        "errors",
        "extras",
        "files",
        "paraphrases",
        "progress",
        "results",
        "settings",
    }


def test_the_cache_s_key_changes_with_a_backbone_s_files(tmp_path, monkeypatch):
    keys = [cache.definition()]
    monkeypatch.setenv("STREAM_HOI_BACKBONE", str(tmp_path))
    for weights in (b"one", b"another"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        keys.append(cache.definition())
    assert len(set(keys)) == 3


def run_python(code, **variables):
    environment = {**os.environ, **variables}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("runtime", CPU_RUNTIMES)
def test_a_warm_start_needs_no_torch_and_loads_no_telemetry(detector, clip, runtime):
    imported = run_python(
        f"""
import os, sys, stream_hoi
list(stream_hoi.Detector(runtime="{runtime}").detect({str(clip)!r}, "juggle:oranges", fps=1))
assert "onnxruntime" not in sys.modules or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
print(*(name for name, module in sys.modules.items() if module))""",
        ORT_DISABLE_TELEMETRY="",
    ).split()
    assert ("openvino" in imported) == (runtime == "openvino")
    assert not {"torch", "onnx", "huggingface_hub", "openvino_telemetry"} & set(imported)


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
