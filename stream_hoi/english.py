"""Just enough English to find a verb and its object in a phrase, a folder name or a caption."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from lemminflect import getAllLemmas, getInflection, getLemma


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PEOPLE = word_set(
    "person people persons human someone somebody anyone anybody man men woman women boy boys "
    "girl girls child children kid kids baby toddler guy guys lady ladies adult adults male "
    "female gentleman player players worker workers chef couple friends family he she they "
    "skier skiers surfer surfers skateboarder snowboarder batter catcher pitcher rider "
    "teenager student customer visitor driver courier"
)
PREPOSITIONS = word_set(
    "on onto in into at with from to through over under up down off out around against across "
    "along behind beside near by for inside outside towards toward away next atop past during"
)
DETERMINERS = word_set(
    "a an the his her their its my your our some one two three four several many another this "
    "that these those any"
)
AUXILIARIES = word_set("is are was were be being been has have had who")
_CONJUNCTIONS = word_set("and or but while as when where which , . ; ! ?") | AUXILIARIES


def split(text: str) -> list[str]:
    """Lower-case words and stops. Underscores separate words, as they do in folder names."""
    return re.findall(r"[^\W_]+(?:['-][^\W_]+)*|[,.;!?]", normalize("NFKC", text).lower())


def words_of(text: str) -> list[str]:
    """`split` without the stops."""
    return [word for word in split(text) if word[0].isalnum()]


def is_verb(word: str) -> bool:
    """Whether some reading of the word is a verb. An unknown word may be one."""
    readings = getAllLemmas(word)
    closed = word in PREPOSITIONS | DETERMINERS | _CONJUNCTIONS
    return word.isalpha() and not closed and ("VERB" in readings or not readings)


def is_gerund(word: str) -> bool:
    return word.endswith("ing") and is_verb(word) and infinitive(word) != word


def infinitive(verb: str) -> str:
    """`sitting on` becomes `sit on`. A word that already is an infinitive, like `saw`, stays."""
    head, *rest = verb.split()
    lemmas = getLemma(head, "VERB") or (head,)
    return " ".join([head if head in lemmas else lemmas[0], *rest])


def gerund(verb: str) -> str:
    """`sit on` becomes `sitting on`."""
    head, *rest = infinitive(verb).split()
    return " ".join([*(getInflection(head, "VBG") or (head,))[:1], *rest])


def singular(noun: str) -> str:
    *rest, head = noun.split()
    return " ".join([*rest, *getAllLemmas(head).get("NOUN", (head,))[:1]])


def clause(words: Sequence[str]) -> tuple[str, str]:
    """The verb, with its prepositions, and the object of words that begin with the verb."""
    verb, rest = [infinitive(words[0])], list(words[1:])
    while rest and rest[0] in PREPOSITIONS:
        verb.append(rest.pop(0))
    return " ".join(verb), " ".join(_noun_phrase(rest))


def _noun_phrase(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word in PREPOSITIONS or word in _CONJUNCTIONS:
            return
        if word not in DETERMINERS:
            yield word
