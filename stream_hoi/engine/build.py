"""Builds an engine file from a model folder."""

import subprocess
import sys
from pathlib import Path

from stream_hoi.engine.architecture import fits_shipped_graphs
from stream_hoi.engine.manifest import CPU, TENSORRT, Profile
from stream_hoi.engine.runtimes.plan import describe_library
from stream_hoi.errors import EngineError, InputError
from stream_hoi.extras import has_train_extra, require_train_extra
from stream_hoi.files import staged
from stream_hoi.model.config import ModelConfig

_TARGETS = {".plan": ("tensorrt",), ".onnx": ("cpu", "tensorrt"), ".xml": ("cpu",)}


def build(model: Path, output: Path, profile: Profile | None = None) -> None:
    """Write the engine and its companion folder, or nothing.

    The work is done by a child process. A crash in a compiler then becomes an error, and the
    memory that it takes is given back before serving starts.
    """
    profile = checked_profile(model, output, profile)
    check_buildable(model, profile)
    with staged(output) as partial:
        complaint = partial.with_name("complaint")
        arguments = [model, partial, profile.model_dump_json(), complaint]
        command = [sys.executable, "-P", "-m", "stream_hoi.engine.compiler", *map(str, arguments)]
        if code := subprocess.run(command, stdout=sys.__stderr__, check=False).returncode:
            killed = f"The compiler was killed by signal {-code}. Did memory run out?"
            crash = killed if code < 0 else "The compiler failed with the error above."
            raise EngineError(complaint.read_text("utf-8") if complaint.exists() else crash)


def check_buildable(model: Path, profile: Profile) -> None:
    """Raise if the model has to be exported, and PyTorch is not installed."""
    if profile.target == "tensorrt":
        require_train_extra("Building an engine for TensorRT")
    elif not has_train_extra() and not fits_shipped_graphs(model, profile):
        require_train_extra(f"{model} differs from the default model in design, so building it")


def checked_profile(model: Path, output: Path, profile: Profile | None) -> Profile:
    """The profile, or the usual one for such an output, if it can be built here."""
    if output.suffix not in _TARGETS or output.is_dir():
        raise InputError(f"The output must be a file ending in .plan, .onnx or .xml, not {output}.")
    profile = profile or (TENSORRT if output.suffix == ".plan" else CPU)
    if profile.target not in _TARGETS[output.suffix]:
        raise InputError(f"A profile for {profile.target} cannot make a {output.suffix} file.")
    profile.check(ModelConfig.of(model).backbone)
    if output.suffix == ".plan":
        describe_library()
    return profile
