"""Training as users do it, on a small generated data set."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import media
from programs import Program, json_lines, stream_hoi, torchrun, train
from stream_hoi import Detector
from stream_hoi.model.config import DEFAULT_MODEL, HEAD_FILE, ModelConfig
from stream_hoi.model.store import FrozenWeights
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


def arguments(clips, output):
    return "--data", clips, "--output", output, "--recipe", clips / ".quick.toml"


@pytest.fixture(scope="module")
def trained(clips, tmp_path_factory):
    model = tmp_path_factory.mktemp("trained") / "model"
    return model, train(*arguments(clips, model)).stderr


def test_it_shows_its_reading_names_what_it_skips_and_writes_a_report(trained):
    model, said = trained
    assert "calibrate_camera/ (5 files): verb 'calibrate', object 'camera'" in said
    assert "broken.mp4: it is not a video" in said
    report = (model / "report.html").read_text()
    assert all(f"<h3>{query}</h3>" in report for query in TAUGHT)
    assert "data:image/jpeg" in report
    assert list(ModelConfig.of(model).vocabulary[:2]) == TAUGHT


def test_the_folder_detects_and_evaluates_what_was_taught(trained, tmp_path):
    model, _ = trained
    rows = ["file,verb,object"]
    for verb, look in {"calibrate": "day", "polish": "dusk"}.items():
        rows.append(
            f"{media.write_image(tmp_path / f'{look}.jpg', *footage(look, 99))},{verb},camera"
        )
    (tmp_path / "test.csv").write_text("\n".join(rows))
    stream_hoi(
        "evaluate", tmp_path / "test.csv", "--engine", model, "--output", tmp_path / "out.json"
    )
    assert json.loads((tmp_path / "out.json").read_text())["top-1"]["value"] == 100
    (line,) = json_lines(stream_hoi("detect", tmp_path / "dusk.jpg", "--engine", model).stdout)
    assert {"polish"} == {found["verb"] for found in line["interactions"]} & {"polish", "calibrate"}


def test_it_keeps_what_the_default_model_knows(trained, detector):
    def scores(runner):
        (result,) = runner.detect(media.photograph(), [media.PHOTOGRAPHING], threshold=0.05)
        return result.interactions[0].score

    with Detector(trained[0], runtime="openvino") as retrained:
        assert scores(retrained) == pytest.approx(scores(detector), abs=1e-3)


def test_a_killed_run_resumes_to_the_same_weights(clips, trained, tmp_path):
    command = sys.executable, "-m", "stream_hoi.training", *arguments(clips, tmp_path / "model")
    with Program(*command) as first:
        first.says("epoch 10 of")
        first.process.send_signal(signal.SIGKILL)
    said = train(*arguments(clips, tmp_path / "model")).stderr
    assert "resuming after epoch" in said
    assert "Computing features of 1 files" in said  # Only the broken one is tried again.
    resumed, straight = (load_file(model / HEAD_FILE) for model in (tmp_path / "model", trained[0]))
    torch.testing.assert_close(resumed, straight)


def test_two_processes_under_torchrun_learn_one_model_and_chain_recipes(clips, tmp_path):
    rows = [
        f"{clips}/{verb}_camera/{n}.jpg,{verb},camera"
        for verb in ("calibrate", "polish")
        for n in range(4)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["file,verb,object", *rows]))
    settings = "min_steps = 60\nbatch = 4\nvalidation = 0\n"
    (tmp_path / "second.toml").write_text(f"{settings}[actions]")
    (tmp_path / "first.toml").write_text(f'{settings}then = "second.toml"')
    data = "--data", tmp_path / "labels.csv", "--recipe", tmp_path / "first.toml"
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


def test_a_team_averages_gradients_and_leaves_unreached_weights_alone(tmp_path):
    (script := tmp_path / "average.py").write_text(
        """import torch
from stream_hoi.training import team
with team.joined():
    weights = both, one, neither = [torch.nn.Parameter(torch.ones(())) for _ in range(3)]
    (2 * both + 8 * one if team.rank() else 4 * both).backward()
    team.average_gradients(weights)
    assert (both.grad, one.grad, neither.grad) == (3, 4, None)
    print("averaged")"""
    )
    assert stream_hoi(command=torchrun(script)).stdout.count("averaged") == 2


def test_a_model_is_not_overwritten_unasked(clips, trained):
    assert "add --overwrite" in train(*arguments(clips, trained[0]), status=1).stderr


def test_the_paper_s_recipe_trains_and_runs(clips, tmp_path):
    paper = FOLDER / "paper.toml"
    (recipe := tmp_path / "short.toml").write_text(
        f'extends = "{paper}"\nepochs = 2\nmin_steps = 1'
    )
    train("--data", clips, "--output", tmp_path / "model", "--recipe", recipe)
    with Detector(tmp_path / "model", runtime="pytorch") as detector:
        (result,) = detector.detect(*footage("day", 9), threshold=0)
    assert {f"{found.verb}:{found.object}" for found in result.interactions} == set(TAUGHT)


def test_an_action_head_trains_from_labels_with_a_layer_of_the_backbone(clips, tmp_path):
    rows = [
        f"{clips}/{verb}_camera/{n}.jpg,person,{verb}"
        for verb in ("calibrate", "polish")
        for n in range(2)
    ]
    (tmp_path / "actions.csv").write_text("\n".join(["file,actor,action", *rows]))
    (recipe := tmp_path / "recipe.toml").write_text(
        "unfreeze = 1\nmin_steps = 12\nvalidation = 0\n[actions]"
    )
    train("--data", tmp_path / "actions.csv", "--output", tmp_path / "model", "--recipe", recipe)

    tuned, original = (
        FrozenWeights.load(m).region_encoder().tower for m in (tmp_path / "model", DEFAULT_MODEL)
    )
    moved = [
        not torch.equal(a.expand.weight, b.expand.weight)
        for a, b in zip(tuned.layers, original.layers, strict=True)
    ]
    assert moved == [False] * 11 + [True]
    with Detector(tmp_path / "model", runtime="pytorch") as detector:
        for look, verb in {"day": "calibrate", "dusk": "polish"}.items():
            (result,) = detector.detect(
                *footage(look, 9), actions=["person:calibrate", "person:polish"], threshold=0
            )
            assert result.actions[0].action == verb


@pytest.mark.parametrize("file", sorted(FOLDER.rglob("*.toml")), ids=lambda file: file.stem)
def test_no_recipe_names_a_test_split(file):
    assert "test" not in Recipe.read(file).model_dump_json(exclude={"then"})


def test_a_misspelt_key_is_named(clips, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text("[loss]\nsparsety = 1")
    done = train("--data", clips, "--output", tmp_path / "m", "--recipe", recipe, status=1)
    assert "loss.sparsety" in done.stderr
