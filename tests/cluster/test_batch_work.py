"""Archives and features on real Ray nodes."""

import signal
from contextlib import closing

import torch

import media
from programs import COMMAND, Program, RayNode, eventually, json_lines, stream_hoi
from stream_hoi.files import cache_folder
from stream_hoi.model.store import FrozenWeights
from stream_hoi.training.data.dataset import Example
from stream_hoi.training.features.cache import FeatureCache


def in_order(text):
    return sorted(json_lines(text), key=lambda line: (line["source"], line["frame"]))


def test_an_archive_survives_an_interruption_and_then_a_lost_node(head, toy_onnx, tmp_path):
    def finished():
        return {file for file in (cache_folder() / "results").glob("[!.]*") if file not in before}

    asking = "--query", media.PHOTOGRAPHING, "--engine", toy_onnx, "--runtime", "openvino"
    (archive := tmp_path / "archive" / "day").mkdir(parents=True)
    for number in range(12):
        media.write_video(archive / f"{number}.mp4", media.scene(40 + 4 * number))
    (archive / "notes.txt").write_text("not footage")
    before, output = set((cache_folder() / "results").glob("*")), tmp_path / "results.jsonl"
    command = "detect", archive.parent, *asking, "--ray", head.address, "--output", output
    with RayNode(head) as second:
        with Program(*COMMAND, *command) as interrupted:
            eventually(finished, 180)
            interrupted.process.send_signal(signal.SIGINT)
            interrupted.process.wait(60)

        # What is kept must not be computed again, so a change to it shows in the output.
        marked = min(kept := finished())
        marked.write_text(marked.read_text().replace('"damaged":0', '"damaged":7'))
        with Program(*COMMAND, *command) as resumed:
            eventually(lambda: finished() > kept, 180)
            second.signal(signal.SIGKILL)
            assert resumed.process.wait(180) == 0, resumed.log
            assert "Resuming" in resumed.log
            assert "begins again elsewhere" in resumed.log
    lines = in_order(output.read_text())
    assert len({line["source"] for line in lines if line["damaged"]}) == 1
    plain = in_order(stream_hoi("detect", archive.parent, *asking).stdout)
    assert [line | {"damaged": 0} for line in lines] == plain
    assert not finished()


def test_features_from_a_cluster_are_those_of_this_machine(head, toy_model, clip, tmp_path, capsys):
    def features(address):
        with closing(FeatureCache(frozen, address)) as cache:
            clips = cache.clips(examples, "test")
        assert f"Skipped: Cannot read {broken}: it is not a video" in capsys.readouterr().err
        found = [(torch.tensor(clip.times), clip.regions().scene.clone()) for clip in clips]
        for cached in clips:
            cached.file.unlink()
        return found

    (broken := tmp_path / "broken.mp4").write_text("not a video")
    examples = [Example(clip, ()), Example(clip, (), start=0.5), Example(broken, ())]
    frozen = FrozenWeights.load(toy_model)
    own = features(None)
    assert len(own) == 2
    torch.testing.assert_close(features(head.address), own, atol=0.05, rtol=0)
