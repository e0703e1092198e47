"""Li et al.'s losses on planted clips, where the right person and object are known.

Each frame hides the labelled object in clutter, and the person who does the labelled verb among
idle ones. An object of another label lies away from the people. Training sees only the labels.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import normalize

import toy_backbone
from stream_hoi.model.regions import OBJECTS, PEOPLE, Regions
from stream_hoi.queries import Query
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.features.batches import collate
from stream_hoi.training.features.cache import CachedDataset, Clip
from stream_hoi.training.recipe import Recipe
from stream_hoi.training.tasks.interactions.task import InteractionTask
from stream_hoi.training.tasks.lexicon import Lexicon
from toy_backbone import TOY

PAPER = Recipe.read(Path(__file__).parents[2] / "training/paper.toml")
VERBS, NOUNS = ("wash", "paint", "kick"), ("car", "dog", "fence", "boat")
QUERIES = tuple(Query(verb, noun) for verb, noun in product(VERBS, NOUNS))
CPU = torch.device("cpu")
FRAMES, TRAINED, UNSEEN = 2, 240, 60
WIDTH, CELLS = TOY.feature_width, 2 * TOY.grid
LOOK = 24  # The channels that say what a region is. The others are its frame's light.
ON_PERSON, AWAY = torch.tensor([0.1, 0.1, 0.3, 0.3]), torch.tensor([0.6, 0.1, 0.8, 0.3])


class Planted:
    """The clips, and heads that are trained on them. The right regions are always the last."""

    def __init__(self, folder):
        toy_backbone.register()
        _, self.frozen = toy_backbone.random_regions(1)
        self.folder = folder
        self.phrases = Lexicon(self.frozen.backbone(), QUERIES, CPU).phrases
        names = self.phrases.nouns[: len(NOUNS)]
        self.frozen.finder.nouns[: len(NOUNS)] = names
        torch.manual_seed(0)
        self.deeds, self.things = torch.randn(len(VERBS), LOOK), torch.randn(len(NOUNS), LOOK)
        self.clutter = torch.randn(16, LOOK)
        meanings = torch.cat([names, torch.zeros(len(self.clutter), names.shape[1])])
        self.to_embedding = 8 * torch.linalg.pinv(torch.cat([self.things, self.clutter])) @ meanings
        self.clips = [self.clip(number) for number in range(TRAINED + UNSEEN)]
        self.labels = (torch.arange(TRAINED, TRAINED + UNSEEN) % 12).repeat_interleave(FRAMES)
        self.unseen = collate(self.clips[TRAINED:], None, CPU)

    def clip(self, number, frames=FRAMES):
        label = number % len(QUERIES)
        deed, thing = self.deeds[label // len(NOUNS)], self.things[label % len(NOUNS)]
        looks = self.clutter[torch.randint(len(self.clutter), (PEOPLE + OBJECTS,))]
        looks[PEOPLE - 1], looks[-1] = deed, thing
        looks[-2] = self.things[(label + torch.randint(1, len(NOUNS), ())) % len(NOUNS)]
        looks += 0.25 * torch.randn_like(looks)
        light = torch.randn(frames, 1, WIDTH - LOOK).expand(-1, len(looks), -1)
        features = torch.cat([looks.expand(frames, -1, -1), light], dim=-1)
        scene = 0.3 * torch.randn(frames, self.frozen.finder.scene_width)
        scene[:, : 2 * LOOK] += torch.cat([deed, thing])
        boxes = torch.where(torch.rand(len(looks), 1) < 0.1, ON_PERSON, AWAY)
        boxes[-1], boxes[-2] = ON_PERSON, AWAY
        regions = Regions(
            scene=scene,
            person_mask=(torch.arange(CELLS) < CELLS / 2).float().repeat(frames, CELLS, 1),
            bodies=features[:, :PEOPLE].clone(),
            features=features,
            boxes=boxes.repeat(frames, 1, 1),
            embeddings=features[..., :LOOK] @ self.to_embedding,
            offsets=torch.zeros(frames, len(looks)),
            salience=torch.zeros(frames, len(looks)),
        )
        save_file(regions._asdict(), file := self.folder / f"{number}-{frames}.safetensors")
        return Clip(Example(file, (QUERIES[label],)), file, (0.0, 0.25)[:frames], (768, 768))

    def task(self, clips, **changes):
        dataset = Dataset("planted", tuple(clip.example for clip in clips), QUERIES)
        corpus = Corpus((CachedDataset(dataset, tuple(clips)),))
        return InteractionTask(self.frozen, None, corpus, PAPER.model_copy(update=changes))

    def trained(self, weights=None, *, clips=None, steps=90, **changes):
        """With `weights`, every other loss is off."""
        loss = PAPER.loss
        if weights is not None:
            off = dict.fromkeys(["language", "temporal", "sparsity", "classification"], 0.0)
            loss = loss.model_copy(update=off | weights)
        clips = clips or self.clips[:TRAINED]
        changes = {"epochs": 1, "min_steps": steps, "learning_rate": 5e-3, "loss": loss} | changes
        task, checkpoint = self.task(clips, **changes), self.folder / "checkpoint.pt"
        checkpoint.unlink(missing_ok=True)
        return task.train_head(task.corpus, checkpoint, None).cpu().requires_grad_(False)

    def scores(self, head, batch=None):
        return (batch or self.unseen).scores(head, head.encode(self.phrases))

    def attention(self, head, batch=None):
        """On people [T, P] and objects [T, O] of the unseen frames, for their own labels."""
        scores, frames = self.scores(head, batch), torch.arange(len(self.labels))
        sides = scores.person_attention, scores.object_attention
        return [side[frames, :, self.labels] for side in sides]

    def found(self, head):
        """The shares of frames in which the right person, and the right object, is first."""
        return [share(side.argmax(1) == side.shape[1] - 1) for side in self.attention(head)]


def share(flags):
    return flags.float().mean().item()


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return Planted(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="module")
def by_language(planted):
    return planted.trained({"language": 1.0})


def test_the_language_loss_finds_the_person_and_the_object(planted, by_language):
    assert min(planted.found(by_language)) > 0.8


def test_sparsity_makes_attention_pick_one_region_but_cannot_say_which(planted):
    head = planted.trained({"sparsity": 1.0})
    assert min(side.amax(1).mean() for side in planted.attention(head)) > 0.7
    assert planted.found(head)[1] < 0.5


def test_the_temporal_loss_makes_an_object_look_the_same_in_the_next_frame(planted):
    def sameness(head):
        features = normalize(planted.scores(head).object_features, dim=-1)
        return (features[::2] * features[1::2]).sum(-1).mean()

    design = PAPER.design.model_copy(update={"human_guided": False})
    how = {"aligned_start": False, "design": design, "steps": 60}
    stills = [planted.clip(number, frames=1) for number in range(24)]
    without, on_stills, on_video = (
        sameness(planted.trained({"temporal": weight}, clips=clips, **how))
        for weight, clips in [(0.0, stills), (1.0, stills), (1.0, None)]
    )
    assert on_stills == without
    assert on_video > without + 0.07


def test_the_classification_loss_tells_which_query_a_frame_shows(planted):
    design = PAPER.design.model_copy(update={"noun_match": False})
    head = planted.trained({"classification": 1.0}, design=design)
    assert share(planted.scores(head).presence.argmax(1) == planted.labels) > 0.8


def test_of_two_alike_the_human_guide_prefers_the_object_on_the_person(planted, by_language):
    regions = planted.unseen.regions
    features = regions.features.clone()
    features[:, -2] = features[:, -1]
    twins = replace(planted.unseen, regions=regions._replace(features=features))
    _, objects = planted.attention(by_language, twins)
    assert share(objects[:, -1] > objects[:, -2]) > 0.7


def test_an_aligned_start_matches_objects_with_nouns_before_any_training(planted):
    def found(aligned):
        task = planted.task(planted.clips[:TRAINED], aligned_start=aligned)
        torch.manual_seed(0)
        head = task.initial_head(task.corpus).eval()
        nouns = head.words(planted.phrases)[1][planted.labels, :, None]
        return share((planted.scores(head).object_features @ nouns).argmax(1) == OBJECTS - 1)

    assert found(aligned=True) > 0.9
    assert found(aligned=False) < 0.5


def test_sparsity_ramps_up_to_its_weight(planted):
    loss = PAPER.loss.model_copy(update={"sparsity_ramp": 0.5})
    task = planted.task(planted.clips[:4], loss=loss)
    head = task.initial_head(task.corpus).to(task.device)
    (criterion,) = task.criteria(head, task.corpus)

    def at(progress):
        torch.manual_seed(0)
        return criterion.loss(head, torch.arange(4), progress).item()

    assert at(0) < at(0.25) == pytest.approx((at(0) + at(0.5)) / 2)
    assert at(0.5) == at(0.9)


def test_the_whole_recipe_ranks_the_planted_triplet_first(planted):
    triplets = planted.scores(planted.trained()).triplets.flatten(1)
    last_pair = (PEOPLE * OBJECTS - 1) * len(QUERIES)
    assert share(triplets.argmax(1) == last_pair + planted.labels) > 0.8
