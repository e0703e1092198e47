"""Turns queries into the vectors that the detector takes, each once however many streams ask."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from stream_hoi.engine.runtimes.base import Floats, Runtime, Tensors
from stream_hoi.queries import MAX_QUERIES, Query

QUERY_GRAPH = "queries"
QUERY_OUTPUTS = ("vectors", "nouns")

_REMEMBERED = 2 * MAX_QUERIES
_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class EncodedQueries:
    """Q queries, and what the text encoder made of them."""

    queries: tuple[Query, ...]
    vectors: Floats  # [Q, D], the detector's input
    nouns: Floats  # [Q, E], unit embeddings of the objects' names


class QueryEncoder:
    """The text encoder behind a cache. It is started when a query comes that is not `known`."""

    def __init__(
        self,
        runtime: Runtime,
        load_tokenizer: Callable[[], Tokenizer],
        known: EncodedQueries | None = None,
    ) -> None:
        self._runtime, self._tokenizer = runtime, cache(load_tokenizer)
        self._rows: OrderedDict[Query, tuple[Floats, Floats]] = OrderedDict()
        self._sets: WeakValueDictionary[tuple[Query, ...], EncodedQueries] = WeakValueDictionary()
        self._lock = threading.Lock()
        if known:
            self._remember(known.queries, known.vectors, known.nouns)

    def encode(self, queries: tuple[Query, ...]) -> EncodedQueries:
        """Streams that ask the same get the same object, and so share columns of a batch."""
        with self._lock:
            if encoded := self._sets.get(queries):
                return encoded
            new = [query for query in queries if query not in self._rows]
            for first in range(0, len(new), _AT_ONCE):
                some = new[first : first + _AT_ONCE]
                self._remember(some, **self._run(some))
            for query in queries:
                self._rows.move_to_end(query)
            while len(self._rows) > _REMEMBERED:
                self._rows.popitem(last=False)
            vectors, nouns = zip(*(self._rows[query] for query in queries), strict=True)
            encoded = EncodedQueries(queries, np.stack(vectors), np.stack(nouns))
            self._sets[queries] = encoded
            return encoded

    def warm_up(self) -> None:
        """Start the text encoder now, so that the first new phrase does not wait for it."""
        with self._lock:
            self._run([Query("hold", "cup")])

    def _run(self, queries: Sequence[Query]) -> Tensors:
        return self._runtime(tokenize(self._tokenizer(), queries), QUERY_OUTPUTS)

    def _remember(self, queries: Sequence[Query], vectors: Floats, nouns: Floats) -> None:
        for query, vector, noun in zip(queries, vectors, nouns, strict=True):
            self._rows[query] = vector.copy(), noun.copy()


def tokenize(tokenizer: Tokenizer, queries: Sequence[Query]) -> dict[str, NDArray[np.int64]]:
    """The query graph's inputs."""
    canonical = [query.canonical() for query in queries]
    texts, uses = np.unique([query.prompts() for query in canonical], return_inverse=True)
    return {
        "texts": token_ids(tokenizer, texts.tolist()),
        "uses": uses.reshape(-1, 2),
        "verbs": token_ids(tokenizer, [query.verb for query in canonical], marks=False),
    }


def token_ids(tokenizer: Tokenizer, texts: list[str], *, marks: bool = True) -> NDArray[np.int64]:
    encodings = tokenizer.encode_batch(texts, add_special_tokens=marks)
    return np.array([encoding.ids for encoding in encodings], np.int64)
