"""The parts of a phrase."""

from dataclasses import dataclass

from stream_hoi.language import words


@dataclass(frozen=True)
class Noun:
    """A noun with its modifiers, such as `red coat` or `cup of tea`."""

    words: tuple[str, ...]
    determiner: str = ""
    inner_determiner: str = ""
    """The one after `of`, as in `the edge of the bed`."""

    def __str__(self) -> str:
        return " ".join(self.words)

    @property
    def modifiers(self) -> tuple[str, ...]:
        end = self.words.index("of") if "of" in self.words[1:] else len(self.words)
        return self.words[: end - 1]

    @property
    def head(self) -> str:
        return self.words[len(self.modifiers)]

    def is_a(self, nouns: frozenset[str]) -> bool:
        return words.is_in(self.head, nouns)

    @property
    def is_worn(self) -> bool:
        """True also of a colour alone, as in `a man in black`."""
        worn = words.is_in(self.words[-1], words.WORN)
        return worn or (self.head in words.COLOURS and not self.determiner)


@dataclass(frozen=True)
class Complement:
    """A noun with its preposition, such as `in a pocket`."""

    preposition: str
    noun: Noun


@dataclass(frozen=True)
class Predicate:
    """What is done. The verb is an infinitive with its particles, such as `get out of`."""

    verb: str
    object: Noun | None = None
    complements: tuple[Complement, ...] = ()

    @property
    def head(self) -> str:
        return self.verb.partition(" ")[0]

    @property
    def is_on_surface(self) -> bool:
        """True of `lying on the floor`, and not of `mopping the floor`."""
        return (
            self.object is not None and self.verb != self.head and self.object.is_a(words.SURFACES)
        )

    def __str__(self) -> str:
        rest = (f"{each.preposition} {each.noun}" for each in self.complements)
        return " ".join(filter(None, [self.verb, str(self.object or ""), *rest]))


@dataclass(frozen=True)
class Phrase:
    """Every word that was typed, by the part that it plays."""

    actor: str = "person"
    role: str = ""
    """The subject's words that are not judged, such as `elderly resident`."""
    adjectives: tuple[str, ...] = ()
    """The subject's words that are, such as `masked`."""
    looks: tuple[Complement, ...] = ()
    """What the subject is in, on or with."""
    predicate: Predicate | None = None
    absent: tuple[Predicate, ...] = ()
