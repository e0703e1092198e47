"""Refuses a verb or a predicate that has its place in the phrase, but cannot be honoured."""

from stream_hoi import english
from stream_hoi.language import screening, words
from stream_hoi.language.phrase import Predicate
from stream_hoi.language.scanner import is_gerund, is_open
from stream_hoi.language.screening import HINT, PhraseError

_MOVING = english.word_set("enter exit leave approach arrive return come go wait pass")
_PARTICIPLES = english.word_set("fall collapse slump crouch bend sit lie")
_RESTING = english.word_set("fall sleep lie kneel sit stand")
_BEING = english.word_set("is are was were been")


def check_verb(word: str, link: str, rest: list[str], is_second: bool) -> None:
    """Check the word that stands where a verb must. `link` is such as the `is` before it."""
    if is_gerund(word) or word in words.STATES:
        return
    parts = words.parts_of_speech(word)
    if is_second:
        raise PhraseError(screening.UNPLACED.format(word))
    if link in _BEING and "ADJ" in parts and "VERB" not in parts:
        raise PhraseError(screening.JUDGEMENT.format(word))
    if not is_open(word) or word == "of" or (parts and "VERB" not in parts):
        raise PhraseError(screening.NO_VERB)
    if not parts and not (rest and all(map(_is_english, rest))):
        raise PhraseError(screening.NOT_ENGLISH)
    is_passive = link in _BEING or (rest[:1] == ["by"] and not word.endswith("s"))
    if is_passive and english.infinitive(word) not in _PARTICIPLES:
        raise PhraseError(screening.PASSIVE.format(word))


def check_predicate(predicate: Predicate) -> None:
    noun, last = predicate.object, predicate.verb.split()[-1]
    if noun is None:
        if predicate.head in _MOVING or last in ("outside", "inside"):
            raise PhraseError(
                f"depends on where the person is ('{predicate.verb}'). Ask for what is seen, like "
                "'person walking' or 'person standing', and give the query a zone."
            )
        if last != predicate.head and last not in words.PARTICLES | {"forward", "by", "past"}:
            raise PhraseError(f"names no object after '{last}'. {HINT}")
        if predicate.verb in words.HAVING:
            raise PhraseError(f"names no object. {HINT}")
    elif noun.is_a(words.PLACES) and (
        last != predicate.head or last in _MOVING | words.INTRANSITIVE
    ):
        raise PhraseError(screening.PLACE.format(noun))
    elif predicate.verb in _RESTING and not noun.determiner and not noun.is_a(words.FURNITURE):
        raise PhraseError(screening.UNPLACED.format(noun))
    elif not noun.determiner and set() < words.parts_of_speech(noun.head) <= {"ADJ", "ADV"}:
        raise PhraseError(screening.MANNER.format(noun.head))


def _is_english(word: str) -> bool:
    return not is_open(word) or bool(words.parts_of_speech(word))
