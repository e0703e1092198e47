"""Each loss against a value worked out from its equation in Li et al. 2021."""

from math import e, exp, log, sqrt

import pytest
import torch

from stream_hoi.training.tasks.interactions import losses
from stream_hoi.training.tasks.interactions.label_criterion import (
    balanced_classification,
    presence,
    ranking,
)
from stream_hoi.training.tasks.lexicon import ABSENT, PRESENT, UNKNOWN

EAST, NORTH, WEST = [2.0, 0.0], [0.0, 3.0], [-1.0, 0.0]


def t(*values):
    return torch.tensor(values)


def test_contrastive():
    loss = losses.contrastive(t(EAST), t([1.0, 1.0]), t([NORTH, WEST]))
    assert loss.item() == pytest.approx(-log(exp(sqrt(0.5)) / (exp(sqrt(0.5)) + 1 + 1 / e)))


def test_the_temperature_divides_the_cosines():
    loss = losses.contrastive(t(EAST), t(EAST), t([NORTH, WEST]), temperature=0.5)
    assert loss.item() == pytest.approx(-log(e**2 / (e**2 + 1 + e**-2)))


def test_attended():
    assert losses.attended(t([0.25, 0.75]), t([EAST, NORTH])).tolist() == [[0.5, 2.25]]


def test_alignment_holds_a_feature_against_every_other_word():
    loss = losses.alignment(t(EAST, EAST), t(EAST, NORTH, WEST), t(0, 2))
    total = e + 1 + 1 / e
    assert loss.tolist() == pytest.approx([-log(e / total), -log(1 / e / total)])


def test_temporal_holds_the_chosen_object_against_its_own_frame_s_others():
    features = t([EAST, NORTH, WEST], [NORTH, EAST, EAST])
    loss = losses.temporal(features, t([0.8, 0.1, 0.1], [0.1, 0.7, 0.2]), partners=t(1, 0))
    assert loss.tolist() == pytest.approx([-log(e / (e + 1 + 1 / e)), -log(e / (e + 1 + e))])


def test_temporal_draws_15_negative_regions():
    features = torch.ones(2, 48, 2)
    loss = losses.temporal(features, torch.rand(2, 48), partners=t(1, 0))
    assert loss.tolist() == pytest.approx([log(16)] * 2)


def test_the_worst_30_percent_of_frames_are_left_out():
    assert losses.mean_of_best(torch.arange(10.0).flip(0)).item() == 3


def test_sparsity_is_zero_when_attention_picks_one_region():
    loss = losses.sparsity(t([1.0, 0.0], [0.5, 0.5]), t([0.0, 1.0, 0.0, 0.0], [0.25] * 4))
    assert loss.tolist() == pytest.approx([0, -log(sqrt(0.5)) - log(0.5)])


def test_classification():
    loss = losses.classification(t(log(3), log(3)), t(1.0, 0.0))
    assert loss.tolist() == pytest.approx([-log(0.75), -log(0.25)])


def test_a_query_of_unknown_truth_costs_nothing():
    logits, truth = t([log(3), 0.0, 50.0]), t([PRESENT, ABSENT, UNKNOWN])
    assert presence(logits, truth).item() == pytest.approx(-log(0.75) - log(0.5))
    assert ranking(logits, truth).item() == pytest.approx(-log(3 / (3 + 1)))


def test_a_frame_s_labels_weigh_as_much_as_its_absent_queries():
    logits = t([log(3), 0.0, log(3), 50.0], [0.0] * 4)
    truth = t([PRESENT, ABSENT, ABSENT, UNKNOWN], [UNKNOWN] * 4)
    first = -log(0.75) - (log(0.5) + log(0.25)) / 2
    assert balanced_classification(logits, truth).item() == pytest.approx(first / 2)
