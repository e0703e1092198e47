"""Cached clips, put together for one step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stream_hoi.model.config import WindowSpec
from stream_hoi.model.heads.base import Head, Scores
from stream_hoi.model.regions import Regions
from stream_hoi.pipeline.window import causal_visibility
from stream_hoi.training.features.cache import Clip


@dataclass(frozen=True)
class ClipBatch:
    """The features of one step: T scored frames, out of the A frames of some clips."""

    clips: Sequence[Clip]
    regions: Regions  # [T, ...]
    owners: Tensor  # [T], the clip of each frame, in rising order
    scenes: Tensor  # [A, scene]
    visible: Tensor  # [T, A], which frames each one attends to
    chosen: Sequence[Tensor]  # Which of each clip's frames are scored

    def scores(self, head: Head, queries: Tensor) -> Scores:
        return head(self.regions, head.entry(self.scenes), self.visible, queries)

    def motion(self) -> tuple[Tensor, list[int]]:
        """The frames' optical flow, and their numbers in their videos."""
        each = (
            [part[rows] for part in clip.motion()]
            for clip, rows in zip(self.clips, self.chosen, strict=True)
        )
        flow, numbers = map(torch.cat, zip(*each, strict=True))
        return flow.to(self.owners.device).float(), numbers.tolist()

    @property
    def membership(self) -> Tensor:
        """[clips, T] of booleans."""
        return torch.arange(len(self.clips), device=self.owners.device)[:, None] == self.owners


def collate(
    clips: Sequence[Clip],
    window: WindowSpec | None,
    device: torch.device,
    frames: int | None = None,
) -> ClipBatch:
    """Score `frames` random frames of each clip, or all. With no window, a frame sees its clip."""
    parts, scenes, blocks, picks = [], [], [], []
    for clip in clips:
        count, regions = len(clip.times), clip.regions()
        chosen = torch.randperm(count)[:frames].sort().values if frames else torch.arange(count)
        visible = causal_visibility(window, clip.times) if window else 1 - np.eye(count)
        parts.append([part[chosen] for part in regions])
        picks.append(chosen)
        scenes.append(regions.scene)
        blocks.append(torch.tensor(visible)[chosen])
    counts = torch.tensor([len(block) for block in blocks])
    return ClipBatch(
        clips,
        Regions(*(torch.cat(part).to(device).float() for part in zip(*parts, strict=True))),
        torch.arange(len(clips)).repeat_interleave(counts).to(device),
        torch.cat(scenes).to(device).float(),
        torch.block_diag(*blocks).to(device).float(),
        picks,
    )


@torch.no_grad()
def sample_regions(clips: Sequence[Clip], count: int = 400) -> Regions:
    """One frame each of some of the clips, to take statistics from."""
    sample = [clips[i] for i in torch.randperm(len(clips))[:count]]
    return collate(sample, None, torch.device("cpu"), frames=1).regions
