"""Which patches are encoded again. `test_detector` holds the detections against `exact`."""

import numpy as np
import pytest

import media
from engines import frame
from stream_hoi.engine.graphs import Detections, KVCache
from stream_hoi.model.backbones.spec import OWLVIT
from stream_hoi.model.patches import NO_PATCH, Patches
from stream_hoi.pipeline.stages.token_cache import CHANGE, TURNOVER, TokenCache, vanished

ROOM = media.photograph((768, 432))
ALL = 14 * 24


def patches_of(picture):
    return Patches.of(frame(picture).scaled(OWLVIT.canvas), OWLVIT)


def encoded(pictures):
    """For each picture: the positions encoded, and how far each patch's stand-in is from it."""
    memory = TokenCache(OWLVIT)
    for picture in pictures:
        patches = patches_of(picture.clip(0, 255).astype(np.uint8))
        changed, kept = memory.split(patches)
        error = 0
        if kept:
            reused = kept.positions != NO_PATCH
            assert sorted([*kept.positions[reused], *changed.positions]) == [*patches.positions]
            error = np.abs(kept.tokens[:, 0] - patches.pixels.mean(1))[reused].max()
        means = changed.pixels.mean(1, keepdims=True)
        memory.add(KVCache(means[None, None].copy(), means, changed.positions))
        yield set(changed.positions.tolist()), error


def counts(pictures):
    return [len(positions) for positions, _ in encoded(pictures)]


def test_a_still_picture_is_renewed_a_little_at_a_time():
    first, *rest = (positions for positions, _ in encoded([ROOM] * (1 + TURNOVER)))
    assert len(first) == ALL
    assert max(map(len, rest)) < ALL / 10
    assert set.union(*rest) == first


def test_three_of_four_still_frames_may_rest_but_no_changed_one():
    def runs(picture):
        patches = patches_of(picture)
        if parts := memory.split(patches, may_skip=True):
            rows = np.zeros((len(parts[0].positions), 1))
            memory.add(KVCache(rows[None, None], rows, parts[0].positions))
        return parts is not None

    memory = TokenCache(OWLVIT)
    assert list(map(runs, [ROOM] * 6 + [255 - ROOM])) == [
        True,
        False,
        False,
        False,
        True,
        False,
        True,
    ]


def test_a_small_change_is_encoded_at_once():
    changed = ROOM.astype(int)
    changed[104:112, 328:336] += np.where(changed[104:112, 328:336] > 128, -40, 40)
    _, (positions, _) = encoded([ROOM, changed])
    assert 3 * 24 + 10 in positions


@pytest.mark.parametrize(
    "after",
    [ROOM * 0.7, 255 - ROOM, ROOM[:400, :400]],
    ids=["lighting", "cut", "size"],
)
def test_a_change_to_most_of_the_picture_is_a_full_pass(after):
    *_, (positions, error) = encoded([ROOM, ROOM, after])
    assert len(positions) >= ALL
    assert error == 0


def test_a_slow_drift_does_not_slip_through():
    errors = [error for _, error in encoded(ROOM * 0.5 + 3 * step for step in range(30))]
    assert 0 < max(errors) < CHANGE


def test_sensor_noise_is_not_change():
    random = np.random.default_rng(0)
    night = (ROOM * 0.3 + 30 + random.normal(0, 8, ROOM.shape) for _ in range(6))
    assert max(counts(night)[1:]) < ALL / 10


def test_an_object_that_vanishes_has_its_patches_encoded_again():
    def seen(*scores):
        bed_and_cup = np.array([[0.25, 0.25, 0.5, 0.5], [0.75, 0, 1, 0.25]])
        return Detections(
            np.reshape(scores, (1, 2, 1)), np.array([[[0], [1]]]), 0, 0, bed_and_cup, 0
        )

    def encode(parts):
        rows = np.zeros((len(parts[0].positions), 1))
        memory.add(KVCache(rows[None, None], rows, parts[0].positions))
        return set(parts[0].positions.tolist())

    memory, patches = TokenCache(OWLVIT), patches_of(ROOM)
    encode(memory.split(patches))
    encode(memory.split(patches))
    assert memory.recheck(vanished(seen(0.8, 0.2), seen(0.6, 0.0))) is None
    lost = vanished(seen(0.8, 0.7), seen(0.1, 0.7))
    bed = {24 * row + column for row in range(6, 12) for column in range(6, 12)}
    assert bed <= encode(memory.recheck(lost))
    assert memory.recheck(lost) is None
