"""The frozen half of the model: patches in, regions out."""

import torch
from torch import Tensor, nn

from stream_hoi.model.backbone import ImageTower, Kept, Tokens
from stream_hoi.model.regions import RegionFinder, Regions


class Perception(nn.Module):
    """The tower may be in half precision. Everything after it is float32."""

    def __init__(self, tower: ImageTower, finder: RegionFinder) -> None:
        super().__init__()
        self.tower = tower
        self.finder = finder

    def forward(self, patches: Tensor, positions: Tensor) -> Regions:
        tokens, _ = self.tower(patches, positions)
        return self.finder(Tokens(*(part.float() for part in tokens)), positions)

    def update(
        self, patches: Tensor, positions: Tensor, kept: Kept, wanted: Tensor
    ) -> tuple[Regions, Tensor, Tensor]:
        """The regions of a frame made of new patches and kept ones.

        Also returns stacked `Kept.attention` and the `Kept.tokens` of the `wanted` [K] new ones.
        """
        new, attention = self.tower(patches, positions, kept)
        rows = new.rows()
        tokens = Tokens.from_rows(new.scene, torch.cat([rows, kept.tokens], dim=1))
        attention = [part.index_select(2, wanted + 1) for part in attention]
        return (
            self.finder(tokens, torch.cat([positions, kept.positions], dim=1)),
            torch.stack(attention, dim=1).to(kept.attention[0].dtype),
            rows.index_select(1, wanted),
        )
