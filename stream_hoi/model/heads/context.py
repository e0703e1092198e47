"""The contextual frame feature of Li et al. (section 3.2), over a window of other frames."""

import torch
from torch import Tensor, nn

from stream_hoi.model.transformer import MASKED

KEY = 32


class TemporalContext(nn.Module):
    """x_t = sum over t' of softmax(query_t . key_t') value_t', with t among the t'."""

    def __init__(self, width: int, value: nn.Module) -> None:
        super().__init__()
        self.query = nn.Linear(width, KEY)
        self.key = nn.Linear(width, KEY)
        self.value = value

    def entry(self, frames: Tensor) -> Tensor:
        """All that other frames need of frames [B, width]: the key, then the value."""
        return torch.cat([self.key(frames), self.value(frames)], dim=-1)

    def forward(self, frames: Tensor, window: Tensor, visible: Tensor) -> Tensor:
        """Attend to each frame itself, and to the entries where visible [B, W] is 1.

        The window is [B, W, entry] when streaming, and [W, entry] when whole clips share it.
        """
        query, own = self.query(frames)[:, None] / KEY, self.entry(frames)[:, None]
        to_own = (query * own[..., :KEY]).sum(-1, keepdim=True)
        to_others = query @ window[..., :KEY].mT + (1 - visible[:, None]) * MASKED
        weights = torch.cat([to_own, to_others], dim=-1).softmax(-1)
        mixed = weights[..., :1] * own[..., KEY:] + weights[..., 1:] @ window[..., KEY:]
        return mixed[:, 0]
