"""Teaching, on planted tracks: what the window can learn, and that it is served as it is fitted."""

from pathlib import Path

import numpy as np
import pytest
import torch

from stream_hoi.engine.export import export
from stream_hoi.engine.graphs import WINDOW, WindowRequest
from stream_hoi.engine.runtimes.cpu import open_on_cpu
from stream_hoi.model.heads.track_attention import PhraseWeights
from stream_hoi.model.networks import WindowNetwork
from stream_hoi.model.taught import ENTRIES, SECONDS, Entry, TrackWindow
from stream_hoi.paraphrases import are_opposites
from stream_hoi.queries import Query
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.features.tracks import Tracks
from stream_hoi.training.tasks.teaching.bags import (
    FALSE,
    TRUE,
    UNKNOWN,
    Bag,
    make_bags,
    ordered_phrases,
    truth_of,
)
from stream_hoi.training.tasks.teaching.fitting import Batch, event_logits, fit
from stream_hoi.training.tasks.teaching.report import Outcome

WIDTH = 16
AXES = np.eye(WIDTH, dtype=np.float32)
TWIST, HOLD = PHRASES = [Query.label("twist", "valve"), Query.label("hold", "cup")]


def person(random, act, fps=3):
    """Three seconds of someone whose looks move along one axis, or lie along another."""
    own = AXES[0] + 0.05 * random.normal(size=WIDTH)
    entries = []
    for time in np.arange(0, 3, 1 / fps):
        progress = np.clip(time - 1.5, -0.5, 0.5)
        shift = {
            "twist": 0.5 * progress * AXES[1],
            "untwist": -0.5 * progress * AXES[1],
            "twisted": 0.25 * AXES[1],
            "hold": 0.3 * AXES[2],
            "idle": 0,
        }[act]
        look = (own + shift + 0.02 * random.normal(size=WIDTH)).astype(np.float32)
        entries.append(Entry(time, look, np.array([0, 0, 50, 99]), np.zeros(2), np.zeros((2, 3))))
    return entries


def clips(acts, seed, fps=3):
    """Each also has a bystander, and its label does not say who is who."""
    random, labels = np.random.default_rng(seed), {"twist": (TWIST,), "hold": (HOLD,)}
    return [
        Tracks(
            Example(Path(str(number)), labels.get(act, ())),
            [person(random, each, fps) for each in random.permutation([act, "idle"])],
        )
        for number, act in enumerate(acts)
    ]


def bags_of(tracks, ordered=None, context=True):
    truth = truth_of([each.example for each in tracks], PHRASES)
    ordered = np.zeros(2, bool) if ordered is None else ordered
    return list(make_bags(tracks, truth, PHRASES, ordered, context=context))


@pytest.fixture(scope="module")
def taught():
    tracks = clips(10 * ["twist", "hold", "idle"], seed=0)
    ordered = ordered_phrases(tracks, truth_of([t.example for t in tracks], PHRASES), PHRASES)
    assert ordered.tolist() == [True, False]
    return fit(bags_of(tracks, ordered), np.zeros((2, WIDTH), np.float32))


@pytest.mark.parametrize("fps", [2, 3, 4])
def test_an_act_is_told_from_its_reverse_and_from_its_end_with_no_example_of_either(taught, fps):
    acts = 5 * ["twist", "untwist", "twisted", "hold", "idle"]
    found = event_logits(bags_of(clips(acts, seed=1, fps=fps)), taught) > 0
    assert found.tolist() == [[act == "twist", act == "hold"] for act in acts]


def test_the_one_who_does_it_is_found_among_bystanders(taught):
    random = np.random.default_rng(2)
    alone = [Tracks(Example(Path(), ()), [person(random, act)]) for act in ("hold", "idle")]
    assert (event_logits(bags_of(alone), taught)[:, 1] > 0).tolist() == [True, False]


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_the_graph_gives_what_training_computes_however_windows_are_batched(graph, runtime):
    torch.manual_seed(0)
    rows = torch.randn(2, PhraseWeights.row_size(WIDTH))
    entries = person(np.random.default_rng(0), "twist")
    bag = Bag(0, [[entries[:end] for end in (1, 4, 9)]], np.zeros(2, np.int8))
    expected = Batch.of([bag]).parts(PhraseWeights.of_rows(rows, WIDTH)).sum(-1)

    requests = [WindowRequest(window, rows.numpy()) for window in bag.tracks[0]]
    only_second = TrackWindow.of([entry.about([1]) for entry in entries])
    requests.append(WindowRequest(only_second, rows[1:].numpy()))
    *found, last = WINDOW.run(open_on_cpu(runtime, graph), None, requests)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(last, expected[-1, 1:], atol=1e-4)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    file = tmp_path_factory.mktemp("window") / "window.onnx"
    file.write_bytes(export(WindowNetwork(WIDTH)).SerializeToString())
    return file


@pytest.mark.parametrize("step", [0.05, 0.5, 3, 60])
def test_a_window_is_bounded_in_seconds_and_in_entries(step):
    first = person(np.random.default_rng(0), "idle")[0]
    window = TrackWindow.of([first._replace(time=1e6 + step * n) for n in range(40)])
    assert len(window.ages) == min(ENTRIES, 1 + int(SECONDS / step))
    np.testing.assert_allclose(window.ages, step * np.arange(len(window.ages)), atol=1e-5)


def test_labels_say_only_what_they_know():
    file = Path("a.mp4")
    examples = [
        Example(file, (TWIST,), 0, 4),
        Example(file, (HOLD,), 3, 6),
        Example(file, (), 6, 9),
        Example(Path("b"), (), captions=("A man with two cups.",), complete=False),
    ]
    assert truth_of(examples, PHRASES).tolist() == [
        [TRUE, UNKNOWN],
        [UNKNOWN, TRUE],
        [FALSE, FALSE],
        [FALSE, UNKNOWN],
    ]


def test_a_clip_played_backwards_shows_the_opposite_phrase():
    down, up = phrases = [Query.action_label("sit down"), Query.action_label("get up")]
    tracks = [Tracks(Example(Path(), (), actions=(down,)), clips(["twist"], 0)[0].people)]
    truth = truth_of([tracks[0].example], phrases)
    bags = make_bags(tracks, truth, phrases, ordered_phrases(tracks, truth, phrases), context=True)
    assert [bag.truth.tolist() for bag in bags] == [[TRUE, FALSE], [FALSE, TRUE], [FALSE, UNKNOWN]]
    assert are_opposites(up, down)


@pytest.mark.parametrize(("videos", "is_enough"), [(4, False), (40, True)])
def test_perfect_counts_on_a_few_videos_are_called_too_few(videos, is_enough):
    truth = np.array(20 * [TRUE] + 20 * [FALSE])
    groups = [str(number * videos // 40) for number in range(40)]
    said = str(Outcome(TWIST, False, truth, truth - 0.5, groups))
    assert "found in 20 of 20 held-out examples, false in 0 of 20" in said
    assert ("Too few" not in said) == is_enough
