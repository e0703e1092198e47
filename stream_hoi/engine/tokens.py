"""Queries as the token ids that the query graph takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from stream_hoi.queries import Query


def tokenize(tokenizer: Tokenizer, queries: Sequence[Query]) -> dict[str, NDArray[np.int64]]:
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
