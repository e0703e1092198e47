"""Training as users do it, on a small generated data set.

Tests of what is learned use the default model. Those of plumbing use the toy backbone.
"""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import media
import toy_backbone
from programs import Program, json_lines, stream_hoi, torchrun, train
from stream_hoi import Detector, InputError
from stream_hoi.model.config import HEAD_FILE, ModelConfig
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.training import run
from stream_hoi.training.loop import warm_up_and_cosine
from stream_hoi.training.recipe import Recipe

FOLDER = Path(__file__).parents[2] / "training"
TAUGHT = ["calibrate:camera", "polish:camera"]


def footage(look, seed, frames=1):
    """The photographer by day or at dusk, framed a little differently each time."""
    random = np.random.default_rng(seed)
    left, top = random.integers(0, 40, 2)
    picture = media.photograph((520, 310))[top : top + 190, left : left + 480]
    picture = picture * {"day": (1, 1, 0.8), "dusk": (0.4, 0.4, 0.8), "empty": (0, 0, 0)}[look]
    return [(picture + random.uniform(0, 10)).clip(0, 255).astype(np.uint8)] * frames


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    root = tmp_path_factory.mktemp("clips")
    for folder, look in {
        "calibrate_camera": "day",
        "polish_camera": "dusk",
        "none": "empty",
    }.items():
        for seed in range(4):
            media.write_image(root / folder / f"{seed}.jpg", *footage(look, seed))
        media.write_video(root / folder / "4.mp4", footage(look, 4, frames=6))
    (root / "polish_camera" / "broken.mp4").write_text("not a video")
    (root / ".quick.toml").write_text("min_steps = 100\nrefit = false\n")
    return root


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return toy_backbone.write_model(tmp_path_factory.mktemp("toy"))


def arguments(clips, start, output):
    return "--data", clips, "--from", start, "--output", output, "--recipe", clips / ".quick.toml"


@pytest.fixture(scope="module")
def trained(clips, toy, tmp_path_factory):
    model = tmp_path_factory.mktemp("trained") / "model"
    return model, train(*arguments(clips, toy, model)).stderr


@pytest.fixture(scope="module")
def fine_tuned(clips, tmp_path_factory):
    """The default model, trained on the clips."""
    model = tmp_path_factory.mktemp("fine-tuned") / "model"
    train("--data", clips, "--output", model, "--recipe", clips / ".quick.toml")
    return model


def test_it_shows_its_reading_names_what_it_skips_and_writes_a_report(trained):
    model, said = trained
    assert "calibrate_camera/ (5 files): verb 'calibrate', object 'camera'" in said
    assert "broken.mp4: it is not a video" in said
    report = (model / "report.html").read_text()
    assert all(f"<h3>{query}</h3>" in report for query in TAUGHT)
    assert "data:image/jpeg" in report
    assert list(ModelConfig.of(model).vocabulary[:2]) == TAUGHT


def test_the_folder_detects_and_evaluates_what_was_taught(fine_tuned, tmp_path):
    engine = "--engine", fine_tuned
    rows = ["file,verb,object"]
    for verb, look in {"calibrate": "day", "polish": "dusk"}.items():
        rows.append(
            f"{media.write_image(tmp_path / f'{look}.jpg', *footage(look, 99))},{verb},camera"
        )
    (tmp_path / "test.csv").write_text("\n".join(rows))
    stream_hoi("evaluate", tmp_path / "test.csv", *engine, "--output", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["top-1"]["value"] == 100
    done = stream_hoi("detect", tmp_path / "dusk.jpg", *engine)
    assert "Building" not in done.stderr
    (line,) = json_lines(done.stdout)
    assert {"polish"} == {found["verb"] for found in line["interactions"]} & {"polish", "calibrate"}


def test_it_covers_paraphrases_and_keeps_what_the_default_model_knows(fine_tuned, detector):
    def score(model, query):
        (result,) = model.detect(*footage("dusk", 99), [query], threshold=0)
        return result.interactions[0].score

    with Detector(fine_tuned) as taught:
        assert score(taught, media.PHOTOGRAPHING) == score(detector, media.PHOTOGRAPHING)
        assert score(taught, "someone polished the cameras") > 0.5
    assert score(detector, "someone polished the cameras") < 0.5


def test_a_killed_run_resumes_to_the_same_weights(clips, toy, trained, tmp_path):
    options = arguments(clips, toy, tmp_path / "model")
    with Program(sys.executable, "-m", "stream_hoi.training", *options) as first:
        first.says("epoch 10 of")
        first.process.send_signal(signal.SIGKILL)
    said = train(*options).stderr
    assert "resuming after epoch" in said
    assert "Computing features of 1 files" in said  # Only the broken one is tried again.
    resumed, straight = (load_file(model / HEAD_FILE) for model in (tmp_path / "model", trained[0]))
    torch.testing.assert_close(resumed, straight)


def test_two_processes_under_torchrun_learn_one_model_and_chain_recipes(clips, toy, tmp_path):
    rows = [
        f"{clips}/{verb}_camera/{n}.jpg,{verb},camera"
        for verb in ("calibrate", "polish")
        for n in range(4)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["file,verb,object", *rows]))
    settings = "min_steps = 60\nbatch = 4\nvalidation = 0\n"
    (tmp_path / "second.toml").write_text(f"{settings}[actions]")
    (tmp_path / "first.toml").write_text(f'{settings}then = "second.toml"')
    data = "--from", toy, "--data", tmp_path / "labels.csv", "--recipe", tmp_path / "first.toml"
    said = stream_hoi(
        *data, "--output", tmp_path / "model", command=torchrun("-m", "stream_hoi.training")
    ).stderr
    assert (
        said.count("epoch 60 of 60") == 2
    )  # Two batches are one step, and each recipe says so once.
    with Detector(tmp_path / "model", runtime="pytorch") as detector:
        for look, verb in {"day": "calibrate", "dusk": "polish"}.items():
            actions = [f"person:{query.replace(':', ' ')}" for query in TAUGHT]
            (result,) = detector.detect(*footage(look, 9), TAUGHT, actions=actions, threshold=0)
            assert (result.interactions[0].verb, result.actions[0].action) == (
                verb,
                f"{verb} camera",
            )


def test_processes_share_weights_average_gradients_and_leave_unreached_weights_alone(tmp_path):
    (script := tmp_path / "average.py").write_text(
        """import torch
from stream_hoi.training import distributed, loop

class Criterion:
    def loss(self, head, rank, progress):
        return 2 * head[0] + 8 * head[1] if rank else 4 * head[0]

with distributed.process_group():
    rank = distributed.rank()
    head = torch.nn.ParameterList(torch.tensor(1.0 + rank) for _ in range(3))
    step = distributed.data_parallel(loop.TrainingStep(head, lambda: 0, None))
    step(Criterion(), rank, 0.0).backward()
    assert [weight.item() for weight in head] == [1, 1, 1]
    assert [weight.grad for weight in head] == [3, 4, None]
    print("averaged")"""
    )
    assert stream_hoi(command=torchrun(script)).stdout.count("averaged") == 2


def test_a_model_is_not_overwritten_unasked(clips, toy, trained):
    assert "add --overwrite" in train(*arguments(clips, toy, trained[0]), status=1).stderr


def test_the_paper_s_recipe_trains_and_runs(clips, toy, tmp_path):
    paper = FOLDER / "paper.toml"
    (recipe := tmp_path / "short.toml").write_text(
        f'extends = "{paper}"\nepochs = 2\nmin_steps = 1'
    )
    run.train(clips, tmp_path / "model", Recipe.read(recipe), toy, overwrite=False)
    with Detector(tmp_path / "model", runtime="pytorch") as detector:
        (result,) = detector.detect(*footage("day", 9), threshold=0)
    assert {f"{found.verb}:{found.object}" for found in result.interactions} == set(TAUGHT)


def test_an_action_head_trains_from_labels_with_a_layer_of_the_backbone(clips, toy, tmp_path):
    rows = [
        f"{clips}/{verb}_camera/{n}.jpg,person,{verb}"
        for verb in ("calibrate", "polish")
        for n in range(2)
    ]
    (tmp_path / "actions.csv").write_text("\n".join(["file,actor,action", *rows]))
    (recipe := tmp_path / "recipe.toml").write_text(
        "unfreeze = 1\nmin_steps = 40\nvalidation = 0\n[actions]"
    )
    run.train(
        tmp_path / "actions.csv", tmp_path / "model", Recipe.read(recipe), toy, overwrite=False
    )

    tuned, original = (
        FrozenWeights.load(m).region_encoder().tower for m in (tmp_path / "model", toy)
    )
    moved = [
        not torch.equal(a.expand.weight, b.expand.weight)
        for a, b in zip(tuned.layers, original.layers, strict=True)
    ]
    assert moved == [False, True]
    with Detector(tmp_path / "model", runtime="pytorch") as detector:
        for look, verb in {"day": "calibrate", "dusk": "polish"}.items():
            (result,) = detector.detect(
                *footage(look, 9), actions=["person:calibrate", "person:polish"], threshold=0
            )
            assert result.actions[0].action == verb


def test_more_layers_than_the_backbone_has_cannot_be_unfrozen(clips, toy, tmp_path):
    with pytest.raises(InputError, match="unfreeze is 3, but toy has 2 layers"):
        run.train(clips, tmp_path / "model", Recipe(unfreeze=3), toy, overwrite=False)


def test_a_new_head_learns_from_object_boxes_on_a_newly_calibrated_backbone(clips, toy, tmp_path):
    person = {
        "category_id": 1,
        "bbox": [20, 20, 120, 120],
        "segmentation": [[20, 20, 140, 20, 80, 140]],
    }
    coco = {
        "categories": [{"id": 1, "name": "person"}],
        "images": [{"id": n, "file_name": f"{clips}/polish_camera/{n}.jpg"} for n in range(4)],
        "annotations": [person | {"image_id": n} for n in range(4)],
    }
    (boxes := tmp_path / "coco.json").write_text(json.dumps(coco))
    sources = [{"path": clips}, {"path": boxes}]
    recipe = Recipe(
        from_scratch=True, min_steps=1, epochs=2, sources=sources, calibration=sources[1]
    )
    run.train(tmp_path, tmp_path / "model", recipe, toy, overwrite=False)
    model = Model.load(tmp_path / "model")
    assert (model.config.backbone, model.actions) == (toy_backbone.TOY, None)
    assert model.head.recognition.known.rows.any()
    assert model.frozen.ranges.keys() == {
        f"layers.{depth}.{name}" for depth in range(2) for name in ("expand", "contract")
    }


@pytest.mark.parametrize("steps", [1, 2, 40, 400])
def test_the_learning_rate_warms_up_and_then_follows_half_a_cosine(steps):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=2.0)
    scheduler, warm_up = warm_up_and_cosine(optimizer, steps), max(1, round(0.03 * steps))
    for step in range(steps):
        expected = min(1, (step + 1) / warm_up) * (1 + np.cos(np.pi * step / steps))
        assert scheduler.get_last_lr() == pytest.approx([expected])
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize("file", sorted(FOLDER.rglob("*.toml")), ids=lambda file: file.stem)
def test_no_recipe_names_a_test_split(file):
    assert "test" not in Recipe.read(file).model_dump_json(exclude={"then"})


def test_a_misspelt_key_is_named(clips, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text("[loss]\nsparsety = 1")
    done = train("--data", clips, "--output", tmp_path / "m", "--recipe", recipe, status=1)
    assert "loss.sparsety" in done.stderr
