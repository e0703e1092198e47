"""`stream-hoi evaluate` on the toy model, held against what `detect` gives."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from typer.testing import CliRunner

import media
from stream_hoi.cli import application
from stream_hoi.errors import InputError
from stream_hoi.pipeline.analysis import StageChain
from stream_hoi.training.evaluation import report

PHRASES = ["hold:cup", "ride:bicycle"]
CORNERS = ("x1", "y1", "x2", "y2")
ASKED = [f"--query={phrase}" for phrase in PHRASES]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Two videos of four seconds that cut between pictures, so that scores come and go."""
    folder, random = tmp_path_factory.mktemp("footage"), np.random.default_rng(0)
    for name in "ab":
        shots = random.integers(256, size=(5, 3, 4, 3), dtype=np.uint8).repeat(32, 1).repeat(32, 2)
        media.write_video(folder / f"{name}.mp4", shots.repeat(8, axis=0))
    return folder


@pytest.fixture
def evaluate(engine, tmp_path, monkeypatch):
    """Runs the command on the engine that is already loaded. Returns its text and its JSON."""
    monkeypatch.setattr("stream_hoi.engine.loading.load_engine", lambda *_: engine)

    def run(*arguments):
        words = ["evaluate", "--output", tmp_path / "figures.json", *arguments]
        done = CliRunner().invoke(application(), list(map(str, words)), catch_exceptions=False)
        return done.stdout, json.loads((tmp_path / "figures.json").read_text())

    return run


def table(folder, *rows, header="file,verb,object,start,end"):
    (folder / "test.csv").write_text("\n".join([header, *rows]))
    return folder / "test.csv"


def starts(detector, footage, phrases=PHRASES, **options):
    return [
        (str(file), event.query, event.time)
        for file in sorted(footage.iterdir())
        for result in detector.detect(file, phrases, **options)
        for event in result.events
        if event.type == "start"
    ]


def listed(figures):
    return [(case["file"], case["query"], case["start"]) for case in figures["cases"]["list"]]


@pytest.mark.parametrize(("flags", "options"), [([], {}), (["--fps=4", "--exact"], {"fps": 4})])
def test_the_events_are_those_of_detect(evaluate, toy_detector, footage, flags, options):
    _, figures = evaluate(footage, *ASKED, *flags)
    expected = starts(toy_detector, footage, exact=bool(flags), **options)
    assert listed(figures) == expected != []
    assert figures["false events an hour"]["value"] == pytest.approx(3600 * len(expected) / 8)


def test_the_replay_gives_what_detect_does_at_other_thresholds(evaluate, toy_detector, footage):
    swept = evaluate(footage, *ASKED)[1]["false events"]["by_threshold"]
    eventful = [threshold for threshold, figures in swept.items() if figures["value"]]
    for threshold in (eventful[0], eventful[len(eventful) // 2], eventful[-1], "0.98"):
        expected = starts(toy_detector, footage, threshold=float(threshold))
        assert Counter(swept[threshold]["by_class"]) == Counter(q for _, q, _ in expected)


def test_with_no_queries_the_vocabulary_s_events_are_listed(evaluate, toy_detector, footage):
    text, figures = evaluate(footage)
    assert listed(figures) == (expected := starts(toy_detector, footage, ()))
    assert f"{len(expected)} to review" in text
    assert "false" not in figures


def test_stills_count_each_image_and_phrase_once_with_none_rows(evaluate, toy_detector, tmp_path):
    for name in "abc":
        media.write_image(tmp_path / f"{name}.png", media.photograph())
    labels = table(tmp_path, "a.png,hold,cup,,", "b.png,none,,,", "c.png,none,,,")
    (result,) = toy_detector.detect(tmp_path / "a.png", "hold:cup", threshold=0)
    best = result.interactions[0].score
    text, figures = evaluate(labels, f"--threshold={best / 2}")
    assert next(iter(figures)) == "top-1"
    assert text.startswith("top-1")
    assert [figures[name]["value"] for name in ("found", "false", "F1")] == [1, 2, 50]
    assert evaluate(labels, f"--threshold={best + 0.001}")[1]["F1"]["value"] == 0


def test_a_file_with_many_rows_is_analysed_once(evaluate, footage, tmp_path, monkeypatch):
    analysed, analyse = [], StageChain.analyse
    monkeypatch.setattr(
        StageChain, "analyse", lambda *given: analysed.append(given[1].index) or analyse(*given)
    )
    rows = "a.mp4,hold,cup,0,2", "a.mp4,ride,bicycle,1,3", "a.mp4,hold,cup,3,4", "a.mp4,fall,,0,1"
    text, figures = evaluate(table(tmp_path, *rows), "--media", footage, "--query=eat:cake")
    assert analysed == list(range(40))
    labelled = figures["labelled"]["by_class"]
    assert [labelled[phrase] for phrase in (*PHRASES, "eat:cake")] == [2, 1, 0]
    assert list(figures["top-1"]["by_class"]) == PHRASES
    assert "person falling" in text


def test_a_phrase_that_means_a_label_is_asked_in_its_place(evaluate, tmp_path):
    media.write_image(tmp_path / "a.png", media.photograph())
    _, figures = evaluate(table(tmp_path, "a.png,hold,cup,,"), "--query=Holding:a cup")
    assert figures["labelled"]["by_class"] == {"Holding:a cup": 1}
    assert figures["top-1"]["value"] == 100


def test_captions_give_recall_and_call_nothing_false(evaluate, footage, tmp_path):
    rows = "a.mp4,A man holding a cup", "b.mp4,A woman riding a bicycle"
    labels = table(tmp_path, *rows, header="file,caption")
    _, figures = evaluate(labels, "--media", footage, "--fps=2", "--report", tmp_path / "r.html")
    assert figures["labelled"]["value"] == 2
    assert not {"false", "precision", "F1", "false events"} & figures.keys()


def test_actions_with_no_boxes_are_asked_as_served(evaluate, toy_detector, tmp_path):
    image = media.write_image(tmp_path / "a.png", media.photograph())
    shutil.copy(image, tmp_path / "b.png")
    shutil.copy(image, tmp_path / "c.png")
    rows = "a.png,dog,run", "b.png,dog,jump", "c.png,dog,yodel"
    labels = table(tmp_path, *rows, header="file,actor,action")
    (result,) = toy_detector.detect(image, actions=["dog:run", "dog:jump"], threshold=0)
    text, figures = evaluate(labels, "--actions")
    right = [name for name, value in figures["action top-1"]["by_class"].items() if value]
    assert right == [f"dog:{result.actions[0].action}"]
    assert "Not measured: dog:yodel" in text


def test_boxes_are_measured_on_their_own_frame_whatever_the_rate(
    evaluate, toy_detector, footage, tmp_path
):
    results = toy_detector.detect(footage / "a.mp4", "hold:cup", threshold=0, fps=1, exact=True)
    best = next(results).interactions[0]
    corners = ",".join(f"{role}_{c}" for role in ("person", "object") for c in CORNERS)
    boxes = ",".join(map(str, [*best.person_box, *best.object_box]))
    rows = f"a.mp4,hold,cup,0,{boxes}", "b.mp4,hold,cup,7,900,900,901,901,900,900,901,901"
    labels = table(tmp_path, *rows, header=f"file,verb,object,frame,{corners}")
    _, figures = evaluate(labels, "--media", footage, "--fps=1", "--exact")
    assert figures["relation Recall@1"]["value"] == 50
    assert figures["labelled"]["value"] == 2


def test_actors_with_boxes_keep_their_frame_map(evaluate, toy_detector, tmp_path):
    image = media.write_image(tmp_path / "a.png", media.photograph())
    (result,) = toy_detector.detect(image, actions="dog:run", threshold=0)
    row = ",".join(map(str, ["a.png,dog,run", *result.actions[0].box]))
    labels = table(tmp_path, row, header=f"file,actor,action,{','.join(CORNERS)}")
    _, figures = evaluate(labels, "--actions", "--report", tmp_path / "report.html")
    assert next(iter(figures)) == "frame mAP"
    assert figures["frame mAP"]["value"] == 100
    assert figures["labelled"]["by_class"] == {"dog:run": 1}


def test_the_report_is_whole_bounded_and_keeps_text_as_text(
    evaluate, footage, tmp_path, monkeypatch
):
    monkeypatch.setattr(report, "MOST_PICTURES", 2)
    (folder := tmp_path / "<i>yard").mkdir()
    for name in ("<b>1.mp4", "<b>2.mp4", "<b>3.mp4"):
        shutil.copy(footage / "a.mp4", folder / name)
    _, figures = evaluate(folder, *ASKED, "--report", tmp_path / "new/report.html")
    page = (tmp_path / "new/report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{15})', page) == ["data:image/jpeg"] * 2
    assert f"{figures['false events']['value'] - 2} are left out" in page
    assert "&lt;i&gt;yard/&lt;b&gt;" in page
    assert "<i>" not in page
    assert "<polyline" in page


@pytest.mark.parametrize(
    ("row", "arguments", "message"),
    [
        ("a.mp4,hold,cup,60,70", [], "ends before"),
        ("z.mp4,hold,cup,,", [], "files are missing"),
        ("a.mp4,hold,cup,,", ["--report=report.csv"], "report.html"),
        ("a.mp4,hold,cup,,", ["--output={footage}/a.mp4"], "in use"),
        ("a.mp4,hold,cup,,", ["--threshold=0"], "higher"),
    ],
)
def test_bad_input_is_refused(evaluate, footage, tmp_path, row, arguments, message):
    arguments = [argument.format(footage=footage) for argument in arguments]
    with pytest.raises(InputError, match=message):
        evaluate(table(tmp_path, row), "--media", footage, *arguments)
