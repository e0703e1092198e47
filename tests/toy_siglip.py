"""A SigLIP checkpoint of two narrow layers with seeded random weights, and a verifier on it."""

from string import ascii_lowercase

import sentencepiece
import torch
from transformers import SiglipConfig, SiglipModel

import media
from programs import stream_hoi
from stream_hoi.model.backbones.spec import SiglipSpec


def write_checkpoint(folder):
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    text = {"vocab_size": 40, "max_position_embeddings": 48, "bos_token_id": 2, "eos_token_id": 1}
    config = SiglipConfig(
        text_config=sizes | text, vision_config=sizes | {"image_size": 32, "patch_size": 8}
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        SiglipModel(config).save_pretrained(folder)
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([" ".join(ascii_lowercase + ".")]),
            model_writer=file,
            model_type="char",
            **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "minloglevel": 2},
        )
    shape = {"side": 32, "patch": 8, "width": 32, "heads": 2, "depth": 2, "text_length": 48}
    return SiglipSpec(repository=str(folder), **shape)


def train_verifier(parent, folder):
    """Add one to a model through the command line. Returns the new model's folder."""
    spec = write_checkpoint(folder / "siglip")
    for channel, label in enumerate(("hold_cup", "ride_bicycle", "kick_ball")):
        for number in range(6):
            picture = media.photograph((160, 128)) // (2 + number)
            picture[..., channel] += 120
            media.write_image(folder / f"pictures/{label}/{label}{number}.png", picture)
    (folder / "cameras").mkdir()
    for number in range(4):
        media.write_video(
            folder / f"cameras/{number}.mp4", media.scene(6, (160 + 32 * number, 128))
        )
    encoder = ", ".join(f"{key} = {value!r}" for key, value in spec)
    (recipe := folder / "recipe.toml").write_text(f"""
        [verifier]
        encoder = {{ {encoder} }}
        pictures = [{{ path = "pictures", degrade = true }}]
        cameras = [{{ path = "cameras", fps = 5 }}]
        rivals = ["stand:", "walk:", "hold:cup", "push:cart", "wear:hat"]
        rare = ["person falling"]
        wrong_verbs = ["wash"]
        false_rate = 0.01
    """)
    how = "--data", folder, "--recipe", recipe, "--from", parent
    stream_hoi("train", *how, "--output", folder / "model")
    return folder / "model"
