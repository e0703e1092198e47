"""CSV files of `file,verb,object` or of `file,caption`."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import cast

from stream_hoi import english
from stream_hoi.errors import InputError
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.training.data.captions import interactions_in
from stream_hoi.training.data.dataset import Dataset, Example, Triplet
from stream_hoi.training.data.folders import NOTHING, reading_of
from stream_hoi.training.data.sheets import Row, read_sheet

_CORNERS = ("x1", "y1", "x2", "y2")
_SIDES = ("left", "top", "right", "bottom")


def read_table(path: Path, media: Path) -> Dataset:
    """Rows about the same stretch of the same file make one example."""
    columns, rows = read_sheet(path)
    labelled = {"verb", "object"} <= set(columns)
    if not labelled and "caption" not in columns:
        raise InputError(
            f"{path} needs the columns verb and object, or caption. It has: {', '.join(columns)}."
        )
    stretches = defaultdict(list)
    for row in rows:
        stretches[stretch(row, media)].append(row)

    examples = []
    for (file, start, end), about in stretches.items():
        if labelled and "verdict" in columns:
            examples.append(_marked(Example(file, (), start, end, str(file)), about, columns))
            continue
        captions = () if labelled else tuple(row.text("caption") for row in about)
        labels = [query for caption in captions for query in interactions_in(caption)]
        labels += [query for row in about if labelled and (query := _label(row))]
        triplets = tuple(filter(None, map(_triplet, about))) if "person_x1" in columns else None
        group = about[0]["source_video"] or str(file)
        distinct = tuple(dict.fromkeys(labels))
        actions = tuple(dict.fromkeys(filter(None, map(_action, about)))) if labelled else ()
        example = Example(file, distinct, start, end, group, captions, triplets, complete=labelled)
        examples.append(replace(example, actions=actions))
    return Dataset.of(f"{path.resolve().parent.name}/{path.name}", examples, _notes(examples))


def _marked(example: Example, rows: list[Row], columns: list[str]) -> Example:
    """Rows with a `verdict`, as marks are exported. Each says nothing of any other phrase."""
    true: list[Query | None] = []
    false: list[Query | None] = []
    for row in rows:
        if (verdict := row["verdict"].lower()) not in ("right", "missed", "wrong"):
            raise InputError(f"{row.place}: verdict is right, missed or wrong, not {verdict!r}.")
        (false if verdict == "wrong" else true).append(_label(row) or _action(row))
    sides = [rows[0].number(side) for side in _SIDES if side in columns]
    return replace(
        example,
        labels=tuple(label for label in true if label and not label.is_action),
        actions=tuple(label for label in true if label and label.is_action),
        denied=tuple(filter(None, false)),
        complete=False,
        person=cast(Box, tuple(sides)) if len(sides) == len(_SIDES) and None not in sides else None,
    )


def stretch(row: Row, media: Path) -> tuple[Path, float, float | None]:
    if not row["file"]:
        raise InputError(f"{row.place} names no file.")
    start, end = row.number("start") or 0.0, row.number("end")
    if end is not None and end <= start:
        raise InputError(f"{row.place}: end ({end:g}) is not after start ({start:g}).")
    return media / row["file"].replace("\\", "/"), start, end


def _label(row: Row) -> Query | None:
    """None where nothing is done to an object."""
    if NOTHING in (row["verb"].lower(), row["object"].lower()):
        return None
    verb, noun = row.text("verb"), row.text("object")
    if not noun:
        return None
    try:
        return Query.parse_label(f"{verb}:{noun}").canonical()
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _action(row: Row) -> Query | None:
    """A verb with no object."""
    words = english.words_of(row["verb"])
    if words in ([], [NOTHING]) or row["object"].lower() not in ("", NOTHING):
        return None
    return Query.action_label(" ".join(words))


def _triplet(row: Row) -> Triplet | None:
    query = _label(row)
    frame = int(row.number("frame") or 0)
    return (
        Triplet(query, read_box(row, "person_"), read_box(row, "object_"), frame) if query else None
    )


def read_box(row: Row, prefix: str) -> Box:
    x1, y1, x2, y2 = (row.number(f"{prefix}{corner}") for corner in _CORNERS)
    if x1 is None or y1 is None or x2 is None or y2 is None or x2 <= x1 or y2 <= y1:
        raise InputError(f"{row.place}: {prefix}x1 to {prefix}y2 do not make a box.")
    return x1, y1, x2, y2


def _notes(examples: list[Example]) -> list[str]:
    counts = Counter(label for each in examples for label in (*each.labels, *each.actions))
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    notes = [f"{reading_of(q)} ({n} examples)" for q, n in ranked[:50]]
    if len(ranked) > len(notes):
        notes.append(f"and {len(ranked) - len(notes)} rarer interactions")
    if plain := sum(not (example.labels or example.actions) for example in examples):
        notes.append(f"no interaction ({plain} examples)")
    return notes
