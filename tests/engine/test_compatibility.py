"""The choice of a runtime for GPUs that are described to it. None of them is here."""

from types import SimpleNamespace

import pytest
import torch

from stream_hoi import EngineError
from stream_hoi.engine.loading import _gpu_runtime
from stream_hoi.engine.runtimes import compatibility, cuda, plan
from stream_hoi.engine.runtimes.compatibility import has_kernels
from stream_hoi.engine.runtimes.pytorch import best_device

CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


@pytest.mark.parametrize(
    ("built_for", "capability", "runs"),
    [
        (CUDA_13, (6, 1), False),
        (CUDA_13, (7, 0), False),
        (CUDA_13, (7, 5), True),
        (CUDA_13, (8, 7), False),
        (CUDA_13, (8, 9), True),
        (CUDA_13, (12, 1), True),
        (CUDA_13, (13, 0), False),
        (CUDA_13 + " compute_120", (13, 0), True),
        ("compute_120", (8, 9), False),
        ("sm_60", (6, 1), True),
        ("sm_87", (8, 7), True),
        ("sm_100a compute_100a", (10, 3), False),
        ("sm_100f", (10, 3), True),
        ("compute_100f", (12, 0), False),
    ],
)
def test_cubins_run_on_later_minors_and_ptx_on_later_majors(built_for, capability, runs):
    assert has_kernels(built_for.split(), capability, "13.0") == runs


def test_an_orin_runs_other_amperes_cubins_since_cuda_13_2():
    assert has_kernels(["sm_80"], (8, 7), "13.2")


@pytest.fixture
def machine(monkeypatch):
    def describe(capability, library):
        name, version = library.split()
        trt = SimpleNamespace(__name__=name, __version__=version)
        monkeypatch.setattr(cuda, "_first_gpu", lambda: ("ModelConfig", capability))
        monkeypatch.setattr(cuda, "is_installed", lambda: True)
        monkeypatch.setattr(plan, "is_installed", lambda: True)
        monkeypatch.setattr(plan, "library", lambda: trt)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "ModelConfig")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", CUDA_13.split)

    compatibility.can_use_torch_cuda.cache_clear()
    yield describe
    compatibility.can_use_torch_cuda.cache_clear()


@pytest.mark.parametrize(
    ("capability", "library", "runtime"),
    [
        ((7, 0), "tensorrt 10.4.0", "tensorrt"),
        ((7, 5), "tensorrt 11.4.1", "tensorrt"),
        ((9, 0), "tensorrt 11.4.1", "tensorrt"),
        ((7, 5), "tensorrt_rtx 1.7.1", "pytorch"),
        ((9, 0), "tensorrt_rtx 1.7.1", "pytorch"),
        ((8, 6), "tensorrt_rtx 1.7.1", "tensorrt"),
        ((12, 1), "tensorrt_rtx 1.7.1", "tensorrt"),
    ],
)
def test_a_gpu_gets_the_gpu_runtime_that_runs_on_it(machine, caplog, capability, library, runtime):
    machine(capability, library)
    assert _gpu_runtime() == runtime
    assert ("with the tensorrt package instead" in caplog.text) == (runtime == "pytorch")


@pytest.mark.parametrize("library", ["tensorrt 10.13.2", "tensorrt 11.4.1", "tensorrt_rtx 1.7.1"])
@pytest.mark.parametrize("capability", [(6, 1), (7, 0)])
def test_an_old_gpu_is_left_for_the_cpu_with_a_reason(machine, caplog, capability, library):
    machine(capability, library)
    assert _gpu_runtime() not in ("tensorrt", "pytorch")
    assert best_device().type == "cpu"
    assert f"{library} has no kernels for this ModelConfig" in caplog.text
    assert caplog.text.count("Running on the CPU") == 1


def test_a_jetson_is_not_sent_to_pip(monkeypatch):
    monkeypatch.setattr(plan, "find_spec", lambda _: None)
    monkeypatch.setattr(plan.platform, "release", lambda: "5.15.148-tegra")
    with pytest.raises(EngineError, match="Use JetPack's"):
        plan.library()


def test_a_missing_library_is_named_by_its_extra_which_brings_pytorch_too(monkeypatch):
    monkeypatch.setattr(plan, "find_spec", lambda _: None)
    with pytest.raises(EngineError, match=r"pip install .*\[tensorrt-rtx\]"):
        plan.library(plan.RTX)
