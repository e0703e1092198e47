"""Training the backbone's last layers too. Nothing can be cached then, so it is for a GPU."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from stream_hoi.model.regions import RegionEncoder, Regions
from stream_hoi.model.store import FrozenWeights
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.features import Clip, sample_frames


@dataclass(frozen=True)
class _LiveClip(Clip):
    perception: RegionEncoder

    def regions(self) -> Regions:
        frames = [frame.patches() for frame in sample_frames(self.example)]
        device = self.perception.finder.nouns.device
        columns = zip(*((frame.pixels, frame.positions) for frame in frames), strict=True)
        return self.perception(*(torch.tensor(np.stack(c), device=device) for c in columns))


class Unfrozen:
    def __init__(self, frozen: FrozenWeights, layers: int, device: torch.device) -> None:
        self._frozen = frozen
        self._perception = frozen.region_encoder().to(device)
        self.layers = self._perception.tower.layers[-layers:].requires_grad_()

    def live(self, corpus: Corpus) -> Corpus:
        """The same corpus, with features that are computed whenever they are asked for."""

        def clips(cached: tuple[Clip, ...]) -> tuple[Clip, ...]:
            return tuple(_LiveClip(**vars(clip), perception=self._perception) for clip in cached)

        return replace(corpus, parts=tuple(replace(p, clips=clips(p.clips)) for p in corpus.parts))

    def frozen_again(self) -> FrozenWeights:
        weights = self._perception.cpu().tower.named_parameters()
        tuned = {name: weight.detach().half() for name, weight in weights if weight.requires_grad}
        return replace(self._frozen, tuned=self._frozen.tuned | tuned)
