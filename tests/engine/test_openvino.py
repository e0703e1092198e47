"""OpenVINO's compilations and devices. Only the CPU is here, which `AUTO` also picks."""

import gc
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import media
from programs import stream_hoi
from stream_hoi import Detector, EngineError, InputError
from stream_hoi.engine.bundle import ModelBundle
from stream_hoi.engine.runtimes import openvino
from stream_hoi.engine.runtimes.openvino import OpenVinoRuntime, check_device, ov


@pytest.fixture
def compiled(monkeypatch):
    """The device and number of streams of each compilation."""
    calls, real = [], ov.Core.compile_model

    def compile_model(core, model, device, settings):
        calls.append((device, settings.get("NUM_STREAMS")))
        return real(core, model, device, settings)

    monkeypatch.setattr(ov.Core, "compile_model", compile_model)
    return calls


def test_threads_that_begin_at_once_do_not_deadlock():
    """Only a fresh process shows it. Each inference makes this call."""
    program = """
import threading
from stream_hoi.engine.runtimes.openvino import ov

together = threading.Barrier(4)
def begin():
    together.wait()
    ov.Type.f32.to_dtype()
for _ in range(4):
    threading.Thread(target=begin).start()
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_one_compilation_is_kept_and_passing_streams_cause_no_more(compiled):
    source = ov.opset13.parameter([1], np.float32, name="x")
    (result := ov.opset13.relu(source)).output(0).set_names({"y"})
    runtime = OpenVinoRuntime(ov.Model([result], [source]))
    runtime.lanes = 2

    def run(*counts):
        for count in counts:
            runtime.expect_streams(count)
            assert runtime({"x": np.float32([3])}, ["y"])["y"] == 3
        return [streams for _, streams in compiled]

    assert run(1, 1) == [1]
    first = weakref.ref(runtime._idle)
    assert run(2, 1, 3, 1, 1, 2) == [1, 2]
    gc.collect()
    assert first() is None
    assert run(*[1] * (openvino._RUNS_ALONE + 1)) == [1, 2, 1]


def test_two_streams_that_meet_a_new_shape_at_once_get_the_same_answer():
    ops, random, together = openvino.ov.opset13, np.random.default_rng(0), threading.Barrier(2)
    tokens = ops.parameter([-1, -1, 768], np.float32, name="tokens")
    weights, bias = random.normal(size=(768, 768)) / 30, random.normal(size=768)
    linear = ops.add(ops.matmul(tokens, np.float32(weights), False, True), np.float32(bias))
    (hidden := ops.gelu(linear, "erf")).output(0).set_names({"hidden"})
    runtime = OpenVinoRuntime(openvino.ov.Model([hidden], [tokens]))
    runtime.lanes = 2
    runtime.expect_streams(2)
    values = random.normal(size=(1, 500, 768)).astype(np.float32)

    def run(count):
        together.wait()
        return runtime({"tokens": values[:, :count]}, ["hidden"])["hidden"]

    with ThreadPoolExecutor(2) as streams:
        for count in range(1, 500):
            assert np.allclose(*streams.map(run, [count, count]), atol=1e-3), count


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """A graph in the cache of engines."""
    monkeypatch.setenv("STREAM_HOI_CACHE", str(tmp_path))
    (file := tmp_path / "engines/a/model.onnx").parent.mkdir(parents=True)
    relu = '<ir_version: 9, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(relu), file)
    return file


def rectifies(runtime):
    return runtime({"x": np.float32([-3, 3])}, ["y"])["y"].tolist() == [0, 3]


def test_a_cached_engine_is_compiled_once_unless_that_is_damaged(cached, compiled, tmp_path):
    def compilations(file):
        compiled.clear()
        assert rectifies(OpenVinoRuntime(file)) and rectifies(OpenVinoRuntime(file))
        return len(compiled)

    assert compilations(cached) == 1
    (stored,) = cached.parent.glob("*.blob")
    stored.write_bytes(stored.read_bytes()[:-99])
    assert compilations(cached) == 1
    assert compilations(shutil.copyfile(cached, tmp_path / "own.onnx")) == 2


def test_a_second_stream_is_served_after_the_cache_was_deleted(cached, compiled):
    runtime = OpenVinoRuntime(cached)
    runtime.lanes = 2
    assert rectifies(runtime)
    shutil.rmtree(cached.parent)
    runtime.expect_streams(2)
    assert rectifies(runtime) and compiled == [("CPU", 1), ("CPU", 2)]


def test_a_named_device_runs_the_frames(toy_onnx, toy_detector, compiled, tmp_path):
    picture = media.write_image(tmp_path / "a.png", media.photograph())
    with Detector(toy_onnx, runtime="openvino:auto") as detector:
        assert detector.scheduler.engine.description == "OpenVINO on AUTO, int8"
        (ours,) = detector.detect(picture, "hold:cup", threshold=0)
    assert {device for device, _ in compiled} == {"AUTO"}
    (theirs,) = toy_detector.detect(picture, "hold:cup", threshold=0)
    assert ours.interactions[0].score == pytest.approx(theirs.interactions[0].score, abs=0.03)


@pytest.mark.parametrize(
    ("found", "accepted", "refused"),
    [
        (["CPU", "GPU"], ["GPU", "GPU.0", "AUTO"], ["GPU.1", "NPU"]),
        (["CPU", "GPU.0", "GPU.1", "NPU"], ["GPU", "GPU.1", "NPU"], ["GPU.2"]),
    ],
)
def test_a_device_is_checked_against_those_at_hand(monkeypatch, found, accepted, refused):
    monkeypatch.setattr(openvino, "core", lambda: type("Core", (), {"available_devices": found}))
    for device in accepted:
        check_device(device)
    for device in refused:
        with pytest.raises(EngineError, match=f"no device {device}. It has {', '.join(found)}"):
            check_device(device)


def test_a_server_s_configuration_names_the_device(tmp_path):
    (config := tmp_path / "config.toml").write_text('runtime = "openvino:GPU.9"')
    how = "--config", config, "--data", tmp_path / "data", "--port", 0
    assert "no device GPU.9. It has CPU" in stream_hoi("serve", *how, status=1).stderr


def test_a_worker_is_sent_the_device(toy_onnx):
    assert "on AUTO" in ModelBundle.of(toy_onnx, "openvino:AUTO").load().description


@pytest.mark.parametrize("runtime", ["openvino:", "onnxruntime:GPU", "GPU"])
def test_only_openvino_takes_a_device(runtime):
    with pytest.raises(InputError, match="or openvino:DEVICE"):
        ModelBundle.of(None, runtime)
