"""The pre-norm transformer layer that the image and text towers share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

MASKED = -1e4
"""Added to a logit to remove it from a softmax. Finite, so that it is safe in FP16."""


def quick_gelu(values: Tensor) -> Tensor:
    return values * torch.sigmoid(1.702 * values)


class Layer(nn.Module):
    """Self-attention and an MLP. The defaults are CLIP's."""

    def __init__(
        self,
        width: int,
        heads: int,
        activation: Callable[[Tensor], Tensor] = quick_gelu,
        epsilon: float = 1e-5,
    ) -> None:
        super().__init__()
        self.heads, self.activation = heads, activation
        self.attention_norm = nn.LayerNorm(width, epsilon)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.merge = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, epsilon)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)

    def forward(
        self, tokens: Tensor, mask: Tensor | None = None, cached: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """Map tokens [B, N, width] to the same shape, and return their keys and values too.

        Those are [B, heads, N, width / heads]. The tokens also attend to the `cached` keys and
        values of M others, if any. The additive mask fits [B, heads, N, N + M].
        """
        normed = self.attention_norm(tokens)
        query, *own = (
            project(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        key, value = own
        if cached:
            key, value = (
                torch.cat([a, b.to(a.dtype)], 2) for a, b in zip(own, cached, strict=True)
            )
        attended = scaled_dot_product_attention(query, key, value, mask)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        hidden = self.expand(self.mlp_norm(tokens))
        return tokens + self.contract(self.activation(hidden)), own
