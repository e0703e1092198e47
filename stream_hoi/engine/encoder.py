"""Encodes each query once, however many streams ask for it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cache
from weakref import WeakValueDictionary

import numpy as np
from tokenizers import Tokenizer

from stream_hoi.engine.records import EncodedQueries, Floats
from stream_hoi.engine.runtime import Runtime
from stream_hoi.engine.tokens import tokenize
from stream_hoi.queries import MAX_QUERIES, Query

_REMEMBERED = 2 * MAX_QUERIES
_AT_ONCE = 64


class QueryEncoder:
    """The text encoder is started only when a query comes that is not `known`."""

    def __init__(
        self, start: Callable[[], tuple[Tokenizer, Runtime]], known: EncodedQueries | None = None
    ) -> None:
        self._start = cache(start)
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
                tokenizer, runtime = self._start()
                some = new[first : first + _AT_ONCE]
                self._remember(some, *runtime(tokenize(tokenizer, some)))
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
            tokenizer, runtime = self._start()
            runtime(tokenize(tokenizer, [Query("hold", "cup")]))

    def _remember(self, queries: Sequence[Query], *columns: Floats) -> None:
        for query, vector, noun in zip(queries, *columns, strict=True):
            self._rows[query] = vector.copy(), noun.copy()
