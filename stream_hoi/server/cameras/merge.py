"""A user's changes to a camera, laid over a configuration that may have changed as well."""

from collections.abc import Callable, Mapping

from stream_hoi.server.config import CameraSettings, QuerySettings
from stream_hoi.settings import Settings


def merge(
    base: CameraSettings, changed: CameraSettings, configured: CameraSettings
) -> tuple[CameraSettings, list[str]]:
    """A three-way merge, and the names of the settings whose changes are overridden.

    `changed` was made from `base`, and the configuration now says `configured`. Each setting, zone
    and rule of a phrase is merged apart. Where both sides changed one, the configuration wins.
    """
    overridden: list[str] = []

    def value[T](name: str, was: T, ours: T, theirs: T) -> T:
        if theirs == was:
            return ours
        if ours not in (was, theirs):
            overridden.append(name)
        return theirs

    def fields(prefix: str, skipped: set[str], *sides: Settings) -> dict[str, object]:
        names = [name for name in type(sides[0]).model_fields if name not in skipped]
        return {n: value(prefix + n, *(getattr(side, n) for side in sides)) for n in names}

    def phrase(
        text: str,
        was: QuerySettings | None,
        ours: QuerySettings | None,
        theirs: QuerySettings | None,
    ) -> QuerySettings | None:
        if not ours or not theirs:
            return value(repr(text), was, ours, theirs)
        was = was or QuerySettings(query=ours.query, action=ours.action)
        return ours.model_copy(update=fields(f"{text!r} ", set(), was, ours, theirs))

    sides = base, changed, configured
    queries = _by_key(phrase, *({each.text: each for each in side.queries} for side in sides))
    zones = _by_key(lambda name, *z: value(f"zone {name}", *z), *(side.zones for side in sides))
    for each in queries.values():  # One side may use a zone that the other has deleted.
        if each.zone and each.zone not in zones:
            zones[each.zone] = (changed.zones | configured.zones)[each.zone]
    rest = fields("", {"queries", "zones"}, *sides)
    merged = changed.model_copy(update=rest | {"queries": tuple(queries.values()), "zones": zones})
    return merged, overridden


def _by_key[T](
    choose: Callable[[str, T | None, T | None, T | None], T | None],
    base: Mapping[str, T],
    ours: Mapping[str, T],
    theirs: Mapping[str, T],
) -> dict[str, T]:
    chosen = {k: choose(k, base.get(k), ours.get(k), theirs.get(k)) for k in {**ours, **theirs}}
    return {key: each for key, each in chosen.items() if each is not None}
