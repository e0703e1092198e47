import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hoi import InputError, Query
from stream_hoi.training.corpus import hold_out, read_configured
from stream_hoi.training.data import read_dataset
from stream_hoi.training.data.actors import read_actors
from stream_hoi.training.data.captions import interactions_in
from stream_hoi.training.data.dataset import Example, Triplet
from stream_hoi.training.recipe import DatasetConfig

CLEAN = """file,verb,object,start,end
a.mp4,ride,bicycle,1.5,62
b/c.mp4,pour from,bottle,,
d.mp4,walk,,,
"""


def read(folder, text, name="labels.csv"):
    (folder / name).write_bytes(text.encode())
    return read_dataset(folder / name)


def quoted(text, separator):
    rows = (line.split(",") for line in text.splitlines())
    return "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows)


def folders(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return read_dataset(root)


def test_a_none_row_may_stop_at_its_verb(tmp_path):
    short, whole = (CLEAN.replace("walk,,,", row) for row in ("none", "none,,,"))
    assert read(tmp_path, short) == read(tmp_path, whole)


def test_a_table(tmp_path):
    examples = read(tmp_path, CLEAN).examples
    assert [(e.path.relative_to(tmp_path), e.labels, e.start, e.end) for e in examples] == [
        (Path("a.mp4"), (Query("ride", "bicycle"),), 1.5, 62),
        (Path("b/c.mp4"), (Query("pour from", "bottle"),), 0, None),
        (Path("d.mp4"), (), 0, None),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "My clips,,,,\n\n" + CLEAN + ",,,,\n\n",
        CLEAN.replace("file,verb,object,start,end", "File Name,VERB,Object,Start Time,End (s)"),
        CLEAN.replace("ride,bicycle", "Riding,Bicycle").replace("pour from", "pour_from"),
        CLEAN.replace("62", "1:02").replace("b/c", "b\\c"),
        CLEAN + CLEAN,
        quoted(CLEAN, ","),
        quoted(CLEAN, ";"),
        quoted(CLEAN, " , "),
        '"Best" clips\n' + CLEAN,
        CLEAN.replace("bottle,,", "bottle"),
        CLEAN.replace("walk,,,", "Walking,none"),
        CLEAN.replace("end\n", "end,notes\n").replace(
            "62", '62,"dark, wet\nsee b.mp4 too, or not"'
        ),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("ride,", "\uff52ide.,"),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a.mp4,ride,bicycle\n", "no header row"),
        ("file,label\na.mp4,ride\n", "needs the columns verb and object, or caption"),
        ("file,verb,object\n", "holds no examples"),
        ("file,verb,object\n,ride,bike\n", "line 2 names no file"),
        ("file,verb,object\na.mp4,,bike\n", "line 2: .* no verb"),
        ("file,verb,object,start\na.mp4,ride,bike,soon\n", "line 2: start is 'soon'"),
        ("file,verb,object,start,end\na.mp4,ride,bike,5,2\n", "is not after start"),
        ("file,caption\na.mp4,A man, riding a bike\n", "line 2 has more cells"),
        ('file,caption\na.mp4,"a man\nb.mp4,a boy\n', "line 2: a quote is not closed"),
        ('Title\nfile;caption\na.mp4;"a man\nb.mp4;"a boy\n', "line 3: a quote is not closed"),
        ('file,caption\na.mp4,"a man\nb.mp4,a boy"\nc.mp4,a girl\n', "line 2: a quoted cell runs"),
        ('caption,file\n"a man,a.mp4\na boy,b.mp4\na girl",c.mp4\n', "line 2: a quoted cell runs"),
        ('file,caption\na.mp4,"a\nman"\nb.mp4\n', "line 4 has fewer cells .* caption"),
        ("file,verb,object\na.mp4,kick ball\n", "line 2 has fewer cells .* object"),
        ("file,verb,object\na.mp4;kick;ball\n", "line 2 has fewer cells .* verb"),
        ("file,verb,object,start,end\na.mp4,kick ball,1,2\n", "line 2: object is '1'"),
    ],
)
def test_a_fault_in_a_table_is_named(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "word", ["N/A", "n.a.", "NA", "#N/A", "#REF!", "NULL", "nan", "-", "?", "TBD"]
)
@pytest.mark.parametrize(
    ("reader", "table"),
    [
        (read_dataset, "file,verb,object\na.mp4,{},ball"),
        (read_dataset, "file,verb,object\na.mp4,{},"),
        (read_dataset, "file,verb,object\na.mp4,kick,{}"),
        (read_dataset, "file,caption\na.mp4,{}"),
        (read_actors, "file,actor,action\na.mp4,dog,{}"),
        (read_actors, "file,actor,action\na.mp4,{},run"),
    ],
)
def test_a_placeholder_is_not_a_label(tmp_path, reader, table, word):
    (file := tmp_path / "labels.csv").write_text(table.format(word))
    with pytest.raises(InputError, match=r"line 2: \w+ is .* does not say what happens"):
        reader(file)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("actions.csv", "file,actor,action\na.mp4,dog running\n"),
        ("videoset.csv", "\na,77,0:00,0:02,64,96,20,1\n"),
    ],
)
def test_a_short_row_of_actions_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=r"line 2 .* cells"):
        read_actors(tmp_path / name)


def test_a_table_may_give_boxes(tmp_path):
    corners = ",".join(f"{r}_{c}" for r in ("person", "object") for c in ("x1", "y1", "x2", "y2"))
    dataset = read(tmp_path, f"file,verb,object,frame,{corners}\na.mp4,hold,cup,7,1,2,3,4,5,6,7,8")
    assert dataset.examples[0].triplets == (
        Triplet(Query("hold", "cup"), (1, 2, 3, 4), (5, 6, 7, 8), 7),
    )


@pytest.mark.parametrize(
    ("caption", "pairs"),
    [
        ("A man is riding a brown horse and holding flags", ["ride:horse", "hold:flag"]),
        ("Two women sit on a wooden bench in the park.", ["sit on:bench"]),
        ("a boy eats a slice of pizza", ["eat:pizza"]),
        ("A player swinging a tennis racket at a ball", ["swing:tennis racket"]),
        ("A dog catching a frisbee", []),
        ("A woman is smiling", []),
    ],
)
def test_captions(caption, pairs):
    assert list(map(str, interactions_in(caption))) == pairs


def test_folder_names(tmp_path):
    names = [
        "ride_bicycle",
        "pour_from_bottle",
        "swing_baseball_bat",
        "None",
        "Open Door",
        "pick-up-box",
    ]
    dataset = folders(tmp_path, *(f"{n}/a.mp4" for n in names), "None/.DS_Store", "None/notes.txt")
    assert len(dataset.examples) == 6
    expected = [
        "open:door",
        "pick up:box",
        "pour from:bottle",
        "ride:bicycle",
        "swing:baseball bat",
    ]
    assert list(map(str, dataset.queries)) == expected
    assert "pour_from_bottle/ (1 files): verb 'pour from', object 'bottle'" in dataset.notes


def test_a_folder_without_an_object_is_an_action(tmp_path):
    (example,) = folders(tmp_path, "running/a.mp4").examples
    assert (example.labels, [each.verb for each in example.actions]) == ((), ["run"])


def test_a_folder_without_a_verb_is_refused(tmp_path):
    with pytest.raises(InputError, match="tuesday does not name a verb"):
        folders(tmp_path, "tuesday/a.mp4")


def test_clips_cut_from_one_video_share_a_group(tmp_path):
    files = ["cam_clip1.mp4", "cam_clip2.mp4", "other.mp4", "day/1.mp4", "day/2.mp4"]
    examples = folders(tmp_path, *(f"ride_bike/{file}" for file in files)).examples
    assert len({example.group for example in examples}) == 3


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 12)), min_size=1), st.integers(0, 9)
)
def test_a_split_keeps_groups_whole_and_every_class_in_training(rows, seed):
    examples = [
        Example(Path(str(n)), (Query("hold", noun),), group=f"v{video}")
        for n, (noun, video) in enumerate(rows)
    ]
    held = hold_out(examples, 0.2, seed)
    training = [example for example in examples if example not in held]
    assert {e.group for e in held}.isdisjoint(e.group for e in training)
    assert {e.labels for e in training} == {e.labels for e in examples}


def test_excluded_words_take_their_captions_with_them(tmp_path):
    read(
        tmp_path, "file,caption\na.jpg,A man holding a cup near violins\nb.jpg,A man riding a bike"
    )
    dataset = read_configured(read_dataset, tmp_path, DatasetConfig(path="labels.csv"), ["violin"])
    assert [example.path.name for example in dataset.examples] == ["b.jpg"]


def test_vhico_boxes_pair_every_human_with_every_object(tmp_path):
    frame = {"path": "v/1.jpg", "label": "riding elephant", "object": [[5, 5, 9, 9]]}
    frame["human"] = [np.array([0, 0, 4, 4]), np.array([1.0, 1, 3, 3])]
    (file := tmp_path / "gt_bbox_test.json").write_bytes(
        pickle.dumps({"annos": {"riding": {"v": [frame]}}}, 2)
    )
    (example,) = read_dataset(file).examples
    assert (example.path, example.group) == (tmp_path / "v/1.jpg", "v")
    assert example.triplets == tuple(
        Triplet(Query("ride", "elephant"), tuple(h), (5, 5, 9, 9)) for h in frame["human"]
    )


def test_vhico_labels(tmp_path):
    frames = [{"file_name": "v/1.jpg", "obj_name": "elephant", "action_name": "riding"}]
    (file := tmp_path / "gt_train.json").write_bytes(pickle.dumps({"data": {"v": frames}}))
    assert read_dataset(file).queries == (Query("ride", "elephant"),)


@pytest.mark.parametrize("prefix", ["", "/home/author/data/", "../data/", "D:\\data\\"])
@pytest.mark.parametrize("kept", ["test/riding/v/1.jpg", "riding/v/1.jpg"])
def test_vhico_frames_are_found_under_media_whatever_their_prefix(tmp_path, prefix, kept):
    for file in (kept, "1.jpg"):
        (tmp_path / "frames" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "frames" / file).touch()
    stored = f"{prefix}test/riding/v/1.jpg"
    boxed = {"path": stored, "label": "riding horse", "human": [], "object": []}
    labelled = {"file_name": stored, "obj_name": "horse", "action_name": "riding"}
    for content in ({"annos": {"riding": {"v": [boxed]}}}, {"data": {"v": [labelled]}}):
        (file := tmp_path / "gt.pkl").write_bytes(pickle.dumps(content))
        (example,) = read_dataset(file, tmp_path / "frames").examples
        assert example.path == tmp_path / "frames" / kept


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (file := tmp_path / "gt.json").write_bytes(pickle.dumps({"annos": MakesFolder()}))
    with pytest.raises(InputError, match="only plain data"):
        read_dataset(file)
    assert not (tmp_path / "made").exists()


def test_vcoco(data):
    dataset = read_dataset(data / "vcoco/instances_vcoco_test.json")
    assert sum(len(example.triplets) for example in dataset.examples) == 716
    assert len(dataset.queries) == 236
    worded = (data / "vcoco/verbs.csv").read_text()
    assert all(f",{query.verb}" in worded for query in dataset.queries)


def test_hico_det_boxes_become_zero_based(data):
    file = data / "boxes_only/hico_det_test_first40.json"
    x1, y1, x2, y2 = json.loads(file.read_text())["annotation"][0]["boxes_h"][0]
    dataset = read_dataset(file)
    assert dataset.examples[0].triplets[0].person_box == (x1 - 1, y1 - 1, x2, y2)
    assert len(dataset.queries) == 520
