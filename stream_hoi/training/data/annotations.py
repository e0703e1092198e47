"""The annotation files of public data sets: V-COCO, HICO-DET, V-HICO, VRD and COCO."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_hoi.errors import InputError
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.training.data.dataset import Dataset, Example, Relation, Thing, Triplet
from stream_hoi.training.data.plain_pickle import load_plain

# V-COCO names its classes by role. These read as English; the rest are their first word.
_VCOCO_VERBS = {
    "sit instr": "sit on",
    "look obj": "look at",
    "hit instr": "hit with",
    "eat instr": "eat with",
    "jump instr": "jump with",
    "lay instr": "lie on",
    "talk_on_phone instr": "talk on",
    "cut instr": "cut with",
    "work_on_computer instr": "work on",
    "ski instr": "ski on",
    "surf instr": "surf on",
    "skateboard instr": "skate on",
    "drink instr": "drink from",
    "snowboard instr": "snowboard on",
}
_COCO_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "tvmonitor": "tv",
}
# The VRD predicates that are something a person does.
_VRD_VERBS = {
    "wear", "hold", "sit on", "ride", "carry", "stand on", "use", "touch", "drive", "eat", "pull",
    "lean on", "fly", "play with", "sleep on", "feed", "kick", "skate on", "lying on",
}  # fmt: skip


def read_annotations(path: Path, media: Path | None) -> Dataset:
    """Tell the format from the content."""
    content = path.read_bytes()
    is_json = content.lstrip()[:1] in (b"{", b"[")
    name = f"{path.resolve().parent.name}/{path.name}"
    try:
        data = json.loads(content) if is_json else load_plain(content)
        if "action_to_object" in data:
            return _vcoco(name, data, media or _split_folder(path))
        if "correspondence" in data:
            return _hico(name, data, media or _split_folder(path))
        if "categories" in data:
            return _coco(name, data, media or path.parent)
        if not is_json:
            return _vhico(name, data, media or path.parent)
        return _vrd(name, path, media or path.parent)
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise InputError(
            f"Cannot read {path} as V-COCO, HICO-DET, V-HICO, VRD or COCO annotations: {error!r}"
        ) from error


def _split_folder(path: Path) -> Path:
    """`instances_vcoco_test.json` describes the folder `test` beside it."""
    return path.parent / path.stem.rpartition("_")[2]


def _box(corners: Sequence[float]) -> Box:
    x1, y1, x2, y2 = map(float, corners)
    return x1, y1, x2, y2


def _boxed(path: Path, triplets: Iterable[Triplet]) -> Example:
    triplets = tuple(triplets)
    labels = tuple(dict.fromkeys(triplet.query for triplet in triplets))
    return Example(path, labels, group=path.name, triplets=triplets)


def _vcoco(name: str, data: Any, media: Path) -> Dataset:
    verbs = [_VCOCO_VERBS.get(role, role.split()[0]) for role in data["classes"]]
    nouns = data["objects"]
    examples = []
    for image in data["annotations"]:
        columns = (image[key] for key in ("actions", "objects", "boxes_h", "boxes_o"))
        triplets = (
            Triplet(Query.label(verbs[verb], nouns[noun]), _box(person), _box(thing))
            for verb, noun, person, thing in zip(*columns, strict=True)
        )
        examples.append(_boxed(media / image["file_name"], triplets))
    valid = zip(verbs, data["action_to_object"], strict=True)
    queries = tuple(Query.label(verb, nouns[noun]) for verb, allowed in valid for noun in allowed)
    return Dataset(name, tuple(examples), queries, classes_are_verbs=True)


def _hico(name: str, data: Any, media: Path) -> Dataset:
    classes = {
        index: Query.label(
            *(text.replace("_", " ") for text in (data["verbs"][v], data["objects"][o]))
        )
        for index, o, v in data["correspondence"]
        if data["verbs"][v] != "no_interaction"
    }

    def zero_based(corners: list[float]) -> Box:
        return _box([corners[0] - 1, corners[1] - 1, *corners[2:]])

    examples = []
    for file, image in zip(data["filenames"], data["annotation"], strict=True):
        rows = zip(image["hoi"], image["boxes_h"], image["boxes_o"], strict=True)
        triplets = (
            Triplet(classes[i], zero_based(h), zero_based(o)) for i, h, o in rows if i in classes
        )
        examples.append(_boxed(media / file, triplets))
    return Dataset(name, tuple(examples), tuple(classes.values()))


def _vhico(name: str, data: Any, media: Path) -> Dataset:
    """V-HICO's videos come as frames, so each frame is an example and its video is the group."""
    examples = []
    if "data" in data:
        for video, frames in data["data"].items():
            for frame in frames:
                label = Query.label(frame["action_name"], frame["obj_name"]).canonical()
                file = _find_frame(media, frame["file_name"])
                examples.append(Example(file, (label,), group=str(video)))
        return Dataset.of(name, examples)
    for videos in data["annos"].values():
        for video, frames in videos.items():
            for frame in frames:
                query = Query.parse_label(frame["label"].replace(" ", ":", 1)).canonical()
                pairs = ((h, o) for h in frame["human"] for o in frame["object"])
                triplets = (Triplet(query, _box(h), _box(o)) for h, o in pairs)
                file = _find_frame(media, frame["path"])
                examples.append(replace(_boxed(file, triplets), group=str(video)))
    return Dataset.of(name, examples)


def _find_frame(media: Path, stored: str) -> Path:
    """The longest end of a stored path that is under `media`, since it may begin on another disk.

    The video's folder is always kept, because every video numbers its frames alike.
    """
    parts = [part for part in stored.replace("\\", "/").split("/") if part]
    for first in range(len(parts) - 1):
        if (file := media.joinpath(*parts[first:])).is_file():
            return file
    return media / stored


def read_relations(path: Path, media: Path) -> list[Example]:
    """VRD's annotations. Its lists of objects and predicates are read from `media`."""
    try:
        nouns, predicates = (
            json.loads((media / f"{kind}.json").read_bytes()) for kind in ("objects", "predicates")
        )

        def thing(entity: Any) -> Thing:
            top, bottom, left, right = entity["bbox"]
            return Thing(nouns[entity["category"]], _box((left, top, right, bottom)))

        def relation(row: Any) -> Relation:
            return Relation(
                thing(row["subject"]), predicates[row["predicate"]], thing(row["object"])
            )

        folder = media / _split_folder(path).name
        images = json.loads(path.read_bytes()).items()
        return [
            Example.of_relations(folder / file, [*map(relation, rows)]) for file, rows in images
        ]
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise InputError(f"Cannot read {path} as VRD annotations: {error!r}") from error


def _vrd(name: str, path: Path, media: Path) -> Dataset:
    """Only what people do."""
    examples = []
    for example in read_relations(path, media):
        triplets = (
            Triplet(
                Query.label(r.predicate, r.object.name).canonical(), r.subject.box, r.object.box
            )
            for r in example.relations
            if r.predicate in _VRD_VERBS
            and r.subject.name == "person"
            and r.subject.box
            and r.object.box
        )
        examples.append(replace(_boxed(example.path, triplets), complete=False))
    return Dataset.of(name, examples)


def _coco(name: str, data: Any, media: Path) -> Dataset:
    names = {
        category["id"]: _COCO_SPELLINGS.get(category["name"], category["name"].replace("-", " "))
        for category in data["categories"]
    }
    things = defaultdict(list)
    for entry in data["annotations"]:
        x, y, width, height = entry["bbox"]
        polygons = entry.get("segmentation")
        outline = tuple(map(tuple, polygons)) if isinstance(polygons, list) else ()
        box = _box((x, y, x + width, y + height))
        things[entry["image_id"]].append(Thing(names[entry["category_id"]], box, outline))
    examples = [
        Example(media / image["file_name"], (), complete=False, things=tuple(things[image["id"]]))
        for image in data["images"]
    ]
    return Dataset.of(name, examples)
