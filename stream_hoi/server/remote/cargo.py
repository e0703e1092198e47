"""A model on its way to the workers."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stream_hoi.engine.engine import Engine
from stream_hoi.engine.loading import load_engine
from stream_hoi.errors import EngineError
from stream_hoi.files import fingerprint, stamp
from stream_hoi.model.config import DEFAULT_MODEL, MODEL_FILES, ModelConfig


@dataclass(frozen=True)
class Cargo:
    """A model folder travels, and each worker builds the engine that suits its machine.

    A built engine is large and fits one kind of machine, so workers read it at the same path.
    """

    model: dict[str, bytes] | Path
    runtime: str | None

    @classmethod
    def of(cls, engine: Path | None, runtime: str | None) -> Self:
        if not (path := engine or DEFAULT_MODEL).exists():
            raise EngineError(f"The engine {path} does not exist.")
        if path.is_file():
            return cls(path.resolve(), runtime)
        ModelConfig.of(path)
        return cls({name: (path / name).read_bytes() for name in MODEL_FILES}, runtime)

    @property
    def identity(self) -> str:
        parts = [stamp(self.model)] if isinstance(self.model, Path) else self.model.values()
        return fingerprint(str(self.runtime), *parts)

    def load(self) -> Engine:
        if isinstance(self.model, Path):
            return load_engine(self.model, self.runtime)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.model.items():
                Path(folder, name).write_bytes(content)
            return load_engine(Path(folder), self.runtime)
