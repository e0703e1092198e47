"""The facts about a backbone that the rest of the product needs. It imports no torch."""

from fnmatch import fnmatchcase

from pydantic import Field

from stream_hoi.settings import Settings


class BackboneSpec(Settings):
    """A backbone's name, origin and sizes, as stored with every model that is built on it."""

    name: str
    """Its key in the registry."""
    repository: str = ""
    """Where its weights are on the Hugging Face hub. Empty if it downloads nothing."""
    revision: str = ""
    """The commit of that repository."""
    patch: int = Field(ge=1)
    """The side of a patch, in pixels."""
    grid: int = Field(ge=1)
    """The side of the square canvas, in patches."""
    feature_width: int = Field(ge=1)
    embedding_width: int = Field(ge=1)
    """Of the space that patches and texts share."""
    heads: int = Field(ge=1)
    depth: int = Field(ge=1)
    """The image tower's attention layers."""
    quantized_layers: tuple[str, ...]
    """Glob patterns of the image tower's linear layers that may run in INT8."""

    @property
    def canvas(self) -> int:
        """The side of the canvas, in pixels."""
        return self.patch * self.grid

    @property
    def patch_bytes(self) -> int:
        return self.patch * self.patch * 3

    @property
    def token_width(self) -> int:
        """Of one of `Tokens.rows`: a feature, a box, an embedding and an offset."""
        return self.feature_width + 4 + self.embedding_width + 1

    @property
    def kv_cache_shape(self) -> tuple[int, int, int, int]:
        """A `KVCache`'s number of planes, their heads, a head's width and `token_width`."""
        return 2 * self.depth, self.heads, self.feature_width // self.heads, self.token_width

    def quantizes(self, layer: str) -> bool:
        """Whether the image tower's linear layer of this name may run in INT8."""
        return any(fnmatchcase(layer, pattern) for pattern in self.quantized_layers)


OWLVIT = BackboneSpec(
    name="owlvit-base-patch32",
    repository="google/owlvit-base-patch32",
    revision="cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    patch=32,
    grid=24,
    feature_width=768,
    embedding_width=512,
    heads=12,
    depth=12,
    quantized_layers=("layers.*",),
)
