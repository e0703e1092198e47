"""A model in a form that can be sent to another machine."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.loading import load_engine, parse_runtime
from stream_hoi.errors import EngineError
from stream_hoi.files import fingerprint, stamp
from stream_hoi.model.config import DEFAULT_MODEL, MODEL_FILES, ModelConfig
from stream_hoi.model.taught import TAUGHT_FILE


@dataclass(frozen=True)
class ModelBundle:
    """A model in the form in which it is sent to workers.

    A model folder's files are sent, and each worker builds the engine that suits its machine. A
    built engine is large and fits one kind of machine, so workers read it at the same path.
    """

    model: dict[str, bytes] | Path
    runtime: str | None

    @classmethod
    def of(cls, engine: Path | None, runtime: str | None) -> Self:
        parse_runtime(runtime)
        if not (path := engine or DEFAULT_MODEL).exists():
            raise EngineError(f"The engine {path} does not exist.")
        if path.is_file():
            return cls(path.resolve(), runtime)
        ModelConfig.of(path)
        files = (path / name for name in (*MODEL_FILES, TAUGHT_FILE))
        return cls({file.name: file.read_bytes() for file in files if file.exists()}, runtime)

    @property
    def identity(self) -> str:
        """A fingerprint of the model and the runtime."""
        parts = [stamp(self.model)] if isinstance(self.model, Path) else self.model.values()
        return fingerprint(str(self.runtime), *parts)

    def load(self) -> Engine:
        if isinstance(self.model, Path):
            return load_engine(self.model, self.runtime)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.model.items():
                Path(folder, name).write_bytes(content)
            return load_engine(Path(folder), self.runtime)
