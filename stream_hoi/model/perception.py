"""The frozen half of the model: patches in, regions out."""

from torch import Tensor, nn

from stream_hoi.model.backbone import ImageTower, Tokens
from stream_hoi.model.regions import RegionFinder, Regions


class Perception(nn.Module):
    """The tower may be in half precision. Everything after it is float32."""

    def __init__(self, tower: ImageTower, finder: RegionFinder) -> None:
        super().__init__()
        self.tower = tower
        self.finder = finder

    def forward(self, patches: Tensor, positions: Tensor) -> Regions:
        tokens = Tokens(*(part.float() for part in self.tower(patches, positions)))
        return self.finder(tokens, positions)
