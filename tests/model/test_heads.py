"""Whole heads, with random weights on random regions."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from stream_hoi.model.config import Design, Sizes, WindowSpec
from stream_hoi.model.heads.base import TableKeys
from stream_hoi.model.phrases import Phrases
from stream_hoi.model.regions import Regions
from stream_hoi.pipeline.window import Window, causal_visibility
from toy_backbone import TOY, random_regions

TIMES = [0, 0.1, 0.5, 0.6, 1.0, 1.4, 1.9, 2.3, 5.0, 5.5]
SPEC = WindowSpec(entries=3, seconds=1.5)


@pytest.fixture(scope="module")
def regions():
    return random_regions(len(TIMES))[0]


def random_phrases(count):
    return Phrases(*normalize(torch.randn(3, count, TOY.embedding_width), dim=-1))


def random_head(regions, **design):
    torch.manual_seed(0)
    keys = TableKeys(*map(random_phrases, (2, 2, 2)))
    head = random_regions(1)[1].new_head(Design(window=SPEC, **design), keys.sizes)
    head.requires_grad_(False).eval().initialise(regions, keys)
    for parameter in head.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return head, head.encode(random_phrases(4))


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


def test_the_noun_match_adds_the_attended_object_s_product_with_the_noun(regions):
    nothing, phrases = torch.zeros(len(TIMES), len(TIMES)), random_phrases(4)
    heads = [random_head(regions, score="paper", noun_match=on)[0] for on in (False, True)]
    plain, matched = (h(regions, h.entry(regions.scene), nothing, h.encode(phrases)) for h in heads)
    attended = plain.object_attention.mT @ plain.object_features
    product = (attended * heads[0].words(phrases)[1]).sum(-1)
    assert_close(matched.presence, plain.presence + product, atol=1e-4, rtol=1e-4)


def test_a_person_who_is_left_out_of_the_attention_is_in_no_pair(regions):
    one_person = regions._replace(salience=regions.salience.index_fill(1, torch.tensor(0), 50))
    head, queries = random_head(regions, score="paper", only_likely_people=True)
    scores = whole_clip(head, queries, one_person, torch.zeros(len(TIMES), len(TIMES))).exp()
    assert scores[:, 1:].max() == 0 < scores[:, 0].min()


def test_fine_tuning_trains_and_regularises_only_a_new_adapter(regions):
    head, _ = random_head(regions)
    head.prepare_fine_tuning(random_phrases(3))
    (trained,) = (weight for weight in head.parameters() if weight.requires_grad)
    assert (len(trained), head.sizes.adapters) == (3, (2, 3))
    assert head.regulariser(scenery=1, appearance=1) == 0
    trained.data.fill_(2)
    assert head.regulariser(scenery=0.5, appearance=0) == 0.5 * 3 * 4 * regions.scene.shape[1]


def test_regions_and_heads_follow_the_spec_s_patch_grid_and_widths():
    changes = {"patch": 8, "grid": 10, "feature_width": 12, "embedding_width": 20}
    regions, frozen = random_regions(2, TOY.model_copy(update=changes))
    assert regions.person_mask.shape == (2, 20, 20)
    head = frozen.new_head(Design(), Sizes()).eval()
    queries = head.encode(Phrases(*torch.randn(3, 4, 20)))
    assert whole_clip(head, queries, regions, torch.ones(2, 2)).shape == (2, 8, 48, 4)
