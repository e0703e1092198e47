"""The modules and losses of Kalogeiton et al. 2017, against their equations."""

from itertools import islice, product
from math import log

import pytest
import torch
from torch.testing import assert_close

from stream_hoi.model.config import ActionDesign, ActionLabels
from stream_hoi.model.heads.actions.head import ActionHead
from stream_hoi.model.heads.actions.objectives import OBJECTIVES
from stream_hoi.model.heads.actions.proposals import Proposals, offsets_to, shifted
from stream_hoi.model.heads.actions.streams import Appearance, Motion
from stream_hoi.training.tasks.actions import losses
from stream_hoi.video.flow import FLOW
from toy_backbone import TOY, random_regions

LABELS = ActionLabels(
    objects=("car", "dog"), actions=("eat", "roll"), pairs=((0, 1), (1, 0), (1, 1))
)
CAR, DOG, EAT, ROLL = map(torch.tensor, (0, 1, 0, 1))


@pytest.mark.parametrize(
    ("objective", "outputs", "millions"),
    [
        ("multitask", 100 + 140 + 2, 0.9),
        ("cartesian", 13344 + 1, 54.6),
        ("hierarchical", 100 + 13344 + 1, 55.4),
    ],
)
def test_output_counts_are_those_of_table_1(objective, outputs, millions):
    pairs = tuple(islice(product(range(100), range(140)), 13344))
    labels = ActionLabels(objects=("o",) * 100, actions=("a",) * 140, pairs=pairs)
    assert OBJECTIVES[objective](labels).outputs == outputs
    assert outputs * 4096 / 1e6 == pytest.approx(millions, abs=0.4)  # On VGG-16's 4,096 features.


def classification(objective, odds, thing, action):
    log_probs = OBJECTIVES[objective](LABELS)(torch.tensor(odds).log(), torch.zeros(3))
    return (
        losses.object_loss(log_probs, thing) + losses.action_loss(log_probs, thing, action)
    ).item()


def test_equation_2_multitask():
    assert classification("multitask", [1, 3, 4, 2, 5, 3], DOG, ROLL) == pytest.approx(
        -log(3 / 8) - log(5 / 10)
    )


def test_equation_3_cartesian():
    assert classification("cartesian", [1, 2, 3, 4], DOG, ROLL) == pytest.approx(-log(3 / 10))


def test_equation_4_hierarchical():
    odds = [1, 3, 4, 9, 2, 6]
    assert classification("hierarchical", odds, DOG, EAT) == pytest.approx(-log(3 / 8) - log(2 / 8))
    assert classification("hierarchical", odds, CAR, ROLL) == pytest.approx(-log(1 / 8))


def test_equation_7_leaves_out_the_action_of_an_actor_that_has_none():
    unknown = torch.tensor(losses.UNKNOWN)
    assert classification("multitask", [1, 3, 4, 2, 5, 3], DOG, unknown) == pytest.approx(
        -log(3 / 8)
    )


BOX, TRUTH = torch.tensor([0.2, 0.2, 0.4, 0.6]), torch.tensor([0.2, 0.2, 0.6, 0.6])


def test_equations_5_and_6_regress_only_the_true_object_s_box():
    assert_close(offsets_to(BOX, TRUTH), torch.tensor([0.5, 0, log(2), 0]))
    assert_close(shifted(BOX, offsets_to(BOX, TRUTH)), TRUTH)
    offsets = torch.tensor([[9.0, 9, 9, 9], [0, 3, log(2), 0]])
    assert losses.regression(offsets, BOX, TRUTH, DOG).item() == pytest.approx(0.5 * 0.5**2 + 2.5)


def test_a_proposal_s_box_counts_only_where_there_is_an_object():
    proposals = Proposals(BOX.expand(2, 4), torch.full((2,), log(3)), torch.zeros(2, 4))
    loss = losses.proposal(proposals, TRUTH, torch.tensor([True, False]))
    assert loss.tolist() == pytest.approx([-log(0.75) + (0.25 + log(2) ** 2) / 2, -log(0.25)])


@pytest.fixture(scope="module")
def regions():
    return random_regions(2)[0]


@pytest.mark.parametrize(
    ("design", "boxes", "sees_motion"),
    [
        ({}, Appearance.PROPOSALS + Motion.PROPOSALS, True),
        ({"fusion": "late"}, Appearance.PROPOSALS + Motion.PROPOSALS, True),
        ({"objective": "separate"}, Appearance.PROPOSALS + Motion.PROPOSALS, True),
        ({"streams": ["rgb"], "objective": "cartesian"}, Appearance.PROPOSALS, False),
        ({"streams": ["flow"], "objective": "hierarchical"}, Motion.PROPOSALS, True),
    ],
)
def test_every_stream_proposes_and_has_its_say(regions, design, boxes, sees_motion):
    torch.manual_seed(0)
    head = (
        ActionHead(ActionDesign(**design), LABELS, TOY, regions.scene.shape[1])
        .requires_grad_(False)
        .eval()
    )
    for parameter in head.parameters():
        parameter += 0.03 * torch.randn_like(parameter)
    flow = torch.randn(2, 3, FLOW, FLOW)
    (objects, moving, *_), (_, still, *_) = head(regions, flow), head(regions, 0 * flow)
    assert objects.shape == (2, boxes, 2)
    assert torch.equal(moving, still) != sees_motion
