"""A stream's options, resolved for one engine."""

from dataclasses import dataclass
from typing import Self

from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.graphs import ACTIONS
from stream_hoi.errors import InputError
from stream_hoi.pipeline.actors import ActionClasses, require_actions, resolve
from stream_hoi.pipeline.options import Options, Rule
from stream_hoi.queries import Query

_USUAL = Rule()


@dataclass(frozen=True, eq=False)
class StreamSetup:
    """A stream's engine and options, with its queries encoded and its thresholds settled.

    Making one is slow and can be refused. Handing it to a running stream is neither.
    """

    engine: Engine
    options: Options
    queries: EncodedQueries
    actions: dict[Query, ActionClasses]

    @classmethod
    def of(cls, engine: Engine, options: Options) -> Self:
        actions = {}
        if options.needs_actors:
            head = require_actions(engine.manifest.config)
            if options.relationships and not head.labels.predicates:
                raise InputError("This model's action head was not trained on relationships.")
            actions = {query: resolve(query, head) for query in options.actions}
            engine.runtimes[ACTIONS.name].compile()
        return cls(engine, options, engine.encode(options.queries), actions)

    def rule(self, query: Query) -> Rule:
        return self.options.rules.get(query, _USUAL)

    def threshold(self, query: Query) -> float:
        """The lowest score that is reported."""
        given = (self.rule(query).threshold, self.options.threshold, self._calibrated(query))
        return next(threshold for threshold in given if threshold is not None)

    def trigger(self, query: Query) -> tuple[float, float]:
        """The score that starts an event, and for how many seconds it must hold."""
        return self.threshold(query) or self._calibrated(query), self.rule(query).min_duration

    def _calibrated(self, query: Query) -> float:
        config = self.engine.manifest.config
        if query.is_action:
            return require_actions(config).threshold
        return config.threshold
