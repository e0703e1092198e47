"""What a user asks for: a verb and the object a person does it to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stream_hoi import english
from stream_hoi.errors import InputError

MAX_QUERIES = 1024
MAX_QUERY_LENGTH = 200
_HINT = "Write it like 'person riding a bike' or 'ride:bike'."


@dataclass(frozen=True, order=True)
class Query:
    verb: str
    object: str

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
                raise InputError(f"The query {text!r} names no {role}. {_HINT}")
        if ":" in noun:
            raise InputError(f"The query {text!r} has more than one colon. {_HINT}")
        return cls(verb, noun)

    def __str__(self) -> str:
        return f"{self.verb}:{self.object}"

    def canonical(self) -> "Query":
        """The spelling that the model sees: `Sitting_On:the Bed` is `sit on:bed`."""
        verb, noun = english.split(self.verb), english.split(self.object)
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
    subject = next((i for i, word in enumerate(words[:-1]) if word in english.PEOPLE), None)
    if subject is not None and not _opens_with_verb(words, subject):
        words = words[subject + 1 :]
        starts = [i for i, word in enumerate(words[:-1]) if english.is_gerund(word)]
        if words[0] not in english.PREPOSITIONS or not starts:
            starts = [i for i, word in enumerate(words) if word not in english.AUXILIARIES]
        words = words[starts[0] :] if starts else []
    elif _has_other_subject(words):
        raise InputError(f"The query {text!r} does not say what a person does. {_HINT}")
    if not words or not english.is_verb(words[0]):
        return "", ""
    return english.clause(words)


def _opens_with_verb(words: list[str], person: int) -> bool:
    """Whether a word for a person belongs to the object, as in `push baby stroller`."""
    after = words[person + 1]
    predicate = after in english.AUXILIARIES or english.infinitive(after) != after
    return person > 0 and english.is_verb(words[0]) and not predicate


def _has_other_subject(words: list[str]) -> bool:
    """True of `dog chasing a ball`, but not of `hold fishing rod`."""
    if len(words) < 3:
        return False
    linked = words[2] in english.DETERMINERS | english.PREPOSITIONS
    inflected = english.is_verb(words[1]) and english.is_gerund(words[1])
    return (
        words[0] in english.DETERMINERS or words[1] in english.AUXILIARIES or (inflected and linked)
    )


def parse_queries(queries: Iterable[str | Query] | str) -> tuple[Query, ...]:
    """Parse queries, keeping their order and dropping repeats."""
    given = [queries] if isinstance(queries, str) else list(queries)
    if len(given) > MAX_QUERIES:
        raise InputError(f"{len(given)} queries are more than the limit of {MAX_QUERIES}.")
    return tuple(dict.fromkeys(Query.parse(str(query)) for query in given))


def read_queries(path: Path) -> tuple[Query, ...]:
    """Read one query a line. Blank lines and lines that begin with # are skipped."""
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}") from error
    queries = []
    for number, line in enumerate(lines, start=1):
        if line.strip(",;") and not line.startswith("#"):
            try:
                queries.append(Query.parse(line.strip('",;')))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from error
    if not queries:
        raise InputError(f"{path} holds no queries. Put one on each line.")
    return parse_queries(queries)
