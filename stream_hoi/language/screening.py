"""Splits a phrase into words, and refuses those that ask for what no picture of a person shows."""

import re
from unicodedata import normalize

from stream_hoi import english
from stream_hoi.language import words


class PhraseError(Exception):
    """Why a phrase is refused and what to do, worded to follow `The query '...'`."""


HINT = "Write it like 'person riding a bike', 'person falling' or 'ride:bike'."
NO_VERB = f"names no verb. Say in English what someone does. {HINT}"
NOT_ENGLISH = f"does not read as English. {HINT}"
NEGATED = (
    "is negated ('{}'). Ask for what does happen, or for something that is not worn or held, "
    "like 'person without a helmet'."
)
SEVERAL = "asks for more than one thing ('{}'). Give each as a query."
PLACE = "names a place ('{}'). Leave that out, and give the query a zone there."
COUNT = "counts people or things ('{}'), but each person is judged alone. Leave the number out."
MANNER = "says how it is done ('{}'), which one picture cannot show. Leave that out."
JUDGEMENT = (
    "says '{}', which cannot be judged from a picture of a person. Leave that out, or say what "
    "is worn, held or done."
)
PASSIVE = "says what is done to someone ('{}'). Say who does it, like 'person pushing a person'."
UNPLACED = "has words that cannot be placed, from '{}' on. " + HINT
_DURATION = "says how long ('{}'). Leave that out, and set the query's min_duration in seconds."
_TIME = "says when ('{}'). Leave that out, and filter the events by their time."
_STAYING = (
    "asks for what only time can show ('{}'). Ask for what is seen, like 'person standing' or "
    "'person lying on the floor', and give the query a min_duration and perhaps a zone."
)
_CHANGE = "asks for an intent or a change ('{}'). Name the act itself, like 'opening a door'."

_NUMBER = r"\d+|one|two|three|four|five|six|seven|eight|nine|ten|twenty|dozen"
_REFUSED = {
    r"(for|over|than) (\S+ ){0,4}(second|sec|minute|min|hour|hr|day|while)s?|(for|too) (too )?long"
    r"|\d+ ?(s|secs?|seconds?|mins?|minutes?|h|hours?)|long time|all (day|night)": _DURATION,
    r"(at|after|before|in the) (night|dark|dusk|dawn|noon|midnight|morning|evening|afternoon|hours"
    r"|closing|\d+)(?! (coat|jacket|cloth\w+))|\d+ ?[ap]m|overnight|tonight|today|yesterday"
    r"|during \w+|until|on (the )?(weekend|\w+day)s?": _TIME,
    r"loiter\w*|linger\w*|lurk\w*|wander\w*|prowl\w*|pacing|tailgating|motionless|immobile"
    r"|unresponsive|inactive|idle|not moving|stay(s|ing)?|remain(s|ing)?|back and forth"
    r"|hanging (around|about)|(standing|lying|sitting) still": _STAYING,
    r"never|nobody|no one|noone|none|nothing|neither|nor|cannot|can not|unable|no longer|except"
    r"|unattended|unaccompanied|unsupervised|unassisted|unaided|instead|fail(s|ed|ing)? to"
    r"|refus\w+ to|forg[eo]t\w*|empty-handed|unless|absent"
    r"|non-\w+|avoid\w*|ignor\w+": NEGATED,
    r"(tr(y|ies|ied|ying)|attempt\w*|about|want\w*|struggling|pretend\w*|needs?) to"
    r"|(start|begin|stop|finish|keep)(s|ed|ing|ning|ping|ped)? (to|\w+ing(?<!thing))": _CHANGE,
    rf"({_NUMBER})(?= [a-z])|several|many|multiple|both|few|more than|at least|twice"
    r"|crowds?|groups?|couple|each other|one another|together|alone|queue|lots of": COUNT,
    r"fast(?! food)|again|too|very(?! \w+ \w)|face (down|up)"
    r"|upside down|backwards?|wrong way": MANNER,
    r"trespass\w*|intruding|upstairs|downstairs|outdoors|indoors": PLACE,
    r"unconscious|drunk|suspicious\w*|unauthori[sz]ed|permission": JUDGEMENT,
}
_PATTERNS = {re.compile(rf"(?<!\S)({key})(?![\w'-])"): value for key, value in _REFUSED.items()}
_REWRITES = {
    r"[\u2018\u2019\u02bc\u2032]|(?<=\w)`(?=\w)": "'",
    r"[\u2010-\u2015]": "-",
    r"[\u201c\u201d\u201e\u00ab\u00bb\"()\u200b\ufeff]": " ",
    r"\bw/o\b": "without",
    r"\bw/": "with ",
    r" [&+] ": " and ",
    r"(?<=\w) ?/ ?(?=\w)": " or ",
    r"\b(can'?t|won'?t)\b": "cannot",
    r"\b(is|are|was|were|does|do|did|has|have|had)n'?t\b": r"\1 not",
    r"\b(who|that|there|he|she)'s\b": r"\1 is",
    r"\b(no|not|without)-": r"\1 ",
    r"\bwith out\b": "without",
    r"\bspray painting\b": "spray-painting",
    r"^\s*(please )?((alert|notify|tell|warn)( me| us)? )?(when|whenever|if) ": "",
    r"^\s*(detect|there is|is there|show me) ": "",
}
_MARKUP = re.compile(r"[^\w\s,.;!?'-]|(?<!\S)[!-](?=\w)")


def _is_english(word: str) -> bool:
    return bool(words.parts_of_speech(word)) or word in words.WORN | words.PREPOSITIONS


def screen(text: str) -> list[str]:
    """The lower-case words and inner stops of a phrase, with contractions written out."""
    text = normalize("NFKC", text.replace("\u00b4", "'")).lower().replace("_", " ")
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    if any(letter.isalpha() and letter > "\u024f" for letter in text):
        raise PhraseError(NOT_ENGLISH)
    if symbol := _MARKUP.search(text):
        raise PhraseError(f"holds markup or a symbol ({symbol[0]!r}). Use plain words. {HINT}")
    found = english.split(text.strip(" \t\r\n,.;!?"))
    for refused, reason in _PATTERNS.items():
        if match := refused.search(" ".join(found)):
            raise PhraseError(reason.format(match[0].strip()))
    if found and not any(map(_is_english, found)):
        raise PhraseError(NOT_ENGLISH)
    for word in found:
        if word.endswith("ly") and words.parts_of_speech(word) == {"ADV"} and word != "currently":
            raise PhraseError(MANNER.format(word))
        if word.endswith("n't"):
            raise PhraseError(NEGATED.format(word))
    return found
