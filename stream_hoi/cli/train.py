"""`stream-hoi train`, which is also `python -m stream_hoi.training`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError


def train(
    data: Annotated[
        Path,
        Option(help="Folders named like ride_bicycle, or a CSV of file,verb,object or captions."),
    ],
    output: Annotated[Path, Option(help="The model folder to write.")],
    recipe: Annotated[Path | None, Option(help="A recipe, as in training/.")] = None,
    start: Annotated[
        Path | None, Option("--from", help="The model to start from. Left out: the default model.")
    ] = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Start with a new head.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model in --output.")] = False,
    ray: common.RayOption = None,
) -> None:
    """Teach a model from labelled clips and images. No boxes are needed."""
    from stream_hoi.model.config import DEFAULT_MODEL
    from stream_hoi.training.recipe import Recipe
    from stream_hoi.training.run import train

    if start and from_scratch:
        raise InputError("Give --from or --from-scratch, not both.")
    plan = Recipe.read(recipe) if recipe else Recipe()
    if start or from_scratch:
        plan = plan.model_copy(update={"from_scratch": from_scratch})
    train(data, output, plan, start or DEFAULT_MODEL, overwrite=overwrite, ray=ray)
