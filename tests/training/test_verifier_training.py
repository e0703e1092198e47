"""Training a verifier, on toys: that it learns, is stored and runs everywhere."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import media
import toy_siglip
from programs import eventually
from stream_hoi import Detector
from stream_hoi.engine import assembly
from stream_hoi.engine.build import build
from stream_hoi.engine.loading import load_engine
from stream_hoi.engine.manifest import Profile
from stream_hoi.engine.runtimes import onnxruntime
from stream_hoi.engine.runtimes.pytorch import best_device
from stream_hoi.model.config import HEAD_FILE, model_fingerprint
from stream_hoi.model.verifier import EVIDENCE, weigh
from stream_hoi.training.run import write_untrained
from stream_hoi.training.tasks.verifier.fitting import TrainingSet, cross_validate, fit

pytestmark = pytest.mark.usefixtures("own_cache")

QUERIES = ["hold:cup", "man in a red coat riding a bicycle", "person falling", "dog running"]


@pytest.fixture(scope="module")
def model(toy_model, own_cache, tmp_path_factory):
    return toy_siglip.train_verifier(toy_model, tmp_path_factory.mktemp("verifier"))


def scores(engine, queries=QUERIES, **how):
    with Detector(engine, **how) as detector:
        (result,) = detector.detect(media.photograph(), queries, threshold=0)
    found = (*result.interactions, *result.actions)
    return np.array([max(each.score for each in found if each.query == q) for q in queries])


def test_a_planted_signal_is_found_and_the_threshold_keeps_its_rate_on_cameras():
    random, people, phrases = np.random.default_rng(0), 600, 20
    evidence = random.normal(size=(people, phrases, len(EVIDENCE))).astype(np.float32)
    doers, done = np.arange(300), random.integers(phrases, size=300)
    evidence[doers, done, :3] += 3
    false = np.ones((people, phrases), bool)
    false[doers, done] = False
    bags = np.stack([doers, random.integers(300, size=300)], axis=1)  # With a bystander.
    folds = np.arange(people) % 2, np.arange(phrases) % 2
    data = TrainingSet(
        evidence, evidence, false, ~false & false, np.arange(people) >= 300, bags, done, *folds
    )
    validation = cross_validate(data, false_rate=0.01, seed=0)
    assert validation.recall > 0.95

    weights = fit(data, np.ones(people, bool), np.ones(phrases, bool), seed=0)
    fresh = random.normal(size=(20_000, len(EVIDENCE)))
    assert 0.002 < (weigh(fresh, weights) > validation.shift).mean() < 0.04


@pytest.fixture(scope="module")
def built(model):
    build(model, file := model.with_name("model.onnx"), Profile(precision="float32"))
    return file


def test_a_built_engine_does_all_that_the_definition_does(model, built):
    expected = scores(model, runtime="pytorch")
    assert expected.max() > 0.01
    for runtime in ("openvino", "onnxruntime"):
        np.testing.assert_allclose(scores(built, runtime=runtime), expected, atol=0.05)


@pytest.mark.skipif(best_device().type != "cuda", reason="No NVIDIA GPU that PyTorch can use.")
def test_a_gpu_scores_as_the_definition_does_on_the_cpu(model, monkeypatch):
    assert load_engine(model, "pytorch").description == "PyTorch on cuda, float16"
    on_the_gpu = scores(model, runtime="pytorch")
    monkeypatch.setattr(assembly, "best_device", lambda: torch.device("cpu"))
    assert on_the_gpu.max() > 0.01
    np.testing.assert_allclose(on_the_gpu, scores(model, runtime="pytorch"), atol=0.02)


def test_the_text_tower_is_freed_when_idle_and_comes_back(built, monkeypatch):
    monkeypatch.setattr(onnxruntime, "_IDLE", 0.01)
    embed = load_engine(built, "onnxruntime").captions
    first = embed(["a person juggling"])
    eventually(lambda: embed._runtime._compiled is None)
    np.testing.assert_allclose(embed(["A person juggling"]), first, atol=1e-6)


def test_a_model_from_scratch_takes_nothing_that_was_trained(model, tmp_path):
    write_untrained(own := tmp_path / "own", model, overwrite=False)
    trained, untrained = (load_file(each / HEAD_FILE) for each in (model, own))
    shared = {n for n, x in untrained.items() if np.array_equal(x, trained.get(n)) and x.std() > 0}
    assert shared <= {"verifier.captions"}  # The text tower's own.
    assert scores(own, QUERIES[:3], runtime="pytorch").max() > 0.01
    write_untrained(again := tmp_path / "again", model, overwrite=False)
    assert model_fingerprint(again) == model_fingerprint(own)
