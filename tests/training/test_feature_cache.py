"""What makes cached features out of date."""

import shutil

import pytest

import toy_backbone
from stream_hoi.model.backbones.spec import BACKBONE_VARIABLE
from stream_hoi.training import code
from stream_hoi.training.features.cache import FeatureCache


@pytest.fixture
def frozen():
    toy_backbone.register()
    return toy_backbone.random_regions(1)[1]


def test_features_follow_the_weights_and_the_backbone_s_folder(frozen, tmp_path, monkeypatch):
    first = FeatureCache(frozen).folder
    assert FeatureCache(frozen).folder == first
    frozen.finder.mask.bias += 1
    second = FeatureCache(frozen).folder
    (tmp_path / "model.safetensors").touch()
    monkeypatch.setenv(BACKBONE_VARIABLE, str(tmp_path))
    assert len({first, second, FeatureCache(frozen).folder}) == 3


@pytest.mark.parametrize(
    ("file", "matters"),
    [
        ("training/features/extraction.py", True),
        ("video/frame.py", True),
        ("video/flow.py", True),
        ("training/loop.py", False),
    ],
)
def test_features_follow_the_code_that_shapes_them(frozen, tmp_path, monkeypatch, file, matters):
    for folder in ("training", "video"):
        shutil.copytree(code.PACKAGE / folder, tmp_path / folder)
    monkeypatch.setattr(code, "PACKAGE", tmp_path)
    before = FeatureCache(frozen).folder
    (tmp_path / file).write_text((tmp_path / file).read_text() + "CHANGED = True\n")
    assert (FeatureCache(frozen).folder != before) == matters
