"""Data sets as an action head needs them: things with boxes, actions and relationships."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from stream_hoi.errors import InputError
from stream_hoi.queries import Query
from stream_hoi.training.data import read_dataset
from stream_hoi.training.data.a2d import read_a2d
from stream_hoi.training.data.annotations import read_relations
from stream_hoi.training.data.dataset import Dataset, Example, Relation, Thing
from stream_hoi.training.data.folders import NOTHING
from stream_hoi.training.data.sheets import Row, read_sheet
from stream_hoi.training.data.tables import read_box, stretch

BOXES_FILE = "actor_boxes.csv"


def read_actors(path: Path, media: Path | None = None, *, test: bool = False) -> Dataset:
    """Read a CSV, A2D's `videoset.csv`, or COCO, V-COCO or VRD annotations.

    `test` chooses A2D's split. Every other format has a file for each.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file. Actions are read from a CSV or from annotations.")
    if path.name == "videoset.csv":
        examples = read_a2d(path, test=test)
    elif path.suffix.lower() != ".json":
        examples = _table(path, media or path.parent)
    elif {"categories", "action_to_object"} & json.loads(path.read_bytes()).keys():
        examples = [_from_interactions(example) for example in read_dataset(path, media).examples]
    else:
        examples = read_relations(path, media or path.parent)
    if not examples:
        raise InputError(f"{path} holds no examples.")
    return Dataset.of(f"{path.resolve().parent.name}/{path.name}", list(map(_named, examples)))


def _table(path: Path, media: Path) -> list[Example]:
    """`file,actor,action`, or `file,verb,object` for people, with boxes in it or beside it."""
    columns, rows = read_sheet(path)
    if not {"action", "verb"} & set(columns):
        raise InputError(f"{path} needs a column action or verb. It has: {', '.join(columns)}.")
    beside, stretches = defaultdict(list), defaultdict(list)
    if (file := path.with_name(BOXES_FILE)).exists():
        for row in read_sheet(file)[1]:
            beside[stretch(row, media)[0]].append(row)
    for row in rows:
        stretches[stretch(row, media)].append(row)

    examples = []
    for (file, start, end), about in stretches.items():
        things = tuple(thing for row in about for thing in _things(row, columns, beside[file]))
        frames = sorted({thing.frame for thing in things if thing.frame is not None})
        sparse = tuple(frames) if frames and frames != list(range(len(frames))) else ()
        group = about[0]["source_video"] or str(file)
        examples.append(
            Example(file, (), start, end, group, things=things, complete=False, frames=sparse)
        )
    return examples


def _things(row: Row, columns: list[str], boxes: list[Row]) -> list[Thing]:
    """The row's actor in its own box, or else in each of `boxes`, or else nowhere."""

    def text(column: str) -> str:
        return row.text(column) if column in columns else ""

    action = text("action") or f"{text('verb')} {text('object')}".strip()
    actor = Thing(text("actor") or "person", None, action=action or None)
    places = [row] if row["x1"] else boxes
    placed = [
        replace(actor, box=read_box(p, ""), frame=int(p.number("frame") or 0)) for p in places
    ]
    return placed or [actor]


def _from_interactions(example: Example) -> Example:
    if example.things is not None:
        return replace(example, complete=True)
    relations = [
        Relation(Thing("person", t.person_box), t.query.verb, Thing(t.query.object, t.object_box))
        for t in example.triplets or ()
    ]
    return Example.of_relations(example.path, relations)


def _named(example: Example) -> Example:
    """In the spelling that queries resolve to. The labels only keep classes even in a split."""

    def spelt(thing: Thing) -> Thing:
        usual = Query.action(thing.name, thing.action or "none").canonical()
        return replace(thing, name=usual.actor, action=thing.action and usual.verb)

    things = tuple(map(spelt, example.things or ()))
    relations = (
        Relation(spelt(r.subject), r.predicate, spelt(r.object)) for r in example.relations
    )
    labels: Iterable[Query] = (
        Query.label(thing.action, thing.name) for thing in things if thing.action
    )
    done = (Query.action(t.name, t.action) for t in things if t.action and t.action != NOTHING)
    return replace(
        example,
        things=things,
        relations=tuple(relations),
        labels=tuple(dict.fromkeys(labels)),
        actions=tuple(dict.fromkeys(done)),
    )
