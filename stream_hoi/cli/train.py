"""`stream-hoi train`, which is also `python -m stream_hoi.training`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stream_hoi.cli import common
from stream_hoi.errors import InputError


def train(
    output: Annotated[Path, Option(metavar="FOLDER", help="The model folder to write.")],
    data: Annotated[
        Path | None,
        Option(help="Folders named like ride_bicycle, or a CSV of file,verb,object or captions."),
    ] = None,
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="A recipe, as in training/.")
    ] = None,
    start: Annotated[
        Path | None,
        Option(
            "--from", metavar="FOLDER", help="The model to start from. Left out: the default model."
        ),
    ] = None,
    from_scratch: Annotated[
        bool,
        Option(
            "--from-scratch",
            help="Use the pretrained backbones and --data, if any, and no other data.",
        ),
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model in --output.")] = False,
    ray: common.RayOption = None,
) -> None:
    """Teach a model from labelled clips and images. No boxes are needed."""
    from stream_hoi.extras import require_train_extra

    require_train_extra("Training")
    from stream_hoi.model.config import DEFAULT_MODEL
    from stream_hoi.training.recipe import Recipe
    from stream_hoi.training.run import train, write_untrained

    if start and from_scratch:
        raise InputError("Give --from or --from-scratch, not both.")
    if data is None:
        if recipe or not from_scratch:
            raise InputError("Give --data: folders of clips, or a table of their labels.")
        write_untrained(output, DEFAULT_MODEL, overwrite=overwrite)
        return
    plan = Recipe.read(recipe) if recipe else Recipe()
    if start or from_scratch:
        plan = plan.model_copy(update={"from_scratch": from_scratch})
    train(data, output, plan, start or DEFAULT_MODEL, overwrite=overwrite, ray=ray)
