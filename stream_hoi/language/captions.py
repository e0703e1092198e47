"""Words a phrase as captions: one for all that is done, and rivals for each further detail."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from stream_hoi import english
from stream_hoi.language import words
from stream_hoi.language.phrase import Complement, Noun, Phrase, Predicate

_COLOURS = ("black", "white", "grey", "red", "blue", "green", "yellow", "brown")
_NEAREST_COLOUR = {"red": "orange", "yellow": "orange", "blue": "purple", "orange": "pink"}
_SAME_COLOUR = {
    "gray": "grey",
    "silver": "grey",
    "navy": "blue",
    "turquoise": "blue",
    "gold": "yellow",
    "maroon": "red",
    "tan": "brown",
    "khaki": "brown",
    "beige": "brown",
}
_FLOOR = Noun(("floor",), determiner="the")
_SEATS = {
    "bed": english.word_set("bed"),
    "couch": english.word_set("couch sofa"),
    "chair": english.word_set("chair"),
    "bench": english.word_set("bench"),
}
_POSTURES = {
    "sitting": english.word_set("sit perch"),
    "lying down": english.word_set("lie lay recline sprawl"),
    "standing": english.word_set("stand"),
    "kneeling": english.word_set("kneel"),
    "crouching": english.word_set("crouch squat"),
}


def _opposites(pairs: str) -> dict[str, str]:
    """Each word's opposite is from the first pair that holds it."""
    found: dict[str, str] = {}
    for pair in pairs.split(","):
        first, second = pair.split("/")
        found = {first: second, second: first} | found
    return found


_OPPOSITE_VERBS = _opposites(
    "open/close,shut/open,pick up/put down,set down/pick up,drop off/pick up,leave/pick up,"
    "put back/pick up,put on/take off,push/pull,load/unload,lock/unlock,pack/unpack,enter/exit,"
    "raise/lower,plug in/unplug,sit down/stand up,get up/sit down,get up from/sit down on,"
    "stand up from/sit down on,ascend/descend,tie/untie,fold/unfold,get on/get off,"
    "turn on/turn off,switch on/switch off"
)
_OPPOSITE_PARTICLES = _opposites("up/down,into/out of,in/out of,towards/away from,toward/away from")
_SIDES = ("back", "stomach", "side")
_TAKING = english.word_set("take remove pick steal grab")
_DIRECTED = english.word_set("get go walk run climb come step move jump crawl")
_OPPOSITE_ADJECTIVES = _opposites(
    "large/small,big/small,little/large,long/short,open/closed,empty/full,heavy/small,dark/light"
)
_CONTAINERS = {
    "in a pocket": english.word_set("pocket jacket coat clothes clothing pants trousers hoodie"),
    "in a bag": english.word_set("bag backpack handbag purse rucksack"),
    "in a basket": english.word_set("basket"),
    "in a shopping cart": english.word_set("cart trolley"),
    "on a shelf": english.word_set("shelf rack"),
    "on a table": english.word_set("table desk counter"),
}


@dataclass(frozen=True, order=True)
class Condition:
    """Something more that must be seen: its `text` has to fit better than every alternative."""

    text: str
    alternatives: tuple[str, ...]


def describe(actor: str, predicate: Predicate | None) -> str:
    """Such as `a person putting a box on a shelf`. Empty with no predicate."""
    if predicate is None:
        return ""
    verb = re.sub(r"^lay(?= (on|in|down on)$)", "lie", predicate.verb)
    parts = [_indefinite(actor), english.gerund(verb).removeprefix("being ")]
    if noun := predicate.object:
        if predicate.verb in ("sit", "lie", "lay") and noun.is_a(words.FURNITURE):
            parts.append("on")
        is_idiom = str(noun) == "bed" and predicate.verb.endswith((" in", " into", " of", " to"))
        parts.append("bed" if is_idiom else with_article(noun))
    parts += [f"{each.preposition} {with_article(each.noun)}" for each in predicate.complements]
    return " ".join(parts)


def with_article(noun: Noun) -> str:
    if noun.inner_determiner:
        end = len(noun.modifiers) + 1
        part, whole = Noun(noun.words[:end]), Noun(noun.words[end + 1 :], noun.inner_determiner)
        start = f"the {part}" if noun.determiner == "the" else with_article(part)
        return f"{start} of {with_article(whole)}"
    if noun.words[0].endswith("'s"):
        return str(noun) if noun.words[0].startswith("some") else _indefinite(str(noun))
    if noun.is_a(words.BODY) and noun.determiner in words.POSSESSIVES:
        return f"their {noun}"
    if noun.head in words.SURFACES:
        return f"the {noun}"
    is_colour = noun.head in words.COLOURS and noun.determiner not in ("a", "an", "the")
    is_mass = noun.head in words.MASS and (
        noun.determiner not in ("a", "an") or noun.head == "hair"
    )
    if words.is_plural(noun.head) or is_mass or (is_colour and str(noun) != "orange"):
        return str(noun)
    return _indefinite(str(noun))


def _indefinite(name: str) -> str:
    vowel = re.match(r"(?!uni|us[eb]|ut[ei]|uk|eu|one)[aeiou]|hour|suv|x-", name)
    return f"{'an' if vowel else 'a'} {name}"


def conditions(phrase: Phrase) -> tuple[Condition, ...]:
    found = [*_of_subject(phrase)]
    if phrase.predicate:
        found += _of_verb(phrase.actor, phrase.predicate)
        found += _of_nouns(phrase.actor, phrase.predicate)
    return tuple(dict.fromkeys(each for each in found if each.alternatives))


def _condition(text: str, alternatives: Iterable[str]) -> Condition:
    return Condition(text, tuple(each for each in dict.fromkeys(alternatives) if each != text))


def _of_subject(phrase: Phrase) -> Iterator[Condition]:
    someone = _indefinite(phrase.actor)
    if phrase.adjectives:
        noun = Noun((*phrase.adjectives, phrase.actor), "a")
        yield _condition(with_article(noun), [*map(with_article, _variants(noun))] or [someone])
    for look in phrase.looks:
        noun = look.noun
        is_garment = noun.is_worn and look.preposition == "wearing"
        start = f"{someone} {'in' if is_garment else look.preposition}"
        text = f"{start} {with_article(noun)}"
        yield _condition(text, (f"{start} {with_article(other)}" for other in _variants(noun)))
        others = [f"{start} {with_article(other)}" for other in _other_garments(noun)]
        lacking = f"{someone} without {with_article(Noun((noun.head,)))}"
        is_general = noun.head in words.COLOURS | {"clothes", "clothing"}
        can_lack = not others and not is_general and look.preposition != "on"
        yield _condition(text, [*others, *([lacking] if can_lack else []), someone])


def _other_garments(noun: Noun) -> Iterator[Noun]:
    """What is worn in its place, in the same colour so that the colour does not decide."""
    colours = [word for word in noun.modifiers if word in words.COLOURS][:1]
    for kinds in (words.LEGWEAR, words.GARMENTS, words.HEADWEAR):
        if any(map(noun.is_a, kinds.values())) and "hard" not in noun.words:
            for name, kind in kinds.items():
                if not noun.is_a(kind):
                    yield Noun((*colours, name.split()[-1]))
            return


def _variants(noun: Noun) -> list[Noun]:
    """The noun in other colours, and with each other adjective reversed or left out."""
    names = noun.words
    variants: list[tuple[str, ...]] = []
    is_colour = noun.head in words.COLOURS and not noun.determiner and str(noun) != "orange"
    places = [
        index
        for index in range(len(noun.modifiers) + is_colour)
        if " ".join(english.singular(word) for word in names[index : index + 2])
        not in words.COMPOUNDS
        and " ".join(names[index : index + 2]) not in words.COMPOUNDS
    ]
    coloured = [index for index in places if names[index] in words.COLOURS]
    if coloured:
        first, last = coloured[0], coloured[-1]
        asked = {_SAME_COLOUR.get(names[index], names[index]) for index in coloured}
        rivals = [*_COLOURS, _NEAREST_COLOUR.get(names[first], "")]
        before = [word for word in names[:first] if word not in words.SHADES]
        variants += [(*before, c, *names[last + 1 :]) for c in rivals if c and c not in asked][:8]
    for index in places:
        word = names[index]
        if word in _OPPOSITE_ADJECTIVES:
            variants.append((*names[:index], _OPPOSITE_ADJECTIVES[word], *names[index + 1 :]))
        elif word not in words.COLOURS and _is_adjective(word):
            variants.append((*names[:index], *names[index + 1 :]))
    return [replace(noun, words=variant) for variant in variants]


def _is_adjective(word: str) -> bool:
    parts = words.parts_of_speech(word)
    return word in words.MATERIALS or "ADJ" in parts or (parts == {"VERB"} and word.endswith("ed"))


def _of_verb(actor: str, predicate: Predicate) -> Iterator[Condition]:
    someone, text = _indefinite(actor), describe(actor, predicate)
    noun = predicate.object
    lays_thing = predicate.verb == "lay" and noun is not None and not noun.is_a(words.FURNITURE)
    for posture, verbs in _POSTURES.items():
        if predicate.head in verbs and not lays_thing:
            rivals = [f"{someone} {other}" for other in list(_POSTURES)[:3]]
            yield _condition(f"{someone} {posture}", rivals)
    if opposite := opposite_verb(predicate):
        rivals = [describe(actor, replace(predicate, verb=opposite))]
        if predicate.head == "get" and str(noun) == "bed":
            rivals += [f"{someone} lying in bed", f"{someone} standing"]
        yield _condition(text, rivals)


def opposite_verb(predicate: Predicate) -> str | None:
    """Such as `close` for `open`."""
    noun, particle = predicate.object, predicate.verb.partition(" ")[2]
    if predicate.verb == "leave" and noun and noun.is_a(words.VEHICLES | words.FURNITURE):
        return None
    if predicate.verb in _OPPOSITE_VERBS:
        return _OPPOSITE_VERBS[predicate.verb]
    if predicate.head in _DIRECTED and particle in _OPPOSITE_PARTICLES:
        return f"{predicate.head} {_OPPOSITE_PARTICLES[particle]}"
    return None


def _of_nouns(actor: str, predicate: Predicate) -> Iterator[Condition]:
    text, noun = describe(actor, predicate), predicate.object
    if noun:
        yield _condition(
            text, (describe(actor, replace(predicate, object=n)) for n in _variants(noun))
        )
    if predicate.is_on_surface and predicate.head in ("lie", "lay", "sit", "sleep", "be"):
        seats = ("bed", "couch", "chair")
        yield _condition(
            text,
            (describe(actor, Predicate(f"{predicate.head} on", Noun((seat,)))) for seat in seats),
        )
    elif predicate.head in ("lie", "lay", "sit", "sleep") and noun and noun.is_a(words.FURNITURE):
        others = [Noun((seat,)) for seat, kind in _SEATS.items() if not noun.is_a(kind)]
        rivals = (replace(predicate, object=other) for other in others)
        floor = Predicate(f"{predicate.head} on", _FLOOR)
        yield _condition(text, (describe(actor, each) for each in (floor, *rivals)))
    if predicate.is_on_surface and predicate.head == "be" and actor == "person":
        yield _condition(text, ["a person standing", "a person walking"])
    if noun and str(noun) in _SIDES and predicate.verb.endswith(" on"):
        turned = (replace(predicate, object=replace(noun, words=(side,))) for side in _SIDES)
        yield _condition(text, (describe(actor, other) for other in turned))
    for complement in predicate.complements:
        yield from _of_complement(actor, predicate, complement)


def _of_complement(actor: str, predicate: Predicate, complement: Complement) -> Iterator[Condition]:
    def instead(other: Complement | None) -> str:
        complements = (other if each is complement else each for each in predicate.complements)
        return describe(actor, replace(predicate, complements=tuple(filter(None, complements))))

    text = describe(actor, predicate)
    variants = (replace(complement, noun=other) for other in _variants(complement.noun))
    yield _condition(text, map(instead, variants))
    rivals = [instead(other) for other in _other_complements(predicate, complement)]
    if predicate.object and predicate.head in words.PLACING | _TAKING:
        rivals.append(describe(actor, Predicate("hold", predicate.object)))
    else:
        rivals.append(instead(None))
    yield _condition(text, rivals)


def _other_complements(predicate: Predicate, complement: Complement) -> Iterator[Complement]:
    """Other places for the object to go to, or to come from."""
    noun, preposition = complement.noun, complement.preposition
    if noun.is_a(words.SURFACES) and predicate.head not in words.PLACING and preposition == "on":
        same = {"sidewalk": "pavement", "street": "road", "lawn": "grass"}
        if noun.head not in ("floor", "ground"):
            for other in ("pavement", "road", "grass"):
                if other != same.get(noun.head, noun.head):
                    yield Complement("on", Noun((other,)))
        return
    is_source = preposition in ("from", "out of", "off")
    is_goal = preposition in ("in", "into", "inside", "on", "onto", "under", "back on", "back in")
    if not is_source and not (is_goal and predicate.head in words.PLACING):
        return
    for place, kind in _CONTAINERS.items():
        if not noun.is_a(kind):
            usual, _, *name = place.split()
            yield Complement("from" if is_source else usual, Noun(tuple(name)))
