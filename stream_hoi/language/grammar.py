"""Gives every word of a phrase its part, or refuses the phrase."""

from dataclasses import replace

from stream_hoi import english
from stream_hoi.language import screening, words
from stream_hoi.language.phrase import Complement, Noun, Phrase, Predicate
from stream_hoi.language.scanner import (
    JOINERS,
    NEGATIONS,
    Scanner,
    is_gerund,
    is_known_verb,
    is_open,
)
from stream_hoi.language.screening import HINT, PhraseError
from stream_hoi.language.subjects import opens_with_verb, read_subject

_HAVING = english.word_set("wear hold carry have use")
_AIMING = english.word_set("point aim throw swing shoot kick wave spray")
_MOVING = english.word_set("enter exit leave approach arrive return come go wait pass")
_PARTICIPLES = english.word_set("fall collapse slump crouch bend sit lie")
_BEING = english.word_set("is are was were been")


def read_phrase(text: str) -> Phrase:
    """Read a phrase such as `man in a red coat carrying a box`."""
    found = screening.screen(text)
    if not found:
        raise PhraseError(screening.NO_VERB)
    scanner = Scanner(found)
    phrase = Phrase() if opens_with_verb(found) else read_subject(scanner)
    phrase = _Reader(scanner, phrase).read()
    if phrase.predicate:
        _check_predicate(phrase.predicate)
    return phrase


def read_pair(verb: str, noun: str) -> Phrase:
    """Read `verb:object`, where any word can be a verb, and the object can be a place."""
    found = screening.screen(f"{verb} {noun}")
    if not found or not any(words.parts_of_speech(word) or word in words.WORN for word in found):
        raise PhraseError(screening.NOT_ENGLISH)
    if found[0] == "no":
        raise PhraseError(screening.NEGATED.format("no"))
    is_actor = found[0] in english.PEOPLE | words.ACTORS
    if (
        is_actor
        and found[1:]
        and is_known_verb(found[1])
        and not words.is_in(found[-1], words.THINGS)
    ):
        phrase = f"{found[0]} {english.gerund(' '.join(found[1:]))}"
        raise PhraseError(
            f"names an actor and an action. Give it as an action, or write '{phrase}'."
        )
    return _Reader(Scanner(found), Phrase(), is_pair=True).read()


class _Reader:
    """Reads what follows the subject, one part at a time."""

    def __init__(self, scanner: Scanner, subject: Phrase, is_pair: bool = False) -> None:
        self._scanner = scanner
        self._subject = subject
        self._is_pair = is_pair
        self._looks = list(subject.looks)
        self._absent = list(subject.absent)
        self._predicate = subject.predicate

    def read(self) -> Phrase:
        while self._scanner.left:
            self._part()
        if self._absent and self._subject.actor != "person":
            raise PhraseError("is negated. Only a person can be found to be without something.")
        if self._predicate is None and not self._absent:
            self._promote_look()
        looks, absent = tuple(self._looks), tuple(self._absent)
        return replace(self._subject, looks=looks, predicate=self._predicate, absent=absent)

    def _part(self) -> None:
        scanner = self._scanner
        link = ""
        while word := scanner.take(words.LINKS):
            link = word
        word = scanner.peek()
        if not word:
            raise PhraseError(screening.NO_VERB)
        if word in ("do", "does", "did") and scanner.peek(1) == "not":
            scanner.take()
        elif word in NEGATIONS:
            self._negation()
        elif word in words.LACKS:
            self._absent.append(Predicate("wear", Noun((words.LACKS[scanner.take()],))))
        elif word in JOINERS:
            self._joiner()
        elif word == "dressed" and scanner.peek(1) == "in":
            scanner.take()
        elif word == "being":
            raise _passive(word)
        elif link in ("has", "have") and word in words.DETERMINERS:
            self._complement("with")
        elif preposition := scanner.preposition():
            self._complement(preposition)
        else:
            self._verb(link)

    def _joiner(self) -> None:
        """Only what is worn or lacking can be joined to the one thing that is done."""
        scanner = self._scanner
        joiner = scanner.take()
        about_dress = scanner.peek() in NEGATIONS | {"wearing"}
        joins = joiner in ("and", "but", "while", "whilst")
        if joins and (about_dress or (is_gerund(scanner.peek()) and self._predicate is None)):
            return
        noun = scanner.noun(self._predicate is None) if joiner == "and" and self._looks else None
        if noun is None or not noun.is_worn:
            raise PhraseError(screening.SEVERAL.format(joiner))
        self._looks.append(Complement("in", noun))

    def _negation(self) -> None:
        scanner = self._scanner
        negation, verb = scanner.take(), ""
        if negation == "not" and scanner.take({"in"}):
            verb = "wear"
        elif is_known_verb(scanner.peek()) and english.infinitive(scanner.peek()) in _HAVING:
            verb = english.infinitive(scanner.take())
        if (negation == "not" and not verb) or (not verb and self._at_activity()):
            raise PhraseError(screening.NEGATED.format(f"{negation} {scanner.peek()}".strip()))
        self._lack(negation, verb, must_be_worn=negation != "without" and not verb)

    def _at_activity(self) -> bool:
        word, following = self._scanner.peek(), self._scanner.peek(1)
        return is_gerund(word) and f"{word} {following}" not in words.COMPOUNDS

    def _lack(self, negation: str, verb: str, must_be_worn: bool = False) -> None:
        """Read what is lacking. `a helmet or a vest` means that neither is there."""
        scanner = self._scanner
        while True:
            noun = scanner.noun(self._predicate is None and not self._is_pair)
            if noun is None or (must_be_worn and not noun.is_worn) or not _can_be_had(noun):
                raise PhraseError(screening.NEGATED.format(f"{negation} {noun or ''}".strip()))
            usual = "wear" if noun.is_worn else "hold"
            self._absent.append(
                Predicate(verb if verb in ("wear", "hold", "carry") else usual, noun)
            )
            if scanner.peek() == "on" and scanner.peek(1) not in words.DETERMINERS:
                scanner.take()
            if (
                scanner.peek() == "and"
                and scanner.peek(1) not in NEGATIONS
                and not is_gerund(scanner.peek(1))
            ):
                raise PhraseError(
                    "could mean that either is lacking, or both. Give each as a query, or join "
                    "them with 'or' to ask for a person who has neither."
                )
            if not scanner.take({"or"}):
                return

    def _verb(self, link: str) -> None:
        scanner = self._scanner
        word = scanner.take()
        is_first = self._predicate is None and not self._looks and not self._absent
        if not (self._is_pair and is_first):
            self._check_verb(word, link)
        verb = words.STATES.get(word) or english.infinitive(word)
        if verb in _HAVING and scanner.take({"no"}):
            self._lack("no", verb)
            return
        preposition = scanner.preposition()
        if (
            preposition == "to"
            and is_known_verb(scanner.peek())
            and scanner.peek(1) in words.DETERMINERS | words.PARTICLES
        ):
            raise PhraseError(screening.SEVERAL.format(f"to {scanner.peek()}"))
        if preposition.endswith("with") and scanner.take({"no"}):
            self._lack("no", "")
            preposition, noun = preposition.removesuffix("with"), None
        else:
            noun = scanner.noun(verb == "wear" and self._predicate is None and self._has_subject)
        if noun and (verb == "wear" and not preposition):
            self._looks.append(Complement("wearing", noun))
            return
        if noun and noun.is_worn and preposition == "in" and verb in words.INTRANSITIVE:
            self._looks.append(Complement("in", noun))
            preposition, noun = "", None
        if self._predicate is not None:
            raise PhraseError(screening.SEVERAL.format(word))
        self._predicate = Predicate(f"{verb} {preposition}".strip(), noun)

    @property
    def _has_subject(self) -> bool:
        return bool(self._subject.role)

    def _check_verb(self, word: str, link: str) -> None:
        parts = words.parts_of_speech(word)
        if not is_gerund(word) and word not in words.STATES:
            if self._predicate is not None:
                raise PhraseError(f"has words that cannot be placed, from '{word}' on. {HINT}")
            if link in _BEING and "ADJ" in parts and "VERB" not in parts:
                raise PhraseError(screening.JUDGEMENT.format(word))
            if not is_open(word) or (parts and "VERB" not in parts):
                raise PhraseError(screening.NO_VERB)
            if not parts and not (self._scanner.left and all(map(_is_english, self._scanner.left))):
                raise PhraseError(screening.NOT_ENGLISH)
            is_passive = link in _BEING or self._scanner.peek() == "by"
            if is_passive and english.infinitive(word) not in _PARTICIPLES:
                raise _passive(word)

    def _complement(self, preposition: str) -> None:
        scanner, predicate = self._scanner, self._predicate
        if preposition == "with" and scanner.take({"no"}):
            self._lack("no", "")
            return
        noun = scanner.noun(predicate is None and not self._is_pair)
        if noun is None:
            self._particle(preposition)
            return
        typed = " ".join(filter(None, [preposition, noun.determiner, str(noun)]))
        if (
            preposition == "to"
            and not noun.determiner
            and is_known_verb(noun.words[0])
            and not noun.is_a(words.THINGS)
        ):
            raise PhraseError(screening.SEVERAL.format(typed))
        if preposition in ("after", "before"):
            raise PhraseError(screening.SEVERAL.format(typed))
        is_aimed = predicate is not None and predicate.head in _AIMING
        is_first = self._is_pair and predicate is None
        if not is_first and (
            noun.is_a(words.PLACES) or (preposition in words.NEARBY and not is_aimed)
        ):
            raise PhraseError(screening.PLACE.format(typed))
        is_dress = noun.is_worn and preposition in ("in", "with")
        if predicate is None or (is_dress and predicate.head not in words.PLACING):
            self._looks.append(Complement(preposition, noun))
        else:
            complements = (*predicate.complements, Complement(preposition, noun))
            self._predicate = replace(predicate, complements=complements)

    def _particle(self, particle: str) -> None:
        """Join the `up` of `picking a box up` to its verb."""
        predicate = self._predicate
        if particle == "on" and self._looks and self._looks[-1].noun.is_worn and not predicate:
            return
        if particle in ("outside", "inside"):
            raise PhraseError(screening.PLACE.format(particle))
        if predicate is None or predicate.verb != predicate.head or particle not in words.PARTICLES:
            raise PhraseError(f"lacks a noun after '{particle}'. {HINT}")
        self._predicate = replace(predicate, verb=f"{predicate.verb} {particle}")

    def _promote_look(self) -> None:
        """With no other verb, what is worn or held is what is asked for."""
        for look in self._looks:
            if look.preposition == "wearing" or (
                look.noun.is_worn and look.preposition in ("in", "with")
            ):
                verb = "wear"
            elif look.preposition == "with" and _can_be_had(look.noun):
                verb = "hold"
            else:
                continue
            self._looks.remove(look)
            self._predicate = Predicate(verb, look.noun)
            return
        raise PhraseError(screening.NO_VERB)


def _check_predicate(predicate: Predicate) -> None:
    noun, last = predicate.object, predicate.verb.split()[-1]
    if noun is None:
        if predicate.head in _MOVING or last in ("outside", "inside"):
            raise PhraseError(
                f"depends on where the person is ('{predicate.verb}'). Ask for what is seen, like "
                "'person walking' or 'person standing', and give the query a zone."
            )
        if last != predicate.head and last not in words.PARTICLES | {"forward", "by", "past"}:
            raise PhraseError(f"names no object after '{last}'. {HINT}")
        if predicate.verb in _HAVING:
            raise PhraseError(f"names no object. {HINT}")
    elif noun.is_a(words.PLACES) and (last != predicate.head or predicate.head in _MOVING):
        raise PhraseError(screening.PLACE.format(noun))
    elif not noun.determiner and set() < words.parts_of_speech(noun.head) <= {"ADJ", "ADV"}:
        raise PhraseError(screening.MANNER.format(noun.head))


def _can_be_had(noun: Noun) -> bool:
    """Whether it could be worn or held, which a nurse or a car could not."""
    others = words.PEOPLE | words.ACTORS | words.PLACES | words.BODY
    abstract = english.word_set("help assistance supervision care beard escort carer caregiver")
    return not noun.is_a(others | abstract)


def _is_english(word: str) -> bool:
    return not is_open(word) or bool(words.parts_of_speech(word))


def _passive(word: str) -> PhraseError:
    return PhraseError(
        f"says what is done to someone ('{word}'). Say who does it, like 'person pushing a person'."
    )
