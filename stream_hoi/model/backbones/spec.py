"""The facts about a backbone that the rest of the product needs. It imports no torch."""

from fnmatch import fnmatchcase

from pydantic import Field

from stream_hoi.settings import Settings

BACKBONE_VARIABLE, SIGLIP_VARIABLE = "STREAM_HOI_BACKBONE", "STREAM_HOI_SIGLIP"
"""Each may name a folder with the checkpoint's files, to be used in place of the hub."""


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


class SiglipSpec(Settings):
    """The origin and sizes of the image-text model that embeds crops of people."""

    repository: str
    """On the Hugging Face hub, or else the absolute path of a folder."""
    revision: str = ""
    side: int = Field(ge=1)
    """Of a crop, in pixels."""
    patch: int = Field(ge=1)
    width: int = Field(ge=1)
    heads: int = Field(ge=1)
    depth: int = Field(ge=1)
    text_length: int = Field(ge=1)
    """The tokens that every caption is padded to."""


SIGLIP = SiglipSpec(
    repository="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    side=224,
    patch=16,
    width=768,
    heads=12,
    depth=12,
    text_length=64,
)
