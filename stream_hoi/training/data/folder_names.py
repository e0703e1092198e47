"""The verb and object in a folder's name. Other words are left out, since a label has just two."""

from stream_hoi import english
from stream_hoi.errors import InputError

_HINT = "Name it like ride_bicycle or pour_from_bottle."
_NEGATIONS = english.word_set("no not without never nobody")
_ANIMALS = english.word_set("dog dogs bird birds bear duck fish fox horse wolf")  # Verbs too.


def read_name(text: str) -> tuple[str, str]:
    """The verb and object of a name. Either is empty if the name has none."""
    words = english.split(text)
    if _NEGATIONS & set(words) or any(word.endswith("n't") for word in words):
        raise InputError(f"The folder {text!r} is negated. Only what does happen can be taught.")
    if {"and", "or", "while"} & set(words[_first_verb(words) :]):
        raise InputError(f"The folder {text!r} names more than one thing. Give each a folder.")
    subject = next((i for i, word in enumerate(words[:-1]) if word in english.PEOPLE), None)
    if subject is not None and not _opens_with_verb(words, subject):
        words = words[subject + 1 :]
        starts = [i for i, word in enumerate(words[:-1]) if english.is_gerund(word)]
        if words[0] not in english.PREPOSITIONS or not starts:
            starts = [i for i, word in enumerate(words) if word not in english.AUXILIARIES]
        words = words[starts[0] :] if starts else []
    elif _has_other_subject(words):
        raise InputError(f"The folder {text!r} does not say what a person does. {_HINT}")
    if not words or not english.is_verb(words[0]):
        return "", ""
    return english.clause(words)


def _first_verb(words: list[str]) -> int:
    """Where the predicate begins, so that `a man and a woman riding a bike` is one thing."""
    return next((i for i, word in enumerate(words) if english.is_gerund(word)), 0)


def _opens_with_verb(words: list[str], person: int) -> bool:
    """Whether a word for a person belongs to the object, as in `push baby stroller`."""
    after = words[person + 1]
    predicate = after in english.AUXILIARIES or english.infinitive(after) != after
    return person > 0 and english.is_verb(words[0]) and not predicate


def _has_other_subject(words: list[str]) -> bool:
    """True of `dog chasing a ball`, but not of `hold fishing rod`."""
    if len(words) < 3:
        return len(words) == 2 and words[0] in _ANIMALS and english.is_gerund(words[1])
    linked = words[2] in english.DETERMINERS | english.PREPOSITIONS
    inflected = english.is_verb(words[1]) and english.is_gerund(words[1])
    return (
        words[0] in english.DETERMINERS or words[1] in english.AUXILIARIES or (inflected and linked)
    )
