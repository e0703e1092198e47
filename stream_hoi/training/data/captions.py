"""Verb-object pairs from sentences about people."""

from lemminflect import getAllLemmas

from stream_hoi import english
from stream_hoi.queries import Query

_NOT_DOING = english.word_set("be have do get go try seem appear dress pose")
_NOT_THINGS = english.word_set(
    "something anything it them him her each other front top side middle air picture photo "
    "outside inside way time day group game trick himself herself themselves"
)
_PORTIONS = english.word_set("piece slice pair bunch couple lot set kind type bite stack group")


def interactions_in(caption: str) -> list[Query]:
    """`A man is riding a brown horse and holding flags` gives ride:horse and hold:flag."""
    words = english.split(caption)
    found, subject = [], None
    for index, word in enumerate(words):
        if subject is None and word in english.PEOPLE:
            subject = index
        elif subject is not None and _is_predicate(words, index):
            verb, phrase = english.clause(words[index:])
            noun = _head_noun(phrase.split())
            if noun and verb.split()[0] not in _NOT_DOING and len(verb.split()) < 3:
                found.append(Query.label(verb, noun))
    return list(dict.fromkeys(found))


def _is_predicate(words: list[str], index: int) -> bool:
    word, before = words[index], words[index - 1]
    if before in english.DETERMINERS or not english.is_verb(word):
        return False
    if english.is_gerund(word):
        return True
    lemma = english.infinitive(word)
    plural = before != english.singular(before) or before in ("people", "they")
    agrees = plural if word == lemma else True
    return agrees and "VERB" in getAllLemmas(word) and before in english.PEOPLE | {"who", "that"}


def _head_noun(words: list[str]) -> str:
    """The last noun with the noun before it, if any: `red tennis rackets` is `tennis racket`."""
    if "of" in words:
        before, after = words[: words.index("of")], words[words.index("of") + 1 :]
        portion = before and english.singular(before[-1]) in _PORTIONS
        return _head_noun(after if portion else before)
    for index, word in enumerate(words[1:], start=1):
        if not _is_noun(word) and _is_noun(words[index - 1]) and not _is_adjective(word):
            words = words[:index]
            break
    if not words or words[-1] in _NOT_THINGS or not _is_noun(words[-1]):
        return ""
    compound = len(words) > 1 and _is_noun(words[-2]) and not _is_adjective(words[-2])
    noun = english.singular(" ".join(words[-2 if compound else -1 :]))
    return "person" if noun in english.PEOPLE and noun != "baby" else noun


def _is_noun(word: str) -> bool:
    readings = getAllLemmas(word)
    return word.isalpha() and ("NOUN" in readings or not readings) and not english.is_gerund(word)


def _is_adjective(word: str) -> bool:
    return "ADJ" in getAllLemmas(word)
