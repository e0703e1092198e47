"""Finds who a phrase is about. A subject is a person unless it is a known animal or thing."""

from stream_hoi import english
from stream_hoi.language import screening, words
from stream_hoi.language.phrase import Noun, Phrase, Predicate
from stream_hoi.language.scanner import NEGATIONS, Scanner, is_gerund, is_known_verb, is_open
from stream_hoi.language.screening import HINT, PhraseError

_BEINGS = words.PEOPLE | words.ACTORS


def opens_with_verb(found: list[str]) -> bool:
    """Whether there is no subject, as in `hold fishing rod` but not `guard holding a gun`."""
    first, second, third = [*found, "", ""][:3]
    if first in NEGATIONS:
        return True
    if not is_open(first) or not english.is_verb(first) or first in words.COLOURS:
        return False
    if f"{first} {second}" in words.COMPOUNDS:
        return False
    if words.is_in(second, _BEINGS):
        is_pose = english.infinitive(first) in words.INTRANSITIVE - {
            "walk"
        } and first != english.infinitive(first)
        has_verb = third in words.LINKS | NEGATIONS or (
            is_known_verb(third) and english.infinitive(third) != third
        )
        if is_pose or has_verb:
            return False
    if is_gerund(first):
        return True
    if second in words.DETERMINERS:
        return not words.is_in(first, english.PEOPLE)
    if (
        words.is_in(first, _BEINGS | words.THINGS)
        or not second
        or second in words.LINKS | NEGATIONS - {"no"}
    ):
        return first in words.INTRANSITIVE
    if english.infinitive(first) != first and not first.endswith("s"):
        return second in words.PREPOSITIONS
    if not is_known_verb(first):
        return (
            len(found) == 2 and words.is_in(second, words.THINGS) and first.startswith(("un", "re"))
        )
    return not _has_later_verb(found)


def _has_later_verb(found: list[str]) -> bool:
    """Whether a gerund follows the opening words, and is not part of the object's name."""
    for index, word in enumerate(found[1:], start=1):
        if not is_open(word):
            return False
        if is_gerund(word):
            following = [*found, ""][index + 1]
            return index > 1 or not is_open(following)
    return False


def read_subject(scanner: Scanner) -> Phrase:
    noun = scanner.noun(before_verb=True)
    if noun is None:
        raise PhraseError(screening.NO_VERB)
    if scanner.peek() in ("and", "or"):
        raise PhraseError(screening.SEVERAL.format(scanner.peek()))
    if not any(map(words.parts_of_speech, [*noun.words, *scanner.left])) and not any(
        map(is_gerund, scanner.left)
    ):
        raise PhraseError(screening.NOT_ENGLISH)
    if noun.is_a(words.ACTORS):
        actor = noun.head if noun.head in words.ACTORS else english.singular(noun.head)
    elif noun.is_a(words.THINGS | words.WORN | words.BODY) and not noun.is_a(words.PEOPLE):
        if not scanner.left:
            raise PhraseError(screening.NO_VERB)
        raise PhraseError(f"does not say what a person, an animal or a vehicle does. {HINT}")
    else:
        actor = "person"
    if not scanner.left and not any(map(_says_enough, noun.modifiers)):
        raise PhraseError(screening.NO_VERB)
    return _with_modifiers(actor, noun)


def _says_enough(modifier: str) -> bool:
    return modifier in words.LACKS or modifier == "masked" or _is_pose(modifier)


def _is_pose(word: str) -> bool:
    """True of `fallen` and `sleeping`."""
    verb = words.STATES.get(word) or english.infinitive(word)
    return verb != word and verb in words.INTRANSITIVE


def _with_modifiers(actor: str, noun: Noun) -> Phrase:
    role, adjectives, absent, predicate = [], [], [], None
    for word in noun.modifiers:
        parts = words.parts_of_speech(word)
        if word in words.LACKS:
            absent.append(Predicate("wear", Noun((words.LACKS[word],))))
        elif _is_pose(word) and predicate is None:
            predicate = Predicate(words.STATES.get(word) or english.infinitive(word))
        elif word in words.LOOKS or actor != "person":
            adjectives.append(word)
        elif word in words.AGE_SEX_ROLE | words.PEOPLE or is_gerund(word):
            role.append(word)
        elif "ADJ" in parts or (parts and "NOUN" not in parts):
            raise PhraseError(screening.JUDGEMENT.format(word))
        else:
            role.append(word)
    role += noun.words[len(noun.modifiers) :]
    return Phrase(actor, " ".join(role), tuple(adjectives), (), predicate, tuple(absent))
