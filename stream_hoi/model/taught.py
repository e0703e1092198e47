"""Taught phrases: their weights, and the window of a track's looks that those are applied to.

The weights are inputs of the graph `window`, so teaching needs no new engine. It imports no torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from stream_hoi.errors import EngineError
from stream_hoi.model.verifier import Floats
from stream_hoi.paraphrases import deed
from stream_hoi.queries import Query

TAUGHT_FILE = "taught.safetensors"
_FORMAT = 1

SECONDS, ENTRIES = 4.0, 12
"""A window holds a track's looks of that many seconds, and at most this many."""

CUES = 13
"""What an entry holds for each phrase beside its embedding: see `TrackWindow.of`."""

VERIFIER_CUE, SPEED_CUES = 0, slice(10, 13)


class Entry(NamedTuple):
    """One look at a track, with what was known at that moment about L phrases."""

    time: float
    embedding: Floats  # [W]
    box: Floats  # [4], in pixels
    logits: Floats  # [L], the verifier's
    objects: Floats  # [L, 3], from `object_cues`

    def about(self, phrases: Sequence[int]) -> Self:
        return self._replace(logits=self.logits[phrases], objects=self.objects[phrases])


def object_cues(box: Floats, objects: Floats, scores: Floats) -> Floats:
    """How sure each phrase's object [L, 4] is, and how far beside and below the person's centre.

    An object that is unlikely to be there counts as lying at the centre.
    """
    offsets = (objects[:, :2] + objects[:, 2:] - box[:2] - box[2:]) / 2 / max(box[2:] - box[:2])
    sureness, (beside, below) = np.sqrt(scores), offsets.clip(-1, 1).T
    return np.stack([sureness, sureness * abs(beside), sureness * below], -1, dtype=np.float32)


class TrackWindow(NamedTuple):
    """A track's K latest entries, the latest first. Training and serving both make it here."""

    looks: Floats  # [K, W]
    ages: Floats  # [K], in seconds before the latest
    cues: Floats  # [K, L, CUES]

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        """From a track's entries up to now, in the order of their times."""
        kept = [e for e in entries[: -ENTRIES - 1 : -1] if entries[-1].time - e.time <= SECONDS]
        times, looks, boxes, logits, objects = map(np.array, zip(*kept, strict=True))
        ages, sizes = times[0] - times, (boxes[:, 2:] - boxes[:, :2]).clip(min=1)
        moved = (boxes - boxes[0]) / sizes.max()

        # Against the entry before, over a time that cannot make noise look fast.
        before = np.arange(1, len(kept) + 1).clip(max=len(kept) - 1)
        steps = (moved - moved[before]) / (ages[before] - ages).clip(min=0.4)[:, None]
        motion = [
            moved[:, 1] * 4,
            moved[:, 3] * 4,
            abs(moved[:, 0] + moved[:, 2]),
            np.log(sizes[:, 0] / sizes[0, 0]) * 2,
            np.log(sizes[:, 1] / sizes[0, 1]) * 4,
            np.log(sizes[:, 0] / sizes[:, 1]),
            abs(steps[:, 0] + steps[:, 2]),
            abs(steps[:, 1]) * 4,
            np.linalg.norm(looks - looks[before], axis=1) * 2,
        ]
        shared = np.stack(motion, -1).clip(-3, 3)[:, None].repeat(logits.shape[1], axis=1)
        cues = np.concatenate([logits.clip(-12, 6)[..., None] / 3, objects, shared], axis=-1)
        return cls(*(each.astype(np.float32) for each in (looks, ages, cues)))


@dataclass(frozen=True, eq=False)
class TaughtPhrases:
    """A row of weights for each phrase, by its `deed`. No row depends on another."""

    rows: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Those of a model folder, or of the folder beside an engine."""
        if not (file := folder / TAUGHT_FILE).exists():
            return cls()
        try:
            with safe_open(file, "numpy") as stored:
                if (found := int(stored.metadata()["format"])) > _FORMAT:
                    raise EngineError(f"{file} is in the newer format {found}. Upgrade stream-hoi.")
                return cls(stored.get_tensors())
        except SafetensorError as error:
            raise EngineError(f"{file} is damaged ({error}). Copy or train it again.") from error

    def save(self, folder: Path) -> None:
        (folder / TAUGHT_FILE).write_bytes(save(dict(self.rows), {"format": str(_FORMAT)}))

    def without_classes(self) -> Self:
        """Those that do not belong to an action head, whose classes are named as `person:run`."""
        return type(self)({name: row for name, row in self.rows.items() if ":" not in name})

    def __contains__(self, query: Query) -> bool:
        return deed(query) in self.rows

    def weights(self, queries: Sequence[Query]) -> Floats:
        return np.array([self.rows[deed(query)] for query in queries], np.float32)
