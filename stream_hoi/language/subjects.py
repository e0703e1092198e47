"""Finds who a phrase is about. A subject is a person unless it is a known animal or thing."""

from stream_hoi import english
from stream_hoi.language import screening, words
from stream_hoi.language.phrase import Complement, Noun, Phrase, Predicate
from stream_hoi.language.scanner import NEGATIONS, Scanner, is_gerund, is_known_verb, is_open
from stream_hoi.language.screening import HINT, PhraseError

_BEINGS = words.PEOPLE | words.ACTORS
_NO_ACTOR = f"does not say what a person, an animal or a vehicle does. {HINT}"
_ADJECTIVES = words.COLOURS | {"empty", "wet"}  # Verbs too.


def opens_with_verb(found: list[str]) -> bool:
    """Whether there is no subject, as in `hold fishing rod` but not `guard holding a gun`."""
    first, second, third = [*found, "", ""][:3]
    if first in NEGATIONS:
        return True
    if (
        not is_open(first)
        or not (english.is_verb(first) or is_known_verb(first))
        or first in _ADJECTIVES
    ):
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
    if first in words.MOSTLY_VERBS and second and not _has_subject_sign(found):
        return True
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


def _has_subject_sign(found: list[str]) -> bool:
    """True of `cook with a knife` and `smoke rising`, and not of the label `cook with pan`."""
    signs = words.DETERMINERS | words.LINKS | NEGATIONS
    inflected = is_known_verb(found[1]) and english.infinitive(found[1]) != found[1]
    if inflected and found[0] in _BEINGS and not words.is_in(found[1], _BEINGS):
        return True
    rest = " ".join(found[1:])
    is_name = any(rest.endswith(name) for name in words.COMPOUNDS)
    return any(word in signs or (is_gerund(word) and not is_name) for word in found[1:])


def _has_later_verb(found: list[str]) -> bool:
    """Whether a gerund follows the opening words, and is not part of the object's name."""
    for index, word in enumerate(found[1:], start=1):
        if not is_open(word):
            return False
        if is_gerund(word):
            following = [*found, ""][index + 1]
            may_be_subject = (
                "NOUN" in words.parts_of_speech(found[0]) and found[0] not in words.HANDLING
            )
            is_name = f"{word} {english.singular(following or word)}" in words.COMPOUNDS
            return not is_name and (may_be_subject or not is_open(following))
    return False


def read_subject(scanner: Scanner) -> Phrase:
    noun = scanner.noun(before_verb=True)
    if noun is None:
        raise PhraseError(screening.NO_VERB)
    if scanner.peek() in ("and", "or"):
        raise PhraseError(screening.SEVERAL.format(scanner.peek()))
    parts = words.parts_of_speech(noun.head)
    is_noun = not parts or ("NOUN" in parts and "ADV" not in parts)
    if scanner.left and not (is_noun or noun.head in words.PEOPLE | words.AGE_SEX_ROLE):
        raise PhraseError(screening.JUDGEMENT.format(noun.head))
    if "of" in noun.words and not noun.head.startswith("member"):
        raise PhraseError(_NO_ACTOR)
    if noun.is_a(words.ACTORS):
        actor = noun.head if noun.head in words.ACTORS else english.singular(noun.head)
    elif noun.is_a(words.THINGS | words.WORN | words.BODY) and not noun.is_a(words.PEOPLE):
        if not scanner.left:
            raise PhraseError(screening.NO_VERB)
        raise PhraseError(_NO_ACTOR)
    else:
        actor = "person"
    if not scanner.left and not any(map(_says_enough, noun.modifiers)):
        raise PhraseError(screening.NO_VERB)
    return _with_modifiers(actor, noun)


def _says_enough(modifier: str) -> bool:
    return modifier in words.LACKS or modifier in words.WEARS or _is_pose(modifier)


def _is_pose(word: str) -> bool:
    """True of `fallen` and `sleeping`."""
    verb = words.STATES.get(word) or english.infinitive(word)
    return verb != word and verb in words.INTRANSITIVE


def _describes(modifier: str) -> bool:
    """True of `tall` and `red-shirted`, and not of the `delivery` that names a driver's role."""
    parts = words.parts_of_speech(modifier)
    if not parts:
        return modifier.endswith(("ed", "less", "free"))
    return "ADJ" in parts or "NOUN" not in parts or modifier in words.WORN | words.COLOURS


def _with_modifiers(actor: str, noun: Noun) -> Phrase:
    role, adjectives, looks, absent, predicate = [], [], [], [], None
    for word in noun.modifiers:
        if word in words.LACKS:
            absent.append(Predicate("wear", Noun((words.LACKS[word],))))
        elif word in words.WEARS:
            looks.append(Complement("in", Noun((words.WEARS[word],))))
        elif _is_pose(word) and predicate is None:
            predicate = Predicate(words.STATES.get(word) or english.infinitive(word))
        elif word in words.LOOKS or actor != "person":
            adjectives.append(word)
        elif word in words.AGE_SEX_ROLE | words.PEOPLE or is_gerund(word):
            role.append(word)
        elif _describes(word):
            raise PhraseError(screening.JUDGEMENT.format(word))
        else:
            role.append(word)
    role += noun.words[len(noun.modifiers) :]
    return Phrase(actor, " ".join(role), tuple(adjectives), tuple(looks), predicate, tuple(absent))
