"""The losses of Li et al. 2021, by equation. Each gives one value for each of T frames."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

NEGATIVE_REGIONS = 15
KEPT_FRAMES = 0.7


def contrastive(
    anchor: Tensor, positive: Tensor, negatives: Tensor, temperature: float = 1.0
) -> Tensor:
    """Equation 1, on unit features [T, D], [T, D] and [T, N, D].

    The positive stays in the denominator, as in the authors' code, which bounds the loss below.
    Cosines are divided by the `temperature`. At 1, as the equation is printed, a perfect match
    costs little less than a random one.
    """
    anchor = normalize(anchor, dim=-1)
    candidates = normalize(torch.cat([positive[:, None], negatives], dim=1), dim=-1)
    similarity = (candidates @ anchor[..., None]).squeeze(-1) / temperature
    return -similarity[:, 0] + similarity.logsumexp(dim=1)


def attended(attention: Tensor, features: Tensor) -> Tensor:
    """Equation 2: features [T, N, D] weighted by attention [T, N]."""
    return (attention[..., None] * features).sum(dim=1)


def alignment(feature: Tensor, words: Tensor, target: Tensor, temperature: float = 1.0) -> Tensor:
    """One term of equation 3: features [T, D] against their own of the words [V, D]."""
    others = torch.arange(len(words) - 1, device=target.device)
    others = others + (others >= target[:, None])
    return contrastive(feature, words[target], words[others], temperature)


def temporal(
    features: Tensor, attention: Tensor, partners: Tensor, temperature: float = 1.0
) -> Tensor:
    """Equation 4: a frame's most attended object against its partner frame's, and its own rest.

    Features are [T, N, D], attention is [T, N], and partners [T] index frames of the same clip.
    """
    frames = torch.arange(len(features), device=features.device)
    chosen = attention.argmax(dim=1)
    draw = torch.rand_like(attention).index_put((frames, chosen), attention.new_tensor(-1.0))
    rest = draw.topk(min(NEGATIVE_REGIONS, features.shape[1] - 1)).indices
    selected = features[frames, chosen]
    return contrastive(selected, selected[partners], features[frames[:, None], rest], temperature)


def mean_of_best(losses: Tensor) -> Tensor:
    """The mean over the frames that fit best, since the object is not in view in all of them."""
    return losses.topk(math.ceil(KEPT_FRAMES * len(losses)), largest=False).values.mean()


def sparsity(person_attention: Tensor, object_attention: Tensor) -> Tensor:
    """Equation 7, on attention [T, N]."""
    return -person_attention.norm(dim=1).log() - object_attention.norm(dim=1).log()


def classification(logits: Tensor, present: Tensor) -> Tensor:
    """Equation 8, where p = sigmoid(logits) and y = present."""
    return -(present * logsigmoid(logits) + (1 - present) * logsigmoid(-logits))
