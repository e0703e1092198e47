"""The two-stream network of figure 2, and the variants that the paper compares it with."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from stream_hoi.model import geometry
from stream_hoi.model.backbones.spec import BackboneSpec
from stream_hoi.model.config import ActionDesign, ActionLabels
from stream_hoi.model.heads.actions.objectives import OBJECTIVES, LogProbabilities
from stream_hoi.model.heads.actions.proposals import Proposals, shifted
from stream_hoi.model.heads.actions.streams import WIDTH, Appearance, Motion, overlap_weights
from stream_hoi.model.heads.layers import mlp, zero_init
from stream_hoi.model.regions import Regions, take

_NAME_GAIN, _NAME_BIAS = 2.0, 3.0


class ClassifierOutput(NamedTuple):
    """One classifier's outputs for R regions."""

    log_probs: LogProbabilities
    offsets: Tensor  # [B, R, O, 4], the paper's u: a box regression for each object
    fused: Tensor  # [B, R, WIDTH]


class NetworkOutput(NamedTuple):
    """What one network made of B frames."""

    proposals: list[Proposals]  # of each stream
    boxes: Tensor  # [B, R, 4], the union of the streams' best proposals
    classified: list[ClassifierOutput]  # one, or one for each stream if they are fused late


class Classifier(nn.Module):
    """The fully connected layer that fuses streams, and all that follows it."""

    def __init__(self, streams: int, objective: str, labels: ActionLabels) -> None:
        super().__init__()
        self.objective = OBJECTIVES[objective](labels)
        self.fuse = nn.Sequential(nn.Linear(streams * WIDTH, WIDTH), nn.ReLU())
        self.classify = zero_init(mlp(WIDTH, self.objective.outputs))
        self.regress = zero_init(mlp(WIDTH, 4 * len(labels.objects)))

    def forward(self, pooled: Sequence[Tensor], prior: Tensor) -> ClassifierOutput:
        fused = self.fuse(torch.cat(list(pooled), dim=-1))
        offsets = self.regress(fused).unflatten(-1, (-1, 4)) / 8
        return ClassifierOutput(self.objective(self.classify(fused), prior), offsets, fused)


class TwoStreams(nn.Module):
    """A detector whose appearance and motion streams propose boxes and classify them together."""

    def __init__(
        self, design: ActionDesign, labels: ActionLabels, spec: BackboneSpec, scene: int
    ) -> None:
        super().__init__()
        self._design = design
        self.streams = nn.ModuleList(
            Appearance(spec, scene) if s == "rgb" else Motion() for s in design.streams
        )
        widths = [1] * len(self.streams) if design.fusion == "late" else [len(self.streams)]
        objective = "multitask" if design.objective == "separate" else design.objective
        self.classifiers = nn.ModuleList(Classifier(width, objective, labels) for width in widths)

    def forward(self, regions: Regions, flow: Tensor, names: Tensor) -> NetworkOutput:
        outputs = [stream(regions, flow) for stream in self.streams]
        boxes = torch.cat([output.best for output in outputs], dim=1)
        pooled = [output.pool(boxes) for output in outputs]

        # The backbone already knows the objects by name, which stands in for pre-training.
        named = overlap_weights(regions, boxes) @ (
            regions.embeddings @ names.T + regions.offsets[..., None]
        )
        prior = pad(_NAME_GAIN * named + _NAME_BIAS, (0, 1))
        sighted = [stream == "rgb" for stream in self._design.streams]
        if len(self.classifiers) == 1:
            classified = [self.classifiers[0](pooled, prior * any(sighted))]
        else:
            parts = zip(self.classifiers, pooled, sighted, strict=True)
            classified = [classify([own], prior * sees) for classify, own, sees in parts]
        return NetworkOutput([output.proposals for output in outputs], boxes, classified)


class Roles(nn.Module):
    """A region's part in a relationship: each predicate's active form, then each passive one.

    What and where it is can be learned from annotations that have no images. Its look adds to that.
    """

    def __init__(self, labels: ActionLabels) -> None:
        super().__init__()
        roles = 2 * max(len(labels.predicates), 1)
        self.by_place = mlp(len(labels.objects) + 6, 128, roles)
        self.by_look = zero_init(mlp(WIDTH, roles))

    def forward(self, objects: Tensor, boxes: Tensor, fused: Tensor | None) -> Tensor:
        """Log-probabilities [..., 2 * predicates], from object probabilities [..., O] and boxes."""
        place = torch.cat([4 * objects, 2 * boxes - 1, geometry.sides(boxes).log() + 1], dim=-1)
        look = 0 if fused is None else self.by_look(fused) / 4
        return (self.by_place(place) + look).log_softmax(-1)


class ActionHead(nn.Module):
    """Detects objects, what each is doing, and its roles in relationships.

    It is one network, or for the separately trained baseline one for objects and one for actions.
    """

    def __init__(
        self, design: ActionDesign, labels: ActionLabels, spec: BackboneSpec, scene: int
    ) -> None:
        super().__init__()
        self.design, self.labels = design, labels
        self.names = nn.Buffer(torch.zeros(len(labels.objects), spec.embedding_width))
        count = 2 if design.objective == "separate" else 1
        self.networks = nn.ModuleList(TwoStreams(design, labels, spec, scene) for _ in range(count))
        self.roles = Roles(labels)

    def initialise(self, sample: Regions, names: Tensor) -> None:
        """Make a new head ready to train, from a sample of its data and its objects' embeddings."""
        self.names.copy_(names)
        for module in self.modules():
            if isinstance(module, Appearance):
                module.fit_statistics(sample)

    def run_networks(self, regions: Regions, flow: Tensor) -> list[NetworkOutput]:
        return [network(regions, flow, self.names) for network in self.networks]

    def forward(self, regions: Regions, flow: Tensor) -> tuple[Tensor, ...]:
        """The fields of `engine.Actors`, each with the batch in front."""
        first, *others = self.run_networks(regions, flow)
        objects, actions = _mean_probabilities(first)
        for other in others:  # Each box takes the actions of the box that overlaps it most.
            nearest = geometry.iou(first.boxes[:, :, None], other.boxes[:, None]).argmax(-1)
            actions = take(_mean_probabilities(other)[1][:, :, 0], nearest)[:, :, None]
        offsets = torch.stack([output.offsets for output in first.classified]).mean(0)
        kinds = objects[..., :-1] / objects[..., :-1].sum(-1, keepdim=True).clamp(min=1e-9)
        return (
            objects[..., :-1],
            actions[:, :, : len(self.labels.objects), :-1],
            shifted(first.boxes[:, :, None], offsets),
            self.roles(kinds, first.boxes, first.classified[0].fused).exp(),
            regions.person_mask.clone(),
        )


def _mean_probabilities(done: NetworkOutput) -> tuple[Tensor, Tensor]:
    """Probabilities. Late fusion averages them over the streams."""
    objects, actions = zip(*(output.log_probs for output in done.classified), strict=True)
    return torch.stack(objects).exp().mean(0), torch.stack(actions).exp().mean(0)
