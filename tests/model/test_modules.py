"""The modules of Li et al. 2021, against values worked out from section 3."""

import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torchvision.ops import roi_align

from stream_hoi.model.heads.base import WIDTH
from stream_hoi.model.heads.context import KEY, TemporalContext
from stream_hoi.model.heads.human_guided import HumanGuide, pool_boxes
from stream_hoi.model.heads.paper import Fusion, log_confidence
from stream_hoi.model.phrases import Phrases, Table


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_box_pooling_is_roi_align():
    maps, boxes = (
        torch.randn(1, 5, 24, 24),
        torch.tensor([[[0.1, 0.2, 0.7, 0.5], [0.4, 0.3, 0.5, 0.9]]]),
    )
    expected = roi_align(maps, [boxes[0] * 24], 3, sampling_ratio=1, aligned=True).flatten(1)
    assert_close(pool_boxes(maps, boxes)[0], expected)


def test_an_object_takes_the_larger_of_its_own_feature_and_the_person_mask_s():
    guide = HumanGuide(2)
    guide.encode, guide.project = nn.Identity(), nn.Linear(9, 2, bias=False)
    guide.project.weight.fill_(1 / 9)
    mask = torch.zeros(1, 48, 48)
    mask[:, :, :24] = 1
    on_person, off_person = [0.1, 0.1, 0.4, 0.4], [0.6, 0.1, 0.9, 0.4]
    features = torch.tensor([[[0.5, 2.0], [0.5, -1.0]]])
    guided = guide(features, torch.tensor([[on_person, off_person]]), mask)
    assert_close(guided, torch.tensor([[[1.0, 2.0], [0.5, 0.0]]]))


def test_the_context_is_a_softmax_over_the_visible_frames():
    context = TemporalContext(1, value=nn.Identity())
    for layer in (context.query, context.key):
        layer.weight.fill_(1)
        layer.bias.zero_()
    window = context.entry(torch.tensor([[2.0], [9.0]]))
    assert window.shape == (2, KEY + 1)
    mixed = context(torch.tensor([[1.0]]), window, torch.tensor([[1.0, 0.0]]))
    assert mixed.item() == pytest.approx((math.e + 2 * math.e**2) / (math.e + math.e**2))


def test_attention_by_concatenation_is_a_network_on_the_joined_features():
    fusion, parts = Fusion(3, concatenate=True), torch.randn(3, WIDTH)
    joined = torch.cat([layer.weight for layer in fusion.first], dim=1) @ parts.flatten()
    assert_close(fusion(*parts), fusion.last((joined + fusion.bias).relu())[0])


def test_attention_by_addition_is_a_network_on_their_sum():
    fusion, parts = Fusion(3, concatenate=False), torch.randn(3, WIDTH)
    hidden = fusion.first[0](parts.sum(0)) + fusion.bias
    assert_close(fusion(*parts), fusion.last(hidden.relu())[0])


def test_the_paper_s_confidence():
    people, objects = torch.tensor([[[0.8], [0.2]]]), torch.tensor([[[0.6], [0.4]]])
    confidence = log_confidence(torch.zeros(1, 1), people, objects).exp()
    assert_close(confidence[0, :, :, 0], 0.5 * torch.tensor([[0.7, 0.6], [0.4, 0.3]]))


def test_a_table_answers_only_for_words_like_its_keys():
    words = torch.eye(512)[:2]
    table = Table(1, 512, 1, by_verb=True, by_noun=True)
    table.set_keys(Phrases(words[:1], words[:1], words[:1]))
    table.rows.fill_(3)
    assert_close(table(words[[0, 0, 1]], words[[0, 1, 0]]), torch.tensor([[3.0], [0.0], [0.0]]))
