"""Takes nouns, verbs and prepositions from the front of a phrase's words."""

from collections.abc import Container

from stream_hoi import english
from stream_hoi.language import screening, words
from stream_hoi.language.phrase import Noun
from stream_hoi.language.screening import PhraseError

JOINERS = english.word_set("and or but while whilst as when where then because so if . ; ! ?")
NEGATIONS = english.word_set("no not without missing lacking lacks")
_AUXILIARIES = english.word_set("do does did be being")
_CLOSED = words.DETERMINERS | words.PREPOSITIONS | words.LINKS | JOINERS | NEGATIONS | _AUXILIARIES
_LONG_PREPOSITIONS = (
    "in front of",
    "on top of",
    "out of",
    "off of",
    "inside of",
    "outside of",
    "close to",
)
_WHOLE_SUBJECTS = english.word_set("person people someone somebody anyone man woman he she they")
_OPENERS = words.DETERMINERS | words.PREPOSITIONS | {"no"}


def is_open(word: str) -> bool:
    """Whether it is a noun, verb or adjective, and no word of grammar."""
    return bool(word) and word not in _CLOSED


def is_gerund(word: str) -> bool:
    is_noun = word in words.NOUNS_IN_ING or word in ("something", "anything", "everything")
    return english.is_gerund(word.rpartition("-")[2]) and not is_noun


def is_known_verb(word: str) -> bool:
    return is_open(word) and ("VERB" in words.parts_of_speech(word) or word in words.STATES)


class Scanner:
    def __init__(self, found: list[str]) -> None:
        self.left = list(found)

    def peek(self, ahead: int = 0) -> str:
        """Empty past the end."""
        return self.left[ahead] if ahead < len(self.left) else ""

    def take(self, choices: Container[str] | None = None) -> str:
        """The next word, or nothing if it is none of the choices."""
        if self.left and (choices is None or self.left[0] in choices):
            return self.left.pop(0)
        return ""

    def preposition(self) -> str:
        """A run of them, such as `down on` or `in front of`. Empty if there is none."""
        run: list[str] = []
        while True:
            ahead = " ".join(self.left[:3]) + " "
            long = next((each for each in _LONG_PREPOSITIONS if ahead.startswith(each + " ")), "")
            if long:
                run += [self.take() for _ in long.split()]
            elif self.peek() in words.PREPOSITIONS or self._at_particle():
                run.append(self.take())
            else:
                return " ".join(run)

    def noun(self, before_verb: bool = False) -> Noun | None:
        """With `before_verb`, a word like `opens` ends the noun, and is not taken for a plural."""
        determiner = self.take(words.DETERMINERS | {"that"})
        found: list[str] = []
        inner = ""
        while True:
            if found and found[-1] == "of":
                inner = self.take(words.DETERMINERS)
            if found and self._joins(found[-1]):
                found.append(self.take())
            elif (
                found
                and self.peek() == ","
                and found[-1] not in words.WORN
                and self._is_listed(found[-1])
            ):
                self.take()
            if found and (self._at_particle() or (before_verb and found[-1] in _WHOLE_SUBJECTS)):
                break
            if not is_open(self.peek()) or self._at_verb(found, determiner, before_verb):
                break
            found.append(self.take())
        if not found and determiner == "her":
            return Noun(("someone",))
        if (determiner and not found) or (found and "of" in (found[0], found[-1])):
            raise PhraseError(f"lacks a noun near '{determiner or 'of'}'. {screening.HINT}")
        if found[1:] and words.parts_of_speech(found[-1]) in ({"ADV"}, {"ADJ", "ADV"}):
            raise PhraseError(screening.MANNER.format(found[-1]))
        return Noun(tuple(found), determiner, inner) if found else None

    def _at_particle(self) -> bool:
        follows = self.peek(1) in words.PREPOSITIONS or not self.peek(1)
        return self.peek() in ("back", "forward") and follows

    def _joins(self, last: str) -> bool:
        """Whether an `and` is inside one name."""
        pair = {last, self.peek(1)}
        return self.peek() == "and" and (pair <= words.COLOURS or pair == {"bow", "arrow"})

    def _is_listed(self, last: str) -> bool:
        """Whether a comma only parts two adjectives."""
        return all("ADJ" in words.parts_of_speech(word) for word in (last, self.peek(1)))

    def _at_verb(self, found: list[str], determiner: str, before_verb: bool) -> bool:
        word, following = self.peek(), self.peek(1)
        if f"{word} {english.singular(following or word)}" in words.COMPOUNDS:
            return False
        if not found:
            return not determiner and is_gerund(word) and following in _OPENERS
        last = found[-1]
        is_colour = last in words.COLOURS and not determiner
        is_modifier = "ADJ" in words.parts_of_speech(last) and last not in words.PEOPLE
        if is_gerund(word):
            return before_verb or is_colour or not is_modifier or following in words.DETERMINERS
        if word == "dressed" or word in words.STATES:
            return True
        if not before_verb or not is_known_verb(word) or last.endswith("'s"):
            return False
        if words.is_in(word, words.PEOPLE | words.WORN) and following not in words.DETERMINERS:
            return False
        if is_gerund(following) or following in words.LINKS | NEGATIONS - {"no"}:
            return words.is_in(last, words.PEOPLE) and english.infinitive(word) != word
        if english.infinitive(word) != word:
            return not is_modifier or following in _OPENERS
        return (
            words.is_in(last, words.PEOPLE)
            or words.is_plural(last)
            or following in words.DETERMINERS
        )
