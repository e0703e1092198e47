"""The data of a run: read, filtered and split."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from stream_hoi import english
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.features.cache import CachedDataset, Clip
from stream_hoi.training.recipe import DatasetConfig

Reader = Callable[[Path, Path | None], Dataset]
"""Reads a data set, given its path and the folder of its media."""

_COMMON_ENOUGH = 3  # In a large set of captions, a pair seen less often is mostly a misreading.
_MANY_CAPTIONS = 500


@dataclass(frozen=True)
class Corpus:
    """All the data sets of a run."""

    parts: tuple[CachedDataset, ...]
    layouts: tuple[Dataset, ...] = ()
    """Annotations that have no images."""

    @property
    def clips(self) -> list[Clip]:
        return [clip for part in self.parts for clip in part.clips]

    def split(self, share: float, seed: int) -> tuple[Self, Self]:
        """Training and validation data. A file that several data sets hold is on one side."""
        held: set[Path] = set()
        for part in self.parts if share else ():
            if not any(clip.example.path in held for clip in part.clips):
                held |= {e.path for e in hold_out([c.example for c in part.clips], share, seed)}

        def side(keep: Callable[[Clip], bool]) -> tuple[CachedDataset, ...]:
            parts = (replace(p, clips=tuple(filter(keep, p.clips))) for p in self.parts)
            return tuple(part for part in parts if part.clips)

        names = {path.name for path in held}
        layouts = tuple(_only(d, lambda e: e.path.name not in names) for d in self.layouts)
        training = type(self)(side(lambda clip: clip.example.path not in held), layouts)
        return training, type(self)(side(lambda clip: clip.example.path in held))


def hold_out(examples: Sequence[Example], share: float, seed: int) -> list[Example]:
    """About `share` of each class, in whole groups. A class's last group stays in training."""
    group_of: dict[Path, str] = {}
    groups = defaultdict(list)
    for example in examples:
        group = group_of.setdefault(example.path, example.group or str(example.path))
        groups[group].append(example)

    def kinds(members: Sequence[Example]) -> Counter[str]:
        return Counter(str(e.labels[0]) if e.labels and e.complete else "" for e in members)

    order = list(groups.values())
    random.Random(seed).shuffle(order)
    total, taken, held = kinds(examples), Counter[str](), []
    for members in order:
        counts = kinds(members)
        wanted = any(taken[k] + n / 2 <= max(share * total[k], 0.5) for k, n in counts.items())
        if wanted and all(taken[k] + n <= total[k] / 2 for k, n in counts.items()):
            taken += counts
            held += members
    return held


def read_configured(
    read: Reader, root: Path, source: DatasetConfig, exclude: Sequence[str] = ()
) -> Dataset:
    """A recipe's data set, less the examples that hold a word to `exclude`."""
    dataset = read(root / source.path, source.media and root / source.media)
    examples = dataset.examples
    if not source.boxes:
        examples = tuple(replace(example, triplets=None) for example in examples)
    counts = Counter(label for example in examples for label in example.labels)
    queries = dataset.queries
    if sum(len(example.captions) for example in examples) > _MANY_CAPTIONS:
        queries = tuple(query for query in queries if counts[query] >= _COMMON_ENOUGH)
        kept = set(queries)
        examples = tuple(
            replace(e, labels=tuple(q for q in e.labels if q in kept)) for e in examples
        )

    banned = {english.singular(word) for word in exclude}

    def allowed(*texts: object) -> bool:
        words = (word for text in texts for word in english.split(str(text)))
        return not banned or banned.isdisjoint(map(english.singular, words))

    return replace(
        dataset,
        examples=tuple(e for e in examples[:: source.step] if allowed(*e.labels, *e.captions)),
        queries=tuple(filter(allowed, queries)),
    )


def _only(dataset: Dataset, keep: Callable[[Example], bool]) -> Dataset:
    return replace(dataset, examples=tuple(filter(keep, dataset.examples)))
