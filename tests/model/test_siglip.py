"""Our SigLIP towers on the published checkpoint, held against `transformers`."""

import cv2
import numpy as np
import pytest
import torch
from skimage import data
from transformers import AutoModel, AutoTokenizer

import media
from stream_hoi.engine.assembly import caption_encoder
from stream_hoi.model.backbones.siglip import Siglip
from stream_hoi.model.backbones.spec import SIGLIP
from stream_hoi.model.crops import crop, square_around
from stream_hoi.model.networks import CaptionNetwork

PICTURES = [cv2.resize(each, (224, 224)) for each in (data.astronaut(), media.photograph())]


@pytest.fixture(scope="module")
def reference():
    return AutoModel.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision).eval()


@torch.no_grad()
def test_the_image_tower_computes_what_the_reference_does_in_float32_and_float16(reference):
    crops, tower = torch.tensor(np.stack(PICTURES)), Siglip(SIGLIP).image_tower()
    expected = reference.get_image_features(crops.permute(0, 3, 1, 2) / 127.5 - 1).pooler_output
    expected = torch.nn.functional.normalize(expected)
    torch.testing.assert_close(tower(crops), expected, atol=1e-4, rtol=0)
    # A few channels reach the thousands, which must not overflow in a plan.
    assert (tower.half()(crops[:1]) @ expected[0]).item() > 0.999


@torch.no_grad()
def test_the_caption_encoder_computes_what_the_reference_does(reference):
    tokenizer = AutoTokenizer.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision)
    ids = tokenizer("a photo of a person in a café.", padding="max_length", max_length=64).input_ids
    expected = reference.get_text_features(torch.tensor([ids])).pooler_output
    ours = caption_encoder(CaptionNetwork(SIGLIP))(["A person in a Café"])
    np.testing.assert_allclose(ours, torch.nn.functional.normalize(expected), atol=1e-4)


def test_a_crop_is_the_square_around_a_box_cut_at_the_frame():
    assert square_around(np.array([140.0, 100, 160, 200]), (400, 300)) == (95, 95, 205, 205)
    assert square_around(np.array([0.0, 0, 20, 300]), (400, 300)) == (0, 0, 175, 300)


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (480, 270, 480, 270), (0, 0, 480, 270)])
def test_a_box_of_any_size_can_be_cropped(box):
    assert crop(media.photograph(), np.array(box, float), 32).shape == (32, 32, 3)
