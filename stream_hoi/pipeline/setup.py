"""A stream's options, resolved for one engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from stream_hoi.engine.encoder import EncodedQueries
from stream_hoi.engine.engine import Engine
from stream_hoi.engine.graphs import ACTIONS
from stream_hoi.errors import InputError
from stream_hoi.model.config import VERIFIED_THRESHOLD, ModelConfig
from stream_hoi.pipeline.actors import ActionClasses, actor_kind, require_actions, resolve
from stream_hoi.pipeline.options import Options, Rule
from stream_hoi.pipeline.scoring import QueryScorer
from stream_hoi.queries import Query, parse_vocabulary

_ANY = Query.label("hold", "cup")  # The detector needs a query even to find only the people.


@dataclass(frozen=True, eq=False)
class StreamSetup:
    """A stream's engine and options, with its queries encoded and its thresholds settled.

    Making one is slow and can be refused. Handing it to a running stream is neither.
    """

    engine: Engine
    options: Options
    interactions: tuple[Query, ...]
    queries: EncodedQueries
    """The detector's: the `interactions`, and then any that only the scorer needs."""
    actions: dict[Query, int | None]
    """Each with the action head's class of its actor, or None if the detector's people do it."""
    classes: dict[Query, ActionClasses]
    """Those of the `actions` that the action head scores."""
    scorer: QueryScorer | None
    """For every query, if the model has a verifier."""

    @classmethod
    def of(cls, engine: Engine, options: Options) -> Self:
        config = engine.manifest.config
        asked = options.queries or parse_vocabulary(config.vocabulary)
        interactions = tuple(query for query in asked if not query.is_action)
        actions = {
            query: _actor_class(query, config)
            for query in (*asked, *options.actions)
            if query.is_action
        }
        if options.relationships and not require_actions(config).labels.predicates:
            raise InputError("This model's action head was not trained on relationships.")
        classes = {query: resolve(query, require_actions(config)) for query in options.actions}

        scorer, extra = None, []
        if engine.verifier and engine.captions and config.verifier:
            classes = {query: each for query, each in classes.items() if each.among is None}
            checked = [
                *interactions,
                *(q for q in actions if q not in classes or q in engine.taught),
            ]
            scorer = QueryScorer(engine.verifier, engine.captions, checked, engine.taught)
            extra = [claim for claim in scorer.claims if claim.object]
        else:
            for query in asked:
                _require_first_stage_alone(query)
        encoded = engine.encoder.encode(tuple(dict.fromkeys([*interactions, *extra])) or (_ANY,))
        setup = cls(engine, options, interactions, encoded, actions, classes, scorer)
        if setup.needs_action_head:
            engine.runtimes[ACTIONS.name].compile()
        return setup

    @cached_property
    def claim_columns(self) -> list[int]:
        """For each claim, the detector's query about its object. Any, if it has no object."""
        columns = {query: column for column, query in enumerate(self.queries.queries)}
        return [columns.get(claim, 0) for claim in self.scorer.claims] or [0] if self.scorer else []

    @property
    def needs_action_head(self) -> bool:
        kinds = self.actions.values()
        return bool(self.options.relationships) or any(kind is not None for kind in kinds)

    def rule(self, query: Query) -> Rule:
        return self.options.rules.get(query, self.options.usual_rule)

    def threshold(self, query: Query) -> float:
        """The lowest score that is reported."""
        given = (self.rule(query).threshold, self.options.threshold, self._calibrated(query))
        return next(threshold for threshold in given if threshold is not None)

    def trigger(self, query: Query) -> tuple[float, float]:
        """The score that starts an event, and for how many seconds it must hold."""
        return self.threshold(query) or self._calibrated(query), self.rule(query).min_duration

    def _calibrated(self, query: Query) -> float:
        config = self.engine.manifest.config
        if query in self.classes:
            return require_actions(config).threshold
        return VERIFIED_THRESHOLD if self.scorer else config.threshold


def _actor_class(query: Query, config: ModelConfig) -> int | None:
    if query.actor == "person" and not query.is_class:
        return None
    return actor_kind(query, require_actions(config))


def _require_first_stage_alone(query: Query) -> None:
    """Without a verifier a model knows a verb and an object, and would ignore any other word."""
    plain = Query.label(query.verb, query.object)
    if query.is_action or len(query.conditions) > len(plain.conditions):
        instead = "--action ACTOR:ACTION" if query.is_action else repr(plain.text)
        raise InputError(
            f"This model has no verifier, so it cannot check all of {query.text!r}. "
            f"Ask for {instead}, or use the default model or one trained from it."
        )
