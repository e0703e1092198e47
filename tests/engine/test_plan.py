"""A real TensorRT build of the default model. It is run only where there is a GPU."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from onnx.parser import parse_model

import media
from programs import stream_hoi
from stream_hoi import Detector
from stream_hoi.engine.manifest import Manifest, companion, graph_file
from stream_hoi.engine.runtimes import cuda, plan

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not plan.is_installed(), reason="TensorRT is not installed."),
]
has_gpu = cuda.gpu_name() is not None


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    file = tmp_path_factory.mktemp("plan") / "model.plan"
    stream_hoi("build", "--output", file)
    return file


def test_the_plan_holds_the_backbone_in_half_precision(built):
    manifest = Manifest.of(built)
    assert manifest.builder.startswith("tensorrt")
    assert (manifest.profile.precision, manifest.profile.max_batch) == ("float16", 32)
    assert 2 * 88e6 < built.stat().st_size < 3 * 88e6
    assert graph_file(built, "actions").stat().st_size > 1e6
    assert 2 * 85e6 < graph_file(built, "crops").stat().st_size < 3 * 93e6


@pytest.mark.skipif(not find_spec(plan.RTX), reason="TensorRT-RTX is not installed.")
@pytest.mark.parametrize(("precision", "builds"), [("float16", True), ("float", False)])
def test_tensorrt_rtx_has_no_float32_products_for_turing(precision, builds):
    """Once it has, `compatibility` can admit Turing, and the build can target it."""
    graph = parse_model(f"""
        <ir_version: 10, opset_import: ["": 20]>
        product ({precision}[8, 512] x, {precision}[512, 512] w) => ({precision}[8, 512] y)
        {{ y = MatMul(x, w) }}
    """)
    trt = plan.library(plan.RTX)
    builder = trt.Builder(log := plan.logger(trt))
    network, config = builder.create_network(0), builder.create_builder_config()
    parser = trt.OnnxParser(network, log)
    assert parser.parse(graph.SerializeToString())
    config.num_compute_capabilities = 1
    assert config.set_compute_capability(trt.ComputeCapability.SM75, 0)
    assert (builder.build_serialized_network(network, config) is not None) == builds
    assert builds or "FP32 GEMM is not supported" in log.last_error


def test_a_cut_off_plan_names_the_command_that_rebuilds_it(built, tmp_path):
    shutil.copytree(companion(built), companion(file := tmp_path / "model.plan"))
    file.write_bytes(b"cut off")
    complaint = stream_hoi("serve", "--port", 0, "--engine", file, status=1).stderr
    assert "cut off" in complaint
    assert f"stream-hoi build [MODEL_DIR] --output {file}" in complaint


@pytest.mark.skipif(has_gpu, reason="There is a GPU.")
def test_without_a_gpu_the_error_says_what_to_run_instead(built):
    complaint = stream_hoi("serve", "--port", 0, "--engine", built, status=1).stderr
    assert "needs an NVIDIA GPU" in complaint
    assert "To run on the CPU" in complaint


@pytest.mark.skipif(not has_gpu or not cuda.is_installed(), reason="No NVIDIA GPU with pycuda.")
def test_the_plan_matches_pytorch(built, clip):
    def best(detector):
        results = detector.detect(clip, media.PHOTOGRAPHING, threshold=0.05, exact=True)
        return [result.interactions[0] for result in results]

    for ours, theirs in zip(best(Detector(built)), best(Detector(runtime="pytorch")), strict=True):
        assert ours.score == pytest.approx(theirs.score, abs=0.03)
        np.testing.assert_allclose(ours.person_box, theirs.person_box, atol=3)
        np.testing.assert_allclose(ours.object_box, theirs.object_box, atol=3)
