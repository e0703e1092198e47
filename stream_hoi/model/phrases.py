"""Queries as vectors, and tables that are looked up by what a word means."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stream_hoi.model.backbones.base import TextTower

_SAME_VERB = 0.6  # `ride` and `ride on` are at 0.9, unrelated verbs near 0.
_SAME_NOUN = 0.7  # `bike` and `bicycle` are at 0.92, `bicycle` and `motorcycle` at 0.65.


class Phrases(NamedTuple):
    """Unit vectors [Q, embedding width] for each part of Q queries."""

    nouns: Tensor
    verbs: Tensor
    wholes: Tensor

    def select(self, rows: Tensor | list[int]) -> "Phrases":
        return Phrases(*(part[rows] for part in self))


def embed_phrases(tower: TextTower, texts: Tensor, uses: Tensor, verbs: Tensor) -> Phrases:
    """Embed each distinct text [T, L] once. Uses [Q, 2] picks a query's noun and whole phrase.

    The tower was tuned to find objects and no longer tells verbs apart (`hitting` and `kicking`
    have a cosine of 0.995), so verbs [Q, L] are read from its table of word vectors instead.
    """
    embedded = tower(texts)
    order = torch.arange(verbs.shape[1], device=verbs.device)
    weights = torch.where(order == 0, 1.0, 0.5) * (verbs != 0)
    words = normalize(tower.words(verbs), dim=-1) * weights[..., None]
    return Phrases(embedded[uses[:, 0]], normalize(words.sum(1), dim=-1), embedded[uses[:, 1]])


def verb_likeness(first: Tensor, second: Tensor) -> Tensor:
    """[N, M]: 1 for the same verb, falling to 0 for an unrelated one."""
    return ((first @ second.T - _SAME_VERB) / (1 - _SAME_VERB)).clamp(min=0)


def noun_likeness(first: Tensor, second: Tensor) -> Tensor:
    """[N, M]: 1 for the same noun, falling to 0 for an unrelated one."""
    return ((first @ second.T - _SAME_NOUN) / (1 - _SAME_NOUN)).clamp(min=0)


class Table(nn.Module):
    """A learned row for each known verb, noun or phrase.

    A query gets the rows of the keys it resembles, and zeros if it resembles none. So what is
    learned about one phrase never moves an unrelated one, and a new phrase falls back on what
    all phrases share.
    """

    def __init__(
        self, keys: int, key_width: int, width: int, *, by_verb: bool, by_noun: bool
    ) -> None:
        super().__init__()
        keys = max(keys, 1)  # Engines cannot hold an empty tensor. A key of zeros matches nothing.
        self.verbs = nn.Buffer(torch.zeros(keys, key_width)) if by_verb else None
        self.nouns = nn.Buffer(torch.zeros(keys, key_width)) if by_noun else None
        self.rows = nn.Parameter(torch.zeros(keys, width))

    def set_keys(self, phrases: Phrases) -> None:
        for keys, values in ((self.verbs, phrases.verbs), (self.nouns, phrases.nouns)):
            if keys is not None:
                keys[: len(values)] = values

    def likeness(self, verbs: Tensor, nouns: Tensor) -> Tensor:
        """[Q, keys], from 0 to 1."""
        weights = self.rows.new_ones(())
        if self.verbs is not None:
            weights = weights * verb_likeness(verbs, self.verbs)
        if self.nouns is not None:
            weights = weights * noun_likeness(nouns, self.nouns)
        return weights

    def forward(self, verbs: Tensor, nouns: Tensor) -> Tensor:
        return self.likeness(verbs, nouns) @ self.rows
