"""Which GPUs TensorRT and PyTorch have kernels for. Having a driver does not mean that they do."""

import logging
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from stream_hoi.engine.runtimes import cuda, plan
from stream_hoi.engine.runtimes.cuda import Capability

log = logging.getLogger(__name__)

_VOLTA, _TURING = (7, 0), (7, 5)
_TEGRA = {(5, 3), (6, 2), (7, 2), (8, 7)}
_RTX = {(8, 0), (8, 6), (8, 9)}
_RTX_ONWARDS = 12, 0


def tensorrt_problem(trt: Any) -> str:
    """Why this TensorRT library cannot run our plans on the GPU. Empty if it can."""
    if (capability := cuda.compute_capability()) is None:
        return "There is no NVIDIA GPU."
    library, gpu = f"{trt.__name__} {trt.__version__}", _describe(cuda.gpu_name(), capability)
    if trt.__name__ != plan.RTX:
        if capability < (_TURING if _release(trt.__version__) >= (10, 5) else _VOLTA):
            return f"{library} has no kernels for {gpu}, which is too old."
        return ""
    if capability in _RTX or capability >= _RTX_ONWARDS:
        return ""
    if capability < _TURING:
        return f"{library} has no kernels for {gpu}, which is too old."
    # It can target Turing, but not with float32 matrix products, of which the head is made.
    return f"{library} cannot run this model on {gpu}. Build with the tensorrt package instead."


def can_use_tensorrt() -> bool:
    """Whether a plan would build and run here. It logs why not, if the GPU is the reason."""
    if cuda.gpu_name() is None or not plan.is_installed() or not cuda.is_installed():
        return False
    if problem := tensorrt_problem(plan.library()):
        log.warning("Not using TensorRT: %s", problem)
    return not problem


@cache
def can_use_torch_cuda() -> bool:
    """Whether PyTorch would run on a GPU. It logs why not, once, if there is one."""
    import torch

    if not torch.cuda.is_available():
        if name := cuda.gpu_name():
            log.warning(
                "Running on the CPU: torch %s cannot use this %s. "
                "Install a torch that was built for the driver's version of CUDA.",
                torch.__version__,
                name,
            )
        return False
    if torch.version.cuda is None:  # It is AMD's, whose architectures have other names.
        return True
    capability, built_for = torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    if has_kernels(built_for, capability, torch.version.cuda):
        return True
    log.warning(
        "Running on the CPU: torch %s has no kernels for %s, only for %s. "
        "Install a torch that was built for it.",
        torch.__version__,
        _describe(torch.cuda.get_device_name(), capability),
        ", ".join(built_for),
    )
    return False


def has_kernels(architectures: Iterable[str], capability: Capability, toolkit: str) -> bool:
    """Whether code that was compiled for architectures such as `sm_86` runs on a GPU.

    A cubin (`sm_`) runs on later minor versions: on a Tegra, only since version 13.2 of the CUDA
    `toolkit`. PTX (`compute_`) runs on everything later. The suffix `a` ties either to one
    version, and `f` to one major version.
    """
    needs_own_cubin = capability in _TEGRA and _release(toolkit) < (13, 2)
    pattern = r"(sm|compute)_(\d+)(\d)([af]?)"
    for kind, major, minor, suffix in re.findall(pattern, " ".join(architectures)):
        target = int(major), int(minor)
        if suffix == "a" or (kind == "sm" and needs_own_cubin):
            runs = target == capability
        elif suffix == "f" or kind == "sm":
            runs = target[0] == capability[0] and target <= capability
        else:
            runs = target <= capability
        if runs:
            return True
    return False


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def _describe(name: str | None, capability: Capability) -> str:
    return f"this {name} (compute capability {capability[0]}.{capability[1]})"
