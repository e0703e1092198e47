"""The registry, and OWL-ViT against the `transformers` implementation of the same checkpoint."""

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from skimage import data
from torch.testing import assert_close
from torchvision.ops import box_convert
from transformers import AutoTokenizer, OwlViTForObjectDetection

import toy_backbone
from stream_hoi import EngineError, Raw
from stream_hoi.engine.encoder import token_ids
from stream_hoi.model.backbones import checkpoints
from stream_hoi.model.backbones.base import KVCache
from stream_hoi.model.backbones.checkpoints import OWLVIT_FILES as FILES
from stream_hoi.model.backbones.registry import load_backbone
from stream_hoi.model.backbones.spec import BACKBONE_VARIABLE, OWLVIT
from stream_hoi.model.config import DEFAULT_MODEL
from stream_hoi.model.patches import NO_PATCH, Patches
from stream_hoi.model.store import FrozenWeights
from stream_hoi.video.frame import Frame

TEXTS = ["a photo of a helmet", "A person's Café-table, No. 42"]


def test_the_towers_compute_what_the_reference_does():
    backbone = load_backbone(OWLVIT)
    frame = Frame(0, 0, Raw("rgb24", 512, 512, data.astronaut().tobytes()).picture())
    patches = Patches.of(frame.scaled(OWLVIT.canvas), OWLVIT)
    ids = token_ids(backbone.tokenizer(), TEXTS)
    expected = AutoTokenizer.from_pretrained(OWLVIT.repository, revision=OWLVIT.revision)(
        TEXTS, padding=True
    )
    assert ids.tolist() == expected.input_ids

    tower = backbone.image_tower()
    assert tower.quantized_layers().keys() == FrozenWeights.load(DEFAULT_MODEL).ranges.keys()
    tokens, _ = tower(torch.tensor(patches.pixels)[None], torch.tensor(patches.positions)[None])
    names = backbone.text_tower()(torch.tensor(ids))
    pixels = torch.tensor(np.array(frame.rgb((768, 768)))) / 255
    pixels = (pixels - torch.tensor([0.4815, 0.4578, 0.4082])) / torch.tensor(
        [0.2686, 0.2613, 0.2758]
    )
    with torch.no_grad():
        reference = OwlViTForObjectDetection.from_pretrained(
            OWLVIT.repository, revision=OWLVIT.revision
        )(torch.tensor(ids), pixels.permute(2, 0, 1)[None], torch.tensor(expected.attention_mask))
    logits = tokens.embeddings @ names.T + tokens.offsets[..., None]
    assert_close(logits, reference.logits, atol=0.05, rtol=0)
    assert_close(
        tokens.boxes, box_convert(reference.pred_boxes, "cxcywh", "xyxy"), atol=5e-3, rtol=0
    )


@pytest.fixture
def small():
    torch.manual_seed(0)
    patches = torch.randint(256, (1, 40, 3072), dtype=torch.uint8)
    return toy_backbone.Toy().image_tower(), patches, torch.arange(40)[None]


def test_padding_changes_nothing(small):
    tower, patches, positions = small
    padded, _ = tower(patches, torch.where(positions < 30, positions, NO_PATCH))
    plain, _ = tower(patches[:, :30], positions[:, :30])
    assert_close(padded.rows()[:, :30], plain.rows(), atol=1e-4, rtol=0)


def test_a_partial_pass_over_an_unchanged_frame_equals_the_full_pass(small):
    tower, patches, positions = small
    full, attention = tower(patches, positions)
    again = positions[0] % 3 == 0
    kept = KVCache(
        [part[:, :, 1:] for part in attention], full.rows(), positions.masked_fill(again, NO_PATCH)
    )
    partial, _ = tower(patches[:, again], positions[:, again], kept)
    assert_close(partial.rows(), full.rows()[:, again], atol=1e-4, rtol=0)
    assert_close(partial.scene, full.scene, atol=1e-4, rtol=0)


def test_a_named_folder_stands_in_for_the_hub(tmp_path, monkeypatch):
    monkeypatch.setenv(BACKBONE_VARIABLE, str(tmp_path))
    with pytest.raises(EngineError, match=r"lacks model\.safetensors"):
        checkpoints.checkpoint_folder(OWLVIT, FILES, BACKBONE_VARIABLE)
    for name in FILES:
        (tmp_path / name).touch()
    assert checkpoints.checkpoint_folder(OWLVIT, FILES, BACKBONE_VARIABLE) == tmp_path


def test_the_cached_copy_is_the_pinned_revision_wherever_main_points(tmp_path, monkeypatch):
    monkeypatch.delenv(BACKBONE_VARIABLE, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / f"models--{OWLVIT.repository.replace('/', '--')}"
    for revision in (OWLVIT.revision, "f" * 40):
        (folder := repository / "snapshots" / revision).mkdir(parents=True)
        for name in FILES:
            (folder / name).touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("f" * 40)
    assert checkpoints.checkpoint_folder(OWLVIT, FILES, BACKBONE_VARIABLE).name == OWLVIT.revision


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"name": "toy_backbone:Toy"}, "needs the backbone 'toy_backbone:Toy'"),
        ({"repository": "someone/else", "depth": 2}, "differ in repository, depth"),
    ],
)
def test_a_model_s_file_chooses_neither_code_nor_a_download(change, complaint):
    with pytest.raises(EngineError, match=complaint):
        load_backbone(OWLVIT.model_copy(update=change))
