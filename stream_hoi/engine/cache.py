"""The engines that were built for this machine, of which those used last are kept."""

import os
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from stream_hoi.engine import cuda
from stream_hoi.engine.build import build
from stream_hoi.engine.manifest import Profile
from stream_hoi.engine.plan import describe_library
from stream_hoi.engine.quantize import weight_limit
from stream_hoi.files import cache_folder, fingerprint
from stream_hoi.model.config import ModelConfig, model_fingerprint
from stream_hoi.progress import console

_ENGINES_KEPT = 6


def cached_engine(model: Path, profile: Profile) -> Path:
    """The model's engine for this machine, which is built the first time it is asked for."""

    def make(output: Path) -> None:
        console.print("Building this model's engine. This is done once, in about a minute.")
        build(model, output, profile)

    ModelConfig.of(model)
    name = "model.plan" if profile.target == "tensorrt" else "model.xml"
    return cached_graph(name, model_fingerprint(model) + profile.model_dump_json(), make)


def cached_graph(name: str, identity: str, make: Callable[[Path], None]) -> Path:
    """A file that `make` writes once for this machine and this code, whole or not at all."""
    if name.endswith(".plan"):
        machine = f"{describe_library()} {cuda.gpu_name()}"
    else:
        machine = f"{version('openvino')} {weight_limit()}"
    engines = cache_folder() / "engines"
    output = engines / fingerprint(identity, machine, definition()) / name
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(output.with_name("lock")):
            if not output.exists():
                make(output)
        by_use = sorted(engines.iterdir(), key=os.path.getmtime)
        for stale in by_use[:-_ENGINES_KEPT]:
            shutil.rmtree(stale, ignore_errors=True)
    if os.access(output.parent, os.W_OK):
        output.parent.touch()
    return output


def definition() -> str:
    """Changes whenever the code that defines or compiles the graphs does."""
    here = Path(__file__).parent
    steps = [here / f"{name}.py" for name in ("compiler", "export", "plan", "quantize")]
    sources = [*sorted((here.parent / "model").rglob("*.py")), *steps]
    backbone = os.environ.get("STREAM_HOI_BACKBONE", "")
    return fingerprint(backbone, *(source.read_bytes() for source in sources))
