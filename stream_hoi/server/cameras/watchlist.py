"""What one camera looks for, once its settings meet the server's defaults and the model."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from stream_hoi.errors import InputError
from stream_hoi.pipeline.options import Options
from stream_hoi.queries import Query, parse_vocabulary
from stream_hoi.results import Explanation
from stream_hoi.server.backends.base import Backend
from stream_hoi.server.config import CameraSettings

_parsed = lru_cache(maxsize=1)(parse_vocabulary)


@dataclass(frozen=True)
class Watchlist:
    """A camera's settings, the options that they come to, and the phrases that are left out."""

    settings: CameraSettings
    options: Options
    refusals: dict[str, str]
    """By a phrase's text, why the grammar or the model refuses it, and the remedy."""

    @classmethod
    def of(cls, settings: CameraSettings, defaults: Options, backend: Backend) -> Self:
        refusals = {each.text: each.refusal for each in settings.queries if each.refusal}
        if _refusal(settings.options(defaults), backend):
            for each in settings.queries:
                alone = settings.model_copy(update={"queries": (each,), "no_defaults": True})
                if refusal := _refusal(alone.options(defaults), backend):
                    refusals[each.text] = refusal
            backend.check(settings.options(defaults, refusals))
        return cls(settings, settings.options(defaults, refusals), refusals)

    @property
    def problem(self) -> str:
        """Why some of its phrases are not watched."""
        return " ".join(f"Not watched: {refusal}" for refusal in self.refusals.values())

    @property
    def explanations(self) -> tuple[Explanation, ...]:
        """Of its own queries and actions."""
        watched = (each for each in self.settings.queries if each.text not in self.refusals)
        return tuple(Explanation.of(each.parsed) for each in watched)

    def queries(self, vocabulary: tuple[str, ...]) -> tuple[Query, ...]:
        """All that it looks for, actions included."""
        if self.settings.has_only_actions(self.refusals):
            return self.options.actions
        return (*(self.options.queries or _parsed(vocabulary)), *self.options.actions)


def _refusal(options: Options, backend: Backend) -> str:
    try:
        backend.check(options)
    except InputError as error:
        return str(error)
    return ""
