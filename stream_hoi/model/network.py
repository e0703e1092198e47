"""The graphs that engines run: for frames, with or without reuse, for actions and for queries."""

from torch import Tensor, nn

from stream_hoi.model.backbones.base import KVCache, TextTower
from stream_hoi.model.heads.actions.head import ActionHead
from stream_hoi.model.heads.base import Head
from stream_hoi.model.phrases import embed_phrases
from stream_hoi.model.regions import RegionEncoder, Regions

CANDIDATES = 2
"""Objects that are reported for each person and query."""


def detect(
    head: Head, regions: Regions, window: Tensor, visible: Tensor, queries: Tensor
) -> tuple[Tensor, ...]:
    """The fields of `engine.Detections`, each with the batch in front."""
    scores = head(regions, window, visible, queries)
    best, objects = scores.triplets.transpose(2, 3).topk(CANDIDATES)
    return (
        best.exp(),
        objects.int(),
        scores.people.sigmoid(),
        scores.person_boxes,
        scores.object_boxes,
        head.entry(regions.scene),
    )


class FrameNetwork(nn.Module):
    """A pure function of frames, their streams' windows and encoded queries.

    With `shares`, it returns the frames' Regions last, for an ActionNetwork.
    """

    def __init__(self, perception: RegionEncoder, head: Head, *, shares: bool = False) -> None:
        super().__init__()
        self.perception = perception
        self.head = head
        self.shared = slice(None if shares else 0)

    def forward(
        self, patches: Tensor, positions: Tensor, window: Tensor, visible: Tensor, queries: Tensor
    ) -> tuple[Tensor, ...]:
        regions = self.perception(patches, positions)
        return *detect(self.head, regions, window, visible, queries), *regions[self.shared]


class ReusingNetwork(nn.Module):
    """The same function of a frame whose unchanged patches are given as they were last encoded."""

    def __init__(self, network: FrameNetwork) -> None:
        super().__init__()
        self.perception, self.head, self.shared = network.perception, network.head, network.shared

    def forward(
        self,
        patches: Tensor,
        positions: Tensor,
        window: Tensor,
        visible: Tensor,
        queries: Tensor,
        kept_attention: list[Tensor],
        kept_tokens: Tensor,
        kept_positions: Tensor,
        wanted: Tensor,
    ) -> tuple[Tensor, ...]:
        kept = KVCache(kept_attention, kept_tokens, kept_positions)
        regions, *to_keep = self.perception.update(patches, positions, kept, wanted)
        return (
            *detect(self.head, regions, window, visible, queries),
            *to_keep,
            *regions[self.shared],
        )


class ActionNetwork(nn.Module):
    """Regions, field by field, and optical flow to actors."""

    def __init__(self, head: ActionHead) -> None:
        super().__init__()
        self.head = head

    def forward(
        self,
        scene: Tensor,
        person_mask: Tensor,
        bodies: Tensor,
        features: Tensor,
        boxes: Tensor,
        embeddings: Tensor,
        offsets: Tensor,
        salience: Tensor,
        flow: Tensor,
    ) -> tuple[Tensor, ...]:
        regions = Regions(
            scene, person_mask, bodies, features, boxes, embeddings, offsets, salience
        )
        return self.head(regions, flow)


class QueryNetwork(nn.Module):
    """Token ids to encoded queries, and to the embeddings of their nouns."""

    def __init__(self, tower: TextTower, head: Head) -> None:
        super().__init__()
        self.tower = tower
        self.head = head

    def forward(self, texts: Tensor, uses: Tensor, verbs: Tensor) -> tuple[Tensor, Tensor]:
        phrases = embed_phrases(self.tower, texts, uses, verbs)
        return self.head.encode(phrases), phrases.nouns
