"""What a user asks for, and how it is read from text."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from enum import Enum
from functools import cached_property
from pathlib import Path

from stream_hoi import english
from stream_hoi.errors import InputError
from stream_hoi.language import captions, grammar, words
from stream_hoi.language.captions import Condition as Condition
from stream_hoi.language.phrase import Noun, Phrase, Predicate
from stream_hoi.language.scanner import NEGATIONS
from stream_hoi.language.screening import HINT, PhraseError
from stream_hoi.language.words import parts_of_speech

MAX_QUERIES = 1024
MAX_QUERY_LENGTH = 200
_NOT_OBJECTS = english.word_set(
    "something anything himself herself themselves help seizure nap fall"
)
_FALLS = english.word_set("fall collapse faint")
_ANYONE = {"", *english.word_set("person people someone somebody anyone anybody human")}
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


class Change(Enum):
    """A change of posture, with the words that explain it."""

    FALL = "they were upright a moment before"
    SIT_DOWN = "they were standing a moment before"
    STAND_UP = "they were sitting or lying a moment before"


_CHANGES = {"sit down": Change.SIT_DOWN, "stand up": Change.STAND_UP, "get up": Change.STAND_UP}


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

    def __post_init__(self) -> None:
        if self.text:
            return
        parts = (self.actor, self.verb) if self.is_action else (self.verb, self.object)
        object.__setattr__(self, "text", ":".join(parts))
        if not self.is_action and not NEGATIONS.isdisjoint(
            english.words_of(self.text.replace("-", " "))
        ):
            with suppress(InputError):
                parsed = Query.parse(self.text)
                for field in fields(self):
                    object.__setattr__(self, field.name, getattr(parsed, field.name))

    @classmethod
    def label(cls, verb: str, noun: str) -> "Query":
        """A data set's verb and object, which are taken as they are, whatever their words."""
        return cls(verb, noun, text=f"{verb}:{noun}")

    @classmethod
    def action_label(cls, verb: str) -> "Query":
        """A data set's verb with no object, as the phrase for it: `fall` is `person falling`."""
        verb = english.infinitive(verb)
        return cls(verb, "", is_action=True, text=f"person {english.gerund(verb)}")

    @classmethod
    def parse_label(cls, text: str) -> "Query":
        """Read a data set's `verb:object`."""
        _check_length(text)
        return cls.label(*_check_pair(text))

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
        return cls(parts[1], "", parts[0], is_action=True, is_class=True, text=text)

    @classmethod
    def parse(cls, text: str) -> "Query":
        """Read a phrase such as `person riding a bike`, or `verb:object`, which is kept as is."""
        _check_length(text)
        pair = _check_pair(text) if ":" in text else None
        try:
            phrase = _read(text)
        except PhraseError as error:
            raise InputError(f"The query {text!r} {error}") from None
        predicate = phrase.predicate
        if pair and not phrase.absent:
            return cls(*pair, text=text)
        if predicate and _has_object(phrase):
            return cls(predicate.verb, str(predicate.object), text=text)
        lacking = " or ".join(str(each.object) for each in phrase.absent)
        verb = f"{predicate or ''} {lacking and 'without'} {lacking}".strip()
        return cls(verb, "", phrase.actor, is_action=True, text=text)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def description(self) -> str:
        """All that is done, such as `a person putting a box on a shelf`. Empty if it only lacks."""
        return captions.describe(self._phrase.actor, self._phrase.predicate)

    @cached_property
    def thing(self) -> str:
        """The object as a caption names it, such as `a bike` or `dishes`. Empty for an action."""
        if self.is_action:
            return ""
        return Query.label("hold", self.object).description.removeprefix("a person holding ")

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        return self.subject_conditions if self.change else captions.conditions(self._phrase)

    @cached_property
    def absent(self) -> tuple["Query", ...]:
        """Interactions that must not be seen, such as `wear:helmet` for `without a helmet`."""
        return tuple(Query(each.verb, str(each.object)) for each in self._phrase.absent)

    @cached_property
    def outcome(self) -> "Query | None":
        """What counts as well, because it is all that a picture shows of the act a moment later."""
        return Query.parse("person lying on the floor") if self.change is Change.FALL else None

    @cached_property
    def change(self) -> Change | None:
        """The change of posture that it asks for, which takes more than one picture to see."""
        predicate = self._phrase.predicate
        if not predicate or self.actor != "person" or not self.is_action or self.is_class:
            return None
        return Change.FALL if predicate.head in _FALLS else _CHANGES.get(predicate.verb)

    @cached_property
    def subject_conditions(self) -> tuple[Condition, ...]:
        """Those of the `conditions` that are about who does it."""
        return captions.conditions(replace(self._phrase, predicate=None))

    @cached_property
    def opposite(self) -> str:
        """The `description` of the same act played backwards. Empty if there is no word for it."""
        predicate = self._phrase.predicate
        if not predicate or not (verb := captions.opposite_verb(predicate)):
            return ""
        return captions.describe(self.actor, replace(predicate, verb=verb))

    def explain(self) -> str:
        """One line on how it was understood."""
        phrase = self._phrase
        parts = [self.description or "a person"]
        if self.outcome:
            parts[0] += f", or {self.outcome.description}"
        if self.change:
            parts[0] += f", if in a video {self.change.value}"
        if self.absent:
            lacks = (captions.describe("person", each) for each in phrase.absent)
            parts[0] += "".join(f", not {each.removeprefix('a person ')}" for each in lacks)
        if self.object:
            parts.append(f"verb '{self.verb}', object '{self.object}'")
        else:
            parts.append("an action, with no box for an object")
        for condition in self.conditions:
            subject = "it" if condition.text == self.description else f"'{condition.text}'"
            more = len(condition.alternatives) - 1
            others = f" and {more} more" if more else ""
            parts.append(f"{subject} must fit better than '{condition.alternatives[0]}'{others}")
        if phrase.predicate and not parts_of_speech(verb := phrase.predicate.head):
            parts.append(f"'{verb}' is not in the dictionary, so check its spelling")
        if phrase.actor == "person" and phrase.role not in _ANYONE:
            parts.append(f"'{phrase.role}' means any person: role, age and sex are not judged")
        return "; ".join(parts)

    @cached_property
    def _phrase(self) -> Phrase:
        """A class or a label that no user could type is its verb and object, and no more."""
        if not self.is_class:
            with suppress(PhraseError):
                phrase = _read(self.text)
                if self.is_action or (phrase.predicate and not phrase.absent):
                    return phrase
        verb, noun = (english.words_of(part) for part in (self.verb, self.object))
        actor = " ".join(english.words_of(self.actor))
        if not verb:
            return Phrase(actor)
        if verb[0] == "without":
            verb = ["be", *verb]
        predicate = Predicate(
            english.infinitive(" ".join(verb)), Noun(tuple(noun)) if noun else None
        )
        return Phrase(actor, predicate=predicate)

    def canonical(self) -> "Query":
        """The spelling that the model sees: `Sitting_On:the Bed` is `sit on:bed`."""
        if self.is_action:
            actor, (head, *rest) = (
                " ".join(english.words_of(self.actor)),
                english.words_of(self.verb),
            )
            plain = [english.infinitive(head), *(w for w in rest if w not in english.DETERMINERS)]
            return Query.action(_USUAL_NAMES.get(actor, actor), " ".join(plain))
        verb, noun = english.words_of(self.verb), english.words_of(self.object)
        named = [word for word in noun if word not in english.DETERMINERS] or noun
        return Query.label(english.infinitive(" ".join(verb)), " ".join(named))

    def prompts(self) -> tuple[str, str]:
        """The texts that are embedded for the object and for the whole interaction."""
        if self.is_action:
            return noun_prompt(self.actor), self.description
        return noun_prompt(self.object), f"a person {english.gerund(self.verb)} a {self.object}"


def noun_prompt(noun: str) -> str:
    return f"a photo of a {noun}"


def _read(text: str) -> Phrase:
    verb, colon, noun = text.partition(":")
    return grammar.read_pair(verb, noun) if colon else grammar.read_phrase(text)


def _check_pair(text: str) -> tuple[str, str]:
    """The two parts of `verb:object`."""
    verb, _, noun = (part.strip() for part in text.partition(":"))
    for role, part in (("verb", verb), ("object", noun)):
        if not any(map(str.isalnum, part)):
            raise InputError(f"The query {text!r} names no {role}. {HINT}")
    if ":" in noun:
        raise InputError(f"The query {text!r} has more than one colon. {HINT}")
    return verb, noun


def _check_length(text: str) -> None:
    if len(text) > MAX_QUERY_LENGTH:
        raise InputError(f"The query {text[:40]!r}... is over {MAX_QUERY_LENGTH} characters.")


def _has_object(phrase: Phrase) -> bool:
    """Whether a person does something to a thing that can have a box."""
    predicate = phrase.predicate
    if phrase.actor != "person" or phrase.absent or not predicate or not predicate.object:
        return False
    is_colour = predicate.verb == "wear" and predicate.object.head in words.COLOURS
    is_pose = predicate.verb.endswith(" on") and predicate.object.is_a(words.BODY)
    return not (
        predicate.is_on_surface or is_colour or is_pose or str(predicate.object) in _NOT_OBJECTS
    )


def parse_queries(queries: Iterable[str | Query] | str) -> tuple[Query, ...]:
    """Parse queries, keeping their order and dropping repeats."""
    return tuple(dict.fromkeys(map(Query.parse, _texts(queries))))


def parse_vocabulary(texts: Iterable[str | Query]) -> tuple[Query, ...]:
    """A model's own phrases. Those in `verb:object` form are its labels, so none is refused."""
    queries = (
        Query.parse_label(text) if ":" in text else Query.parse(text) for text in _texts(texts)
    )
    return tuple(dict.fromkeys(queries))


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
