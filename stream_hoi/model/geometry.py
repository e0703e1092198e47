"""How two boxes lie to each other. Boxes are xyxy, and their leading dimensions broadcast."""

import torch
from torch import Tensor

LAYOUT = 25
"""Length of `layout`'s description."""

_SMALLEST = 2e-3  # A side of about a pixel and a half.


def sides(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=_SMALLEST)


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: Tensor) -> Tensor:
    width, height = sides(boxes).unbind(-1)
    return width * height


def intersection(first: Tensor, second: Tensor) -> Tensor:
    width, height = _shared_sides(first, second).clamp(min=0).unbind(-1)
    return width * height


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    return shared / (area(first) + area(second) - shared)


def gap(person: Tensor, thing: Tensor) -> Tensor:
    """The distance between the boxes' edges, over the person's diagonal."""
    return _shared_sides(person, thing).clamp(max=0).norm(dim=-1) / sides(person).norm(dim=-1)


def layout(person: Tensor, thing: Tensor) -> Tensor:
    """Where the object is and how large, as seen from the person: [..., LAYOUT]."""
    person, thing = torch.broadcast_tensors(person, thing)
    own, other = sides(person), sides(thing)
    offset = centres(thing) - centres(person)
    # Left and right mean the same, so the object is mirrored onto the person's right.
    offset = torch.cat([offset[..., :1].abs(), offset[..., 1:]], dim=-1)
    shared = intersection(person, thing)
    ratios = [shared / area(person), shared / area(thing), iou(person, thing), gap(person, thing)]
    stretch = (own[..., :1] / own[..., 1:]).log(), (other[..., :1] / other[..., 1:]).log()
    return torch.cat(
        [
            torch.asinh(2 * offset / own),
            torch.asinh(2 * (offset - other / 2) / own),
            torch.asinh(2 * (offset + other / 2) / own),
            torch.asinh(2 * offset / other),
            torch.asinh(3 * offset / own.norm(dim=-1, keepdim=True)),
            (other / own).log(),
            own.log() + 1,
            other.log() + 2,
            *stretch,
            2 * torch.stack(ratios, dim=-1).clamp(max=2),
            torch.asinh(8 * _shared_sides(person, thing) / own) / 2,
            (area(thing) / area(person)).log()[..., None] / 2,
        ],
        dim=-1,
    )


def _shared_sides(first: Tensor, second: Tensor) -> Tensor:
    """Width and height of the overlap, negative where the boxes are apart."""
    near = torch.maximum(first[..., :2], second[..., :2])
    return torch.minimum(first[..., 2:], second[..., 2:]) - near
