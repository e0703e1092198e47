"""From a frame's patches to the few regions that could be a person or an object.

Nothing here depends on the queries or is changed by retraining, so its output can be cached.
"""

from importlib.resources import files
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from stream_hoi.model import geometry
from stream_hoi.model.backbones.base import ImageTower, KVCache, Tokens, padding_mask
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.patches import NO_PATCH
from stream_hoi.model.transformer import MASKED
from stream_hoi.model.weights import ANCHORS

PEOPLE = 8
OBJECTS = 48
MASK_CELLS = 2
"""Mask cells along a patch's side."""

_GENERIC_BONUS = 1.0  # `object` and `thing` score lower than a right name, but fit anything.
_SAME_PERSON_IOU = 0.6
_SHORTLIST = PEOPLE + OBJECTS


class Regions(NamedTuple):
    """R = PEOPLE + OBJECTS regions of each frame, the people first and each kind best first.

    F and E are the backbone's feature and embedding widths.
    """

    scene: Tensor  # [B, 2 * F + nouns]: class token, mean patch, each noun's best logit
    person_mask: Tensor  # [B, grid * MASK_CELLS, grid * MASK_CELLS], probabilities on the canvas
    bodies: Tensor  # [B, PEOPLE, F], the mean of the patches inside each person's box
    features: Tensor  # [B, R, F]
    boxes: Tensor  # [B, R, 4]
    embeddings: Tensor  # [B, R, E]
    offsets: Tensor  # [B, R]
    salience: Tensor  # [B, R], the logit of `person`, or of an object's best name


def default_nouns() -> list[str]:
    return [*ANCHORS, *files(__package__).joinpath("nouns.txt").read_text().splitlines()]


class RegionFinder(nn.Module):
    """Picks a frame's likeliest people and objects from its tokens, by a fixed list of nouns."""

    def __init__(self, spec: BackboneSpec, nouns: int) -> None:
        super().__init__()
        self.spec = spec
        self.nouns = nn.Buffer(normalize(torch.randn(nouns, spec.embedding_width), dim=-1))
        self.mask = nn.Linear(spec.feature_width, MASK_CELLS**2)

    @property
    def scene_width(self) -> int:
        """Of `Regions.scene`."""
        return 2 * self.spec.feature_width + len(self.nouns)

    def forward(self, tokens: Tokens, positions: Tensor) -> Regions:
        offsets = tokens.offsets + padding_mask(positions, tokens.offsets.dtype)
        named = tokens.embeddings @ self.nouns.T + offsets[..., None]  # [B, N, nouns]
        person = named[..., 0]
        generic = named[..., 1 : len(ANCHORS)].amax(-1) + _GENERIC_BONUS
        thing = torch.maximum(named.amax(-1), generic)

        people = best_distinct(tokens.boxes, person, PEOPLE, _SAME_PERSON_IOU)
        person_boxes, person_logits = take(tokens.boxes, people), person.gather(1, people)
        reach = _within_reach(person_boxes, person_logits, tokens.boxes)
        objects = (thing + reach).topk(OBJECTS).indices
        chosen = torch.cat([people, objects], dim=1)

        real = (positions != NO_PATCH).to(named.dtype)[:, None]  # [B, 1, N]
        areas = torch.cat([real, real * _covered(person_boxes, positions, self.spec.grid)], dim=1)
        pooled = areas @ tokens.features / areas.sum(-1, keepdim=True).clamp(min=1)
        return Regions(
            scene=torch.cat([tokens.scene, pooled[:, 0], named.amax(1)], dim=-1),
            person_mask=_paint(
                torch.sigmoid(self.mask(tokens.features)), positions, self.spec.grid
            ),
            bodies=pooled[:, 1:],
            features=take(tokens.features, chosen),
            boxes=take(tokens.boxes, chosen),
            embeddings=take(tokens.embeddings, chosen),
            offsets=offsets.gather(1, chosen),
            salience=torch.cat([person_logits, thing.gather(1, objects)], dim=1),
        )


class RegionEncoder(nn.Module):
    """The frozen half of the model, from patches to regions: an image tower and a region finder.

    The tower may be in half precision. Everything after it is float32.
    """

    def __init__(self, tower: ImageTower, finder: RegionFinder) -> None:
        super().__init__()
        self.tower = tower
        self.finder = finder

    def forward(self, patches: Tensor, positions: Tensor) -> Regions:
        tokens, _ = self.tower(patches, positions)
        return self.finder(Tokens(*(part.float() for part in tokens)), positions)

    def update(
        self, patches: Tensor, positions: Tensor, cache: KVCache, wanted: Tensor
    ) -> tuple[Regions, Tensor, Tensor]:
        """The regions of a frame made of new patches and cached ones.

        Also returns the stacked `attention` and the `tokens` to cache of the `wanted` [K] new ones.
        """
        new, attention = self.tower(patches, positions, cache)
        rows = new.rows()
        tokens = Tokens.from_rows(self.tower.spec, new.scene, torch.cat([rows, cache.tokens], 1))
        attention = [part.index_select(2, wanted + 1) for part in attention]
        return (
            self.finder(tokens, torch.cat([positions, cache.positions], dim=1)),
            torch.stack(attention, dim=1).to(cache.attention[0].dtype),
            rows.index_select(1, wanted),
        )


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Rows [B, K, C] of values [B, N, C]."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[-1]))


def best_distinct(boxes: Tensor, logits: Tensor, count: int, same_iou: float) -> Tensor:
    """The best boxes that repeat no better one. A form of NMS that TensorRT builds."""
    logits, shortlist = logits.topk(min(4 * count, _SHORTLIST))
    boxes = take(boxes, shortlist)
    overlaps = geometry.iou(boxes[:, :, None], boxes[:, None]).tril(-1).amax(-1)
    repeated = (overlaps > same_iou).to(logits.dtype)
    return shortlist.gather(1, (logits + repeated * MASKED).topk(count).indices)


def _within_reach(people: Tensor, logits: Tensor, boxes: Tensor) -> Tensor:
    """A logit bonus [B, N] for being near a likely person, which helps in a cluttered room."""
    gaps = geometry.gap(people[:, :, None], boxes[:, None])
    return (logsigmoid(logits)[..., None] / 2 - (6 * gaps).clamp(max=2.5)).amax(1)


def _covered(boxes: Tensor, positions: Tensor, grid: int) -> Tensor:
    """Whether each of boxes [B, K, 4] touches each patch: [B, K, N] of zeros and ones."""
    corners = torch.cartesian_prod(*2 * [torch.arange(grid, device=boxes.device)]).flip(-1) / grid
    corner = corners[positions.clamp(min=0)][:, None]
    boxes = boxes[:, :, None]
    touches = (corner + 1 / grid > boxes[..., :2]) & (corner < boxes[..., 2:])
    return touches.to(boxes.dtype).amin(-1)


def _paint(cells: Tensor, positions: Tensor, grid: int) -> Tensor:
    """Lay each patch's cells [B, N, MASK_CELLS ** 2] on an empty canvas."""
    slots = torch.arange(grid * grid, device=positions.device, dtype=positions.dtype)
    canvas = (slots[:, None] == positions[:, None]).to(cells.dtype) @ cells
    canvas = canvas.reshape(-1, grid, grid, MASK_CELLS, MASK_CELLS).transpose(2, 3)
    return canvas.reshape(-1, grid * MASK_CELLS, grid * MASK_CELLS)
