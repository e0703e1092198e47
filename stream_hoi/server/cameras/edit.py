"""A change to part of a camera's settings, so that two made at once do not undo each other."""

from pydantic import Field

from stream_hoi.errors import InputError
from stream_hoi.model.config import ModelConfig
from stream_hoi.pipeline.options import MAX_FPS, Options
from stream_hoi.queries import MAX_QUERIES
from stream_hoi.server.config import (
    CameraSettings,
    Duration,
    Fraction,
    Polygon,
    QuerySettings,
    check_name,
)
from stream_hoi.server.errors import NotFound
from stream_hoi.settings import Settings
from stream_hoi.video.location import Url, is_network


class RuleEdit(Settings):
    """The parts of a phrase's rule to change. Null gives a part its default."""

    threshold: Fraction | None = None
    min_duration: Duration | None = None
    zone: str | None = None


class CameraEdit(Settings):
    """Only the keys that are given change. The phrases that it had by default become its own."""

    url: str = Field(default="", repr=False)
    """Without a login, it keeps the old one if the host is the same."""
    fps: float | None = Field(default=None, gt=0, le=MAX_FPS)
    threshold: Fraction | None = None
    add: tuple[str, ...] = Field(default=(), max_length=MAX_QUERIES)
    """Phrases or actions, as they were typed."""
    remove: tuple[str, ...] = ()
    rules: dict[str, RuleEdit] = Field(default_factory=dict)
    zones: dict[str, Polygon | None] = Field(default_factory=dict)
    """Null deletes a zone."""
    drop_vocabulary: bool = False
    """Stop looking for the model's own phrases, instead of making them the camera's."""

    def applied(self, old: CameraSettings, defaults: Options, model: ModelConfig) -> CameraSettings:
        new = dict(old) | self.model_dump(include={"fps", "threshold"}, exclude_unset=True)
        if self.url:
            new["url"] = _with_login_of(old.url, self.url.strip())
        for name in self.zones:
            check_name(name, "zone")
        new["zones"] = {name: zone for name, zone in (old.zones | self.zones).items() if zone}
        if self.add or self.remove or self.rules or self.drop_vocabulary:
            vocabulary = () if self.drop_vocabulary else model.vocabulary
            queries = self._edited(_listed(old.with_defaults(defaults), vocabulary), model)
            new |= {"queries": queries, "no_defaults": not any(each.query for each in queries)}
        for each in new["queries"]:
            if each.zone in self.zones and each.zone not in new["zones"]:
                raise InputError(
                    f"{each.text!r} uses the zone {each.zone}. Give it another zone first."
                )
        return CameraSettings.checked(new, "Cannot set the camera")

    def _edited(self, listed: list[QuerySettings], model: ModelConfig) -> list[QuerySettings]:
        queries = {each.text: each for each in listed if each.text not in self.remove}
        for text in map(str.strip, self.add):
            if text in queries and not queries[text].refusal:
                raise InputError(f"It already looks for {text!r}.")
            queries[text] = _as_typed(text, model)
            if queries[text].refusal:
                raise InputError(queries[text].refusal)
        for text, rule in self.rules.items():
            if text not in queries:
                raise NotFound(f"It does not look for {text[:200]!r}. Add that phrase first.")
            given = queries[text].model_dump() | rule.model_dump(exclude_unset=True)
            queries[text] = QuerySettings(**{k: v for k, v in given.items() if v is not None})
        return list(queries.values())


def _listed(settings: CameraSettings, vocabulary: tuple[str, ...]) -> list[QuerySettings]:
    """Its phrases, with the model's if it looks for those."""
    if not settings.uses_vocabulary:
        return list(settings.queries)
    return [*(QuerySettings(query=text) for text in vocabulary), *settings.queries]


def _as_typed(text: str, model: ModelConfig) -> QuerySettings:
    """An action if the text is `actor:action` and cannot be meant as `verb:object`."""
    if not text:
        raise InputError("Type a phrase, such as 'person riding a bike'.")
    phrase, action = QuerySettings(query=text), QuerySettings(action=text)
    if model.actions and not action.refusal:
        usual = action.parsed.canonical()
        labels = model.actions.labels
        if usual.actor in labels.objects and (phrase.refusal or usual.verb in labels.actions):
            return action
    return phrase


def _with_login_of(old: str, new: str) -> str:
    """Never for another host, which would be told the password."""
    if not is_network(old) or not is_network(new):
        return new
    before, after = Url.parse(old), Url.parse(new)
    if after.login or not before.login or after.host != before.host:
        return new
    return f"{after.scheme}://{before.login}@{new.partition('://')[2]}"
