"""Which words and queries mean the same. It needs no model, so a model swap changes nothing."""

import re
from functools import lru_cache

from stream_hoi import english
from stream_hoi.queries import Query

_SYNONYMS = (
    "bicycle bike",
    "motorcycle motorbike",
    "phone cellphone smartphone telephone mobile",
    "package parcel",
    "couch sofa",
    "airplane aeroplane plane",
    "television tv",
    "helmet hardhat",
    "cart trolley",
    "truck lorry",
    "backpack rucksack",
    "refrigerator fridge",
    "cup mug",
    "floor ground",
    "talk speak",
    "on onto upon",
    "in into inside",
)
_USUAL = {word: names[0] for names in map(str.split, _SYNONYMS) for word in names}
_USUAL |= dict.fromkeys(english.PEOPLE, "person")
_USUAL_RUNS = {
    r"(cell|cellular|phone) phone": "phone",
    r"hard hat": "helmet",
    r"(fall|lie|kneel) down": r"\1",
    r"get up": "stand up",
    r"fall over$": "fall",
    r"fall to": "fall on",
    r"drink (with|out of)": "drink from",
}


@lru_cache(maxsize=4096)
def usual_word(word: str) -> str:
    """`riding` is `ride`, `bikes` is `bicycle`, and `man` is `person`."""
    plain = english.singular(english.infinitive(word))
    return _USUAL.get(word) or _USUAL.get(plain, plain)


@lru_cache(maxsize=4096)
def meaning(query: Query) -> str:
    """A text that paraphrases share, as `fall on:floor` and `someone fell to the ground` do.

    Each condition is part of it, so `man in a red coat falling on the floor` has another.
    """
    done = _usual_text(query.description or query.actor)
    conditions = {_usual_text(each.text) for each in query.conditions} - {done}
    lacking = {f"not {_usual_text(each.description)}" for each in query.absent}
    return "; ".join([done, *sorted(conditions), *sorted(lacking)])


@lru_cache(maxsize=4096)
def deed(query: Query) -> str:
    """The part of the `meaning` that says what is done, and that is taught.

    A class of the action head, such as `person:run`, is kept apart from the phrases.
    """
    return query.canonical().text if query.is_class else _usual_text(query.description)


def are_opposites(one: Query, other: Query) -> bool:
    """Whether the one, played backwards, is the other."""
    return bool(one.opposite) and _usual_text(one.opposite) == deed(other)


def _usual_text(caption: str) -> str:
    words = (word for word in english.words_of(caption) if word not in english.DETERMINERS)
    text = " ".join(map(usual_word, words))
    for run, usual in _USUAL_RUNS.items():
        text = re.sub(rf"\b{run}\b", usual, text)
    return text
