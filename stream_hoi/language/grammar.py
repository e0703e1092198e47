"""Gives every word of a phrase its part, or refuses the phrase."""

from dataclasses import replace

from stream_hoi import english
from stream_hoi.language import checks, screening, words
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

_AIMING = english.word_set("point aim throw swing shoot kick wave spray")


def read_phrase(text: str) -> Phrase:
    """Read a phrase such as `man in a red coat carrying a box`."""
    found = screening.screen(text)
    if not found:
        raise PhraseError(screening.NO_VERB)
    scanner = Scanner(found)
    phrase = Phrase() if opens_with_verb(found) else read_subject(scanner)
    phrase = _Reader(scanner, phrase).read()
    if phrase.predicate:
        checks.check_predicate(phrase.predicate)
    return phrase


def read_pair(verb: str, noun: str) -> Phrase:
    """Read `verb:object`, where any word can be a verb, and the object can be a place."""
    found = screening.screen(f"{verb} {noun}")
    if not found:
        raise PhraseError(screening.NO_VERB)
    if found[0] == "no":
        raise PhraseError(screening.NEGATED.format("no"))
    is_actor = found[0] in (english.PEOPLE | words.ACTORS) - words.MOSTLY_VERBS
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
        if self._predicate is None:
            self._promote_look()
        if self._predicate is None and not self._absent:
            raise PhraseError(screening.NO_VERB)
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
            raise PhraseError(screening.PASSIVE.format(word))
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
            self._lack("not in", "wear", must_be_worn=True)
            return
        if scanner.left and english.infinitive(scanner.peek()) in words.HAVING:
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
            usual = _having(noun)
            self._absent.append(
                Predicate(verb if verb in ("wear", "hold", "carry") else usual, noun)
            )
            if scanner.peek() == "on" and not _opens_noun(scanner.peek(1)):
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
            checks.check_verb(word, link, scanner.left, is_second=self._predicate is not None)
        verb = words.STATES.get(word) or english.infinitive(word)
        if verb in words.HAVING and scanner.take({"no"}):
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
        if noun is None and scanner.peek() == "no":
            raise PhraseError(screening.NEGATED.format(f"{word} no"))
        if noun and verb == "wear" and not preposition:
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
        if self._absent and (noun.is_a(words.BODY) or self._absent[-1].verb != "wear"):
            raise PhraseError(screening.NEGATED.format(f"{self._absent[-1].object} {typed}"))
        if predicate is None and noun.is_a(words.BODY):
            self._promote_look()  # `wearing a mask under the chin` is about the mask.
            predicate = self._predicate
        is_to_person = predicate and predicate.object and predicate.object.is_a(words.PEOPLE)
        is_dress = noun.is_worn and preposition in ("in", "with") and not is_to_person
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
        """With no other verb, what the subject is in, on or with is what is asked for."""
        for look in self._looks:
            noun, preposition = look.noun, look.preposition
            is_had = preposition == "with" or (preposition == "in" and noun.is_worn)
            if preposition == "wearing":
                verb = "wear"
            elif is_had and self._absent:
                continue
            elif is_had and _can_be_had(noun):
                verb = _having(noun)
            elif preposition in ("in", "inside", "on", "on top of", "under", "with"):
                verb = f"be {preposition}"
            else:
                continue
            self._looks.remove(look)
            self._predicate = Predicate(verb, noun)
            return


def _having(noun: Noun) -> str:
    """The verb for having the thing."""
    if noun.is_worn:
        return "wear"
    return "carry" if noun.is_a(words.CARRIED) else "hold"


def _opens_noun(word: str) -> bool:
    return word in words.DETERMINERS or (is_open(word) and not is_gerund(word))


def _can_be_had(noun: Noun) -> bool:
    """Whether it could be worn or held, which a nurse or a car could not."""
    others = words.PEOPLE | words.ACTORS | words.PLACES | words.BODY
    abstract = english.word_set("help assistance supervision care beard escort carer caregiver")
    return not noun.is_a(others | abstract)
