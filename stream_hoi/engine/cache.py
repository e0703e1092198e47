"""The engines that were built for this machine, of which those used last are kept."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from stream_hoi.engine.build import build, check_buildable, checked_profile
from stream_hoi.engine.manifest import MANIFEST_FILE, Manifest, Profile, companion
from stream_hoi.engine.runtimes import compilations, cuda
from stream_hoi.engine.runtimes.plan import describe_library
from stream_hoi.files import engine_cache, fingerprint, staged, stamp
from stream_hoi.model.backbones.spec import BACKBONE_VARIABLE, SIGLIP_VARIABLE
from stream_hoi.model.config import ModelConfig, model_fingerprint
from stream_hoi.model.taught import TaughtPhrases
from stream_hoi.progress import console

_ENGINES_KEPT = 6
_PACKAGE = Path(__file__).parents[1]

# The prompts are among them, since an engine holds its vocabulary already encoded.
_GRAPH_SOURCES = (
    "model/**/*.py",
    "default_model/graphs/*",
    "engine/*.py",
    "engine/runtimes/plan.py",
    "queries.py",
    "english.py",
    "language/*.py",
    "video/flow.py",
)


def cached_engine(model: Path, profile: Profile) -> Path:
    """The model's engine for this machine, which is built the first time it is asked for."""

    def make(output: Path) -> None:
        check_buildable(model, profile)
        console.print("Building this model's engine. This is done once.")
        build(model, output, profile)

    return cached_graph(_name(profile), _identity(model, profile), make)


def build_or_copy(model: Path, output: Path, profile: Profile | None = None) -> None:
    """As `build`. Graphs that the cache holds, such as a taught model's parent's, are copied."""
    profile = checked_profile(model, output, profile)
    cached = engine_cache() / _identity(model, profile) / _name(profile)
    if output.suffix != cached.suffix or not cached.exists():
        build(model, output, profile)
        return
    built = Manifest.of(cached)
    own = {"config": ModelConfig.of(model), "encoded": built.config.vocabulary}
    with staged(output) as partial:
        local = shutil.ignore_patterns(f"*{compilations.SUFFIX}", ".partial-*")
        shutil.copytree(companion(cached), files := companion(partial), ignore=local)
        shutil.copyfile(cached, partial)
        TaughtPhrases.load(model).save(files)
        built.model_copy(update=own).write(files / MANIFEST_FILE)


def _name(profile: Profile) -> str:
    return "model.plan" if profile.target == "tensorrt" else "model.onnx"


def _identity(model: Path, profile: Profile) -> str:
    identity = [model_fingerprint(model), profile.model_dump_json(), definition(*_GRAPH_SOURCES)]
    if profile.target == "tensorrt":
        identity += [describe_library(), cuda.gpu_name() or ""]
    return fingerprint(*identity)


def cached_graph(name: str, identity: str, make: Callable[[Path], None]) -> Path:
    """A file that `make` writes once for each `identity`, whole or not at all."""
    engines = engine_cache()
    output = engines / identity / name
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


def definition(*sources: str) -> str:
    """Changes with the package's files of these patterns, and with a backbone from a folder."""
    code = (file.read_bytes() for pattern in sources for file in sorted(_PACKAGE.glob(pattern)))
    folders = filter(None, map(os.environ.get, (BACKBONE_VARIABLE, SIGLIP_VARIABLE)))
    weights = sorted(file for each in folders for file in Path(each).glob("*") if file.is_file())
    return fingerprint(*code, *map(stamp, weights))
