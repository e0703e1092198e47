"""Embeds captions with SigLIP's text tower, each once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file
from sentencepiece import SentencePieceProcessor

from stream_hoi.engine.runtimes.base import Floats, Runtime
from stream_hoi.model.backbones.spec import SiglipSpec

CAPTION_GRAPH = "captions"

WordVectors = Callable[[Sequence[int]], Floats]
"""Token ids to their vectors [tokens, width]."""

_PROMPT = "a photo of {}."
_REMEMBERED = 8192
_AT_ONCE = 8


class CaptionEncoder:
    """The text tower behind a cache. It is started when a caption comes that is not `known`."""

    def __init__(
        self,
        spec: SiglipSpec,
        runtime: Runtime,
        tokenizer: Path,
        words: WordVectors,
        known: Mapping[str, Floats] | None = None,
    ) -> None:
        self._length, self._runtime, self._words = spec.text_length, runtime, words
        self._tokenizer = SentencePieceProcessor(model_proto=tokenizer.read_bytes())
        self._lock = threading.Lock()
        self.known = OrderedDict(known or {})

    def __call__(self, captions: Sequence[str]) -> Floats:
        """Unit embeddings [captions, width]."""
        with self._lock:
            new = [caption for caption in dict.fromkeys(captions) if caption not in self.known]
            for first in range(0, len(new), _AT_ONCE):
                some = new[first : first + _AT_ONCE]
                outputs = self._runtime({"words": self._inputs(some)}, ["embeddings"])
                self.known.update(zip(some, outputs["embeddings"], strict=True))
            embeddings = np.stack([self.known[caption] for caption in captions])
            for caption in captions:
                self.known.move_to_end(caption)
            while len(self.known) > _REMEMBERED:
                self.known.popitem(last=False)
            return embeddings

    def _inputs(self, captions: Sequence[str]) -> Floats:
        """As in SigLIP's training: in lower case, ended, and padded to the full length."""
        rows = []
        for caption in captions:
            ids = self._tokenizer.encode(_PROMPT.format(caption.lower()))[: self._length - 1]
            ids.append(self._tokenizer.eos_id())
            rows.append(self._words(ids + [self._tokenizer.pad_id()] * (self._length - len(ids))))
        return np.stack(rows)


def save_words(table: Iterable[Floats], file: Path) -> None:
    """Store the word table, given in blocks of rows, at a byte a number and a step a word."""
    levels, steps = [], []
    for vectors in table:
        steps.append(np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-9) / 127)
        levels.append(np.rint(vectors / steps[-1]).astype(np.int8))
    save_file({"levels": np.concatenate(levels), "steps": np.concatenate(steps)}, file)


def open_words(file: Path) -> WordVectors:
    """The file is mapped, so only the words that are used take memory."""
    table = safe_open(file, "numpy")
    levels, steps = table.get_slice("levels"), table.get_tensor("steps")
    return lambda ids: np.concatenate([levels[n : n + 1] for n in ids]) * steps[list(ids)]
