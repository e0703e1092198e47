"""Whole heads, with random weights on random regions."""

import pytest
import torch
from torch.testing import assert_close

from stream_hoi.card import Design, Sizes, WindowSpec
from stream_hoi.model.backbone import ImageTower
from stream_hoi.model.perception import Perception
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import RegionFinder, Regions
from stream_hoi.model.store import Frozen
from stream_hoi.pipeline.window import Window, causal_visibility

TIMES = [0, 0.1, 0.5, 0.6, 1.0, 1.4, 1.9, 2.3, 5.0, 5.5]
SPEC = WindowSpec(entries=3, seconds=1.5)


@pytest.fixture(scope="module")
def regions():
    torch.manual_seed(0)
    patches = torch.randint(256, (len(TIMES), 64, 3072), dtype=torch.uint8)
    with torch.no_grad():
        perception = Perception(ImageTower(depth=1), RegionFinder(6))
        return perception(patches, torch.arange(64).expand(len(TIMES), -1))


def random_head(regions, **design):
    torch.manual_seed(0)
    head = Frozen(RegionFinder(6), {}).new_head(Design(window=SPEC, **design), Sizes())
    head.requires_grad_(False).eval().fit_statistics(regions)
    for parameter in head.parameters():
        parameter += 0.03 * torch.randn_like(parameter)
    return head, head.encode(Phrases(*torch.randn(3, 4, 512) / 512**0.5))


def whole_clip(head, queries, regions, visible):
    return head(regions, head.entry(regions.scene), visible, queries).triplets


@pytest.mark.parametrize("score", ["served", "paper"])
def test_frame_by_frame_equals_the_causal_pass_over_the_clip(regions, score):
    head, queries = random_head(regions, score=score)
    visible = torch.tensor(causal_visibility(SPEC, TIMES)).float()
    together = whole_clip(head, queries, regions, visible)
    assert (together - whole_clip(head, queries, regions, 0 * visible)).abs().max() > 0.01

    window = Window(SPEC, head.entry(regions.scene).shape[1])
    for index, time in enumerate(TIMES):
        frame = Regions(*(part[index, None] for part in regions))
        state = torch.tensor(window.entries)[None], torch.tensor(window.visible(time))[None]
        assert_close(
            head(frame, *state, queries).triplets[0], together[index], atol=1e-4, rtol=1e-4
        )
        window.add(time, head.entry(frame.scene)[0].numpy())


@pytest.mark.parametrize("score", ["served", "paper"])
def test_without_context_other_frames_do_not_count(regions, score):
    head, queries = random_head(regions, score=score, context=False)
    everything = torch.ones(len(TIMES), len(TIMES))
    assert_close(*(whole_clip(head, queries, regions, v * everything) for v in (0, 1)))


def test_only_the_served_score_falls_in_an_empty_room(regions):
    empty = regions._replace(salience=regions.salience * 0 - 12)
    nothing = torch.zeros(len(TIMES), len(TIMES))
    served, paper = (
        whole_clip(*random_head(regions, score=score), empty, nothing).exp().max()
        for score in ("served", "paper")
    )
    assert served < 1e-4 < 1e-2 < paper
