"""Finds a backbone's implementation by the name in its spec.

A model's files hold only that name, so opening a stranger's model never imports code that it chose.
"""

import os
from pkgutil import resolve_name

from stream_hoi.errors import EngineError
from stream_hoi.model.backbones.base import Backbone
from stream_hoi.model.backbones.spec import OWLVIT, BackboneSpec

EXTRA_VARIABLE = "STREAM_HOI_EXTRA_BACKBONES"
"""Adds backbones from outside the package, as `name=module:Class` with commas between them."""

_BUILT_IN = {OWLVIT.name: "stream_hoi.model.backbones.owlvit:OwlVit"}


def load_backbone(spec: BackboneSpec) -> Backbone:
    known = _extra_backbones() | _BUILT_IN
    if spec.name not in known:
        raise EngineError(
            f"The model needs the backbone {spec.name!r}, and this release has only "
            f"{', '.join(known)}. Upgrade stream-hoi, or name its class in {EXTRA_VARIABLE}."
        )
    try:
        backbone: Backbone = resolve_name(known[spec.name])()
    except (ImportError, AttributeError, ValueError) as error:
        raise EngineError(f"Cannot load the backbone {known[spec.name]!r}: {error}.") from error
    if differing := [key for key, value in spec if getattr(backbone.spec, key) != value]:
        raise EngineError(
            f"The model was made with another {spec.name} than this one: they differ in "
            f"{', '.join(differing)}. Copy its model.json again, or train it again."
        )
    return backbone


def _extra_backbones() -> dict[str, str]:
    entries = (entry.partition("=") for entry in os.environ.get(EXTRA_VARIABLE, "").split(","))
    return {name.strip(): target.strip() for name, _, target in entries if name.strip()}
