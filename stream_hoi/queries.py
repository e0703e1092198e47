"""What a user asks for, and how it is read from text."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stream_hoi import english
from stream_hoi.errors import InputError

MAX_QUERIES = 1024
MAX_QUERY_LENGTH = 200
_HINT = "Write it like 'person riding a bike' or 'ride:bike'."
_ACTION_HINT = "What is done without an object is an action, such as dog:run or person:jump."
_NEGATIONS = english.word_set("no not without never nobody")
_ANIMALS = english.word_set("dog dogs bird birds bear duck fish fox horse wolf")  # Verbs too.
_USUAL_NAMES = {
    "bike": "bicycle",
    "cell phone": "phone",
    "dining table": "table",
    "people": "person",
    "plane": "airplane",
    "potted plant": "plant",
    "sofa": "couch",
    "sports ball": "ball",
}


@dataclass(frozen=True, order=True)
class Condition:
    """Something more that must be seen: its `text` has to fit better than every alternative."""

    text: str
    alternatives: tuple[str, ...]


@dataclass(frozen=True, order=True)
class Query:
    """What to look for: an interaction of a person with an object, or an action of any actor."""

    verb: str
    object: str
    actor: str = "person"
    is_action: bool = False
    """Whether its results have the actor's box alone. Its `object` is then empty."""
    is_class: bool = False
    """Whether it was given as `actor:action`, which names a class of the action head."""
    text: str = ""
    """Exactly as it was asked. By default `verb:object`, or `actor:action`."""
    description: str = ""
    """All that is done, such as `a person putting a box on a shelf`. Empty if it only lacks."""
    conditions: tuple[Condition, ...] = ()
    absent: tuple["Query", ...] = ()
    """Interactions that must not be seen, such as `wear:helmet` for `without a helmet`."""

    def __post_init__(self) -> None:
        if not self.text:
            parts = (self.actor, self.verb) if self.is_action else (self.verb, self.object)
            object.__setattr__(self, "text", ":".join(parts))

    @classmethod
    def action(cls, actor: str, verb: str) -> "Query":
        return cls(verb, "", actor, is_action=True, is_class=True)

    @classmethod
    def parse_action(cls, text: str) -> "Query":
        """Read `actor:action`, which results echo as it is."""
        parts = [part.strip() for part in text.split(":")]
        named = all(any(map(str.isalnum, part)) for part in parts)
        if len(parts) != 2 or len(text) > MAX_QUERY_LENGTH or not named:
            raise InputError(f"Write an action like 'dog:run', not {text[:40]!r}.")
        return cls.action(*parts)

    @classmethod
    def parse(cls, text: str) -> "Query":
        """Read a phrase such as `person riding a bike`, or `verb:object`, which is kept as is."""
        if len(text) > MAX_QUERY_LENGTH:
            raise InputError(f"The query {text[:40]!r}... is over {MAX_QUERY_LENGTH} characters.")
        if ":" in text:
            verb, _, noun = (part.strip() for part in text.partition(":"))
        else:
            verb, noun = read_phrase(text)
        for role, part in (("verb", verb), ("object", noun)):
            if not any(map(str.isalnum, part)):
                raise InputError(f"The query {text!r} names no {role}. {_HINT} {_ACTION_HINT}")
        if ":" in noun:
            raise InputError(f"The query {text!r} has more than one colon. {_HINT}")
        return cls(verb, noun)

    def __str__(self) -> str:
        return f"{self.actor}:{self.verb}" if self.is_action else f"{self.verb}:{self.object}"

    def canonical(self) -> "Query":
        """The spelling that the model sees: `Sitting_On:the Bed` is `sit on:bed`."""
        if self.is_action:
            actor, (head, *rest) = (
                " ".join(english.words_of(self.actor)),
                english.words_of(self.verb),
            )
            words = [english.infinitive(head), *(w for w in rest if w not in english.DETERMINERS)]
            return Query.action(_USUAL_NAMES.get(actor, actor), " ".join(words))
        verb, noun = english.words_of(self.verb), english.words_of(self.object)
        named = [word for word in noun if word not in english.DETERMINERS] or noun
        return Query(english.infinitive(" ".join(verb)), " ".join(named))

    def prompts(self) -> tuple[str, str]:
        """The texts that are embedded for the object and for the whole interaction."""
        return noun_prompt(self.object), f"a person {english.gerund(self.verb)} a {self.object}"


def noun_prompt(noun: str) -> str:
    return f"a photo of a {noun}"


def read_phrase(text: str) -> tuple[str, str]:
    """The verb and object of a phrase. Either is empty if the phrase has none."""
    words = english.split(text)
    if _NEGATIONS & set(words) or any(word.endswith("n't") for word in words):
        raise InputError(f"The query {text!r} is negated. Only what does happen can be found.")
    if {"and", "or", "while"} & set(words[_first_verb(words) :]):
        raise InputError(f"The query {text!r} asks for more than one thing. Give each as a query.")
    subject = next((i for i, word in enumerate(words[:-1]) if word in english.PEOPLE), None)
    if subject is not None and not _opens_with_verb(words, subject):
        words = words[subject + 1 :]
        starts = [i for i, word in enumerate(words[:-1]) if english.is_gerund(word)]
        if words[0] not in english.PREPOSITIONS or not starts:
            starts = [i for i, word in enumerate(words) if word not in english.AUXILIARIES]
        words = words[starts[0] :] if starts else []
    elif _has_other_subject(words):
        raise InputError(
            f"The query {text!r} does not say what a person does. {_HINT} {_ACTION_HINT}"
        )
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


def parse_queries(queries: Iterable[str | Query] | str) -> tuple[Query, ...]:
    """Parse queries, keeping their order and dropping repeats."""
    return tuple(dict.fromkeys(map(Query.parse, _texts(queries))))


def parse_actions(actions: Iterable[str | Query] | str) -> tuple[Query, ...]:
    return tuple(dict.fromkeys(map(Query.parse_action, _texts(actions))))


def _texts(queries: Iterable[object] | str) -> list[str]:
    given = [queries] if isinstance(queries, str) else list(map(str, queries))
    if len(given) > MAX_QUERIES:
        raise InputError(f"{len(given)} queries are more than the limit of {MAX_QUERIES}.")
    return given


def read_queries(path: Path) -> tuple[Query, ...]:
    """Read one query a line. Blank lines are skipped, and # begins a comment."""
    try:
        lines = [
            line.partition("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines()
        ]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from error
    queries = []
    for number, line in enumerate(lines, start=1):
        if line.strip(",;"):
            try:
                queries.append(Query.parse(line.strip('",;')))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from error
    if not queries:
        raise InputError(f"{path} holds no queries. Put one on each line.")
    return parse_queries(queries)
