"""All the queries of a run, embedded once, and what an example says about each of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from stream_hoi import english
from stream_hoi.engine.encoder import tokenize
from stream_hoi.model.backbones.base import Backbone
from stream_hoi.model.phrases import Phrases, embed_phrases, noun_likeness, verb_likeness
from stream_hoi.queries import Query
from stream_hoi.training.data.dataset import Dataset, Example

ANY_VERB = "interact with"
"""No table has this verb, so it trains what every unknown verb falls back on."""

PRESENT, ABSENT, UNKNOWN = 1, 0, -1

# People do these all the time without a label saying so.
_INCIDENTAL = english.word_set("hold carry look sit stand wear use touch lean interact")

# Labels seldom say that nobody is sitting, but these do, as does the lack of any label.
_UPRIGHT = english.word_set("walk push kick throw catch swing shoot climb hang jump juggle clean")
_RESTING = english.word_set("sit lie lay sleep")


class Lexicon:
    """The text embeddings of a run's queries, a row for each, and which of them are alike."""

    def __init__(self, backbone: Backbone, queries: Sequence[Query], device: torch.device) -> None:
        tower, tokenizer = backbone.text_tower(), backbone.tokenizer()
        self.queries = tuple(dict.fromkeys(queries))
        self.index = {query: row for row, query in enumerate(self.queries)}
        self._by_verbs: dict[frozenset[str], Tensor] = {}
        ids = {name: torch.tensor(v) for name, v in tokenize(tokenizer, self.queries).items()}
        self.phrases = Phrases(*(part.to(device) for part in embed_phrases(tower, **ids)))

    def rows(self, queries: Sequence[Query]) -> list[int]:
        return [self.index[query] for query in queries]

    def of(self, queries: Sequence[Query]) -> Phrases:
        return self.phrases.select(self.rows(queries))

    @cached_property
    def verbs(self) -> tuple[Tensor, Tensor]:
        """One query for each distinct verb, and which of those each query's verb is."""
        return self._distinct([query.verb for query in self.queries])

    @cached_property
    def nouns(self) -> tuple[Tensor, Tensor]:
        return self._distinct([query.object for query in self.queries])

    def truth(self, example: Example, dataset: Dataset, lacking: Sequence[Query] = ()) -> Tensor:
        """PRESENT, ABSENT or UNKNOWN for each query.

        A data set's labels rule out its other queries. Beyond those, a query is taken to be absent
        only if nothing like its object is mentioned and its verb is one that would be noted, or
        its object is one of those that the example is known to be `lacking`.
        """
        labels = self.rows(example.labels)
        mentioned = self._alike_nouns[labels].any(0)
        for word in {english.singular(w) for c in example.captions for w in english.split(c)}:
            if (rows := self._rows_by_noun_word.get(word)) is not None:
                mentioned = mentioned | self._alike_nouns[rows].any(0)
        absent = ~mentioned & (
            ~self._with_verb(_INCIDENTAL) | self._same_nouns[self.rows(lacking)].any(0)
        )
        if example.complete:
            absent[self.rows(dataset.queries)] = True
            if self._with_verb(_UPRIGHT)[labels].all():
                absent |= self._with_verb(_RESTING)
        truth = torch.where(absent, ABSENT, UNKNOWN).to(torch.int8)
        truth[self._synonyms[labels].any(0)] = UNKNOWN
        truth[labels] = PRESENT
        return truth

    def _distinct(self, words: list[str]) -> tuple[Tensor, Tensor]:
        _, first, which = np.unique(words, return_index=True, return_inverse=True)
        device = self.phrases.nouns.device
        return torch.tensor(first, device=device), torch.tensor(which, device=device)

    @cached_property
    def _alike_nouns(self) -> Tensor:
        nouns = self.phrases.nouns.cpu()
        return nouns @ nouns.T > 0.55

    @cached_property
    def _same_nouns(self) -> Tensor:
        nouns = self.phrases.nouns.cpu()
        return noun_likeness(nouns, nouns) > 0.5

    @cached_property
    def _synonyms(self) -> Tensor:
        verbs = self.phrases.verbs.cpu()
        return (verb_likeness(verbs, verbs) > 0.99) & self._same_nouns

    def _with_verb(self, verbs: frozenset[str]) -> Tensor:
        if verbs not in self._by_verbs:
            self._by_verbs[verbs] = torch.tensor([q.verb.split()[0] in verbs for q in self.queries])
        return self._by_verbs[verbs]

    @cached_property
    def _rows_by_noun_word(self) -> dict[str, list[int]]:
        words = (english.singular(query.object).split()[-1] for query in self.queries)
        rows: dict[str, list[int]] = {}
        for row, word in enumerate(words):
            rows.setdefault(word, []).append(row)
        return rows
