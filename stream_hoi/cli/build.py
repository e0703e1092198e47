"""`stream-hoi build`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_hoi.progress import console


def build(
    output: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="The engine to write: model.plan (TensorRT), model.onnx (any CPU) or model.xml "
            "(OpenVINO).",
        ),
    ],
    model: Annotated[
        Path | None,
        Argument(metavar="MODEL_DIR", help="A model folder. Left out: the default model."),
    ] = None,
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML build profile, as in engines/.")
    ] = None,
) -> None:
    """Compile a model to an engine."""
    from stream_hoi.engine.cache import build_or_copy
    from stream_hoi.engine.manifest import Profile, companion
    from stream_hoi.model.config import DEFAULT_MODEL

    build_or_copy(model or DEFAULT_MODEL, output, Profile.read(profile) if profile else None)
    console.print(f"Built {output}. Keep the folder {companion(output)} beside it.")
