import json
import random
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hoi import InputError, Query, english
from stream_hoi.queries import MAX_QUERIES, Condition, parse_queries, parse_vocabulary, read_queries


@pytest.mark.parametrize(
    ("text", "verb", "noun"),
    [
        ("person riding a bike", "ride", "bike"),
        ("A man is sitting on the bed.", "sit on", "bed"),
        ("someone carries a package", "carry", "package"),
        ("reading a book", "read", "book"),
        ("play with ball", "play with", "ball"),
        ("walk dog", "walk", "dog"),
        ("wear clothing", "wear", "clothing"),
        ("a man in black and white riding a bike", "ride", "bike"),
        ("push baby stroller", "push", "baby stroller"),
        ("hold fishing rod", "hold", "fishing rod"),
        ("swing_baseball_bat", "swing", "baseball bat"),
        ("woman in a red coat holding an umbrella", "hold", "umbrella"),
        ("talk on:cell phone", "talk on", "cell phone"),
        ("cashier taking money from the till", "take", "money"),
        ("guard holding gun", "hold", "gun"),
        ("shopper steals a bottle", "steal", "bottle"),
        ("Alert me when someone opens the door", "open", "door"),
        ("patient getting out of bed", "get out of", "bed"),
        ("person picking a box up", "pick up", "box"),
        ("person standing in front of a car", "stand in front of", "car"),
        ("person with a knife", "hold", "knife"),
        ("masked man", "wear", "mask"),
        ("cook with pan", "cook with", "pan"),
        ("pet:dog", "pet", "dog"),
        ("Riding:Bikes", "Riding", "Bikes"),
    ],
)
def test_reads_verb_and_object(text, verb, noun):
    query = Query.parse(text)
    assert (query.verb, query.object, str(query)) == (verb, noun, text)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no verb"),
        ("ride:", "no object"),
        (":bike", "no verb"),
        ("a:b:c", "more than one colon"),
        ("person riding a bike and holding a phone", "more than one thing"),
        ("ride a bike or a horse", "more than one thing"),
        ("person doesnt move", "is negated"),
        ("person isn\u2019t riding a bike", "is negated"),
        ("person cannot stand", "is negated"),
        ("patient not in bed", "is negated"),
        ("customer leaving without paying", "is negated"),
        ("person not wearing a mask over their nose", "is negated"),
        ("unattended bag", "is negated"),
        ("dog without a leash", "Only a person"),
        ("worker without a helmet and vest", "either is lacking, or both"),
        ("person lying on the floor for 30 seconds", "min_duration"),
        ("person lying motionless on the floor", "min_duration"),
        ("person loitering", "min_duration"),
        ("person running at night", "says when"),
        ("someone carries a package at the door", "zone"),
        ("carry:box at the door", "zone"),
        ("person standing in the kitchen", "zone"),
        ("person leaving", "zone"),
        ("two people fighting", "counts"),
        ("person carrying 2 boxes", "counts"),
        ("person running quickly", "how it is done"),
        ("resident almost falling", "how it is done"),
        ("person trying to open a door", "intent"),
        ("tall man running", "cannot be judged"),
        ("person hit by a car", "done to someone"),
        ("person using a knife to cut a cake", "more than one thing"),
        ("white van", "no verb"),
        ("door opening", "a person, an animal or a vehicle"),
        ("dog:run", "write 'dog running'"),
        ("<b>person</b> riding a bike", "markup"),
        ("hold:<i>cup</i>", "markup"),
        ("persona montando una bicicleta", "English"),
        ("homme portant un casque", "English"),
        ("\u4eba\u9a91\u8f66", "English"),
        ("hold " + "very " * 50 + "cup", "over 200 characters"),
    ],
)
def test_names_what_is_wrong(text, complaint):
    with pytest.raises(InputError, match=complaint):
        Query.parse(text)


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("Shopper puts the product in his pocket", "a person putting a product in a pocket"),
        ("person washing a dishes", "a person washing dishes"),
        ("hold umbrella", "a person holding an umbrella"),
        ("person spraying graffiti", "a person spraying graffiti"),
        ("nurse washing her hands", "a person washing their hands"),
        ("patient sits on the edge of the bed", "a person sitting on the edge of a bed"),
        ("talk on:phone", "a person talking on a phone"),
        ("electrician on a ladder", "a person on a ladder"),
        ("dogs chasing a ball", "a dog chasing a ball"),
        ("person riding a bike without a helmet", "a person riding a bike"),
        ("worker without a helmet", ""),
    ],
)
def test_describes_all_that_is_done(text, description):
    assert Query.parse(text).description == description


@pytest.mark.parametrize(
    ("text", "actor", "verb"),
    [
        ("person falling", "person", "fall"),
        ("resident has fallen", "person", "fall"),
        ("guard sleeping", "person", "sleep"),
        ("person lying on the floor", "person", "lie on floor"),
        ("person sitting down", "person", "sit down"),
        ("dogs running", "dog", "run"),
        ("white van reversing", "van", "reverse"),
        ("a dog chasing a ball", "dog", "chase ball"),
        ("cyclist riding a bike without a helmet", "person", "ride bike without helmet"),
    ],
)
def test_a_phrase_with_no_object_is_an_action(text, actor, verb):
    assert Query.parse(text) == Query(verb, "", actor, is_action=True, text=text)


@pytest.mark.parametrize(
    "text",
    [
        "worker without a helmet",
        "not wearing a helmet",
        "Worker isn\u2019t wearing his helmet.",
        "worker doesnt have a helmet on",
        "missing a helmet",
        "man with no helmet",
        "helmetless rider",
        "wear:no helmet",
    ],
)
def test_ways_to_say_without(text):
    query = Query.parse(text)
    assert query == Query("without helmet", "", is_action=True, text=text)
    assert query.absent == (Query("wear", "helmet"),)


def test_what_is_not_worn_is_held_or_carried():
    absent = Query.parse("person without a cane or a bag").absent
    assert absent == (Query("hold", "cane"), Query("carry", "bag"))


@pytest.mark.parametrize(
    ("text", "caption", "rival"),
    [
        ("man in a red coat carrying a box", "in a red coat", "in a blue coat"),
        ("man carrying a box, wearing a red coat", "in a red coat", "in a red shirt"),
        ("woman with a backpack running", "with a backpack", "without a backpack"),
        ("hold:red cup", "holding a red cup", "holding a white cup"),
        ("lifting a large box", "lifting a large box", "lifting a small box"),
        ("putting a cup in a pocket", "putting a cup in a pocket", "putting a cup in a basket"),
        ("putting a cup in a pocket", "putting a cup in a pocket", "holding a cup"),
        ("closing a door", "closing a door", "opening a door"),
        ("getting out of bed", "getting out of bed", "getting into bed"),
        ("sit on:bed", "sitting", "lying down"),
        ("person laying on the floor", "lying down", "standing"),
        ("person lying on the floor", "lying on the floor", "lying on a bed"),
    ],
)
def test_each_detail_has_rivals(text, caption, rival):
    conditions = Query.parse(text).conditions
    rivals = [
        r for each in conditions if each.text == f"a person {caption}" for r in each.alternatives
    ]
    assert f"a person {rival}" in rivals


def test_a_name_of_two_words_is_no_detail_and_a_synonym_is_no_rival():
    assert Query.parse("eating a hot dog").conditions == ()
    assert "jacket" not in str(Query.parse("man in a coat running").conditions)
    assert "in a bag" not in str(Query.parse("putting a cup in a backpack").conditions)
    assert Query("push", "cart").conditions == (
        Condition("a person pushing a cart", ("a person pulling a cart",)),
    )


SUBJECTS = "|person|an elderly resident|the shopper|bearded intruder|guard|brown dog|nurses"
PARTS = (
    "in a red coat|with a green backpack|wearing dark gloves|without a helmet|not holding a cane|"
    "carrying a wooden box|opens the door|is lying|putting a bottle|falling|sits on a bench|"
    "in his pocket|on the floor|from a shelf|with a knife|at the gate|up|down|and|not|slowly|"
    "for a minute|upstairs|to cut|three|yellow|ladder|almost|no|of tea|never|,|asleep|who"
)
GRAMMAR = english.word_set("a an the his is who and in with wearing")


def stems(text):
    text = text.replace("asleep", "sleep")
    return {english.infinitive(word) for word in english.words_of(text)}


def test_no_word_is_dropped_or_inverted():
    choose, accepted = random.Random(0), 0
    for _ in range(4000):
        parts = choose.sample(PARTS.split("|"), choose.randint(1, 3))
        text = " ".join([choose.choice(SUBJECTS.split("|")), *parts])
        try:
            query = Query.parse(text)
        except InputError:
            continue
        accepted += 1
        seen = " ".join([query.description, *(each.text for each in query.conditions)])
        lacking = " ".join(map(str, query.absent))
        role = query.explain().rpartition("; ")[2].partition("means any person")
        kept = stems(f"person {seen} {lacking} {role[0] if role[1] else ''}")
        negations = {"no", "not", "without"} & stems(text)
        assert stems(text) - stems(" ".join(GRAMMAR)) - negations <= kept, text
        assert bool(negations) == bool(query.absent), text
        assert ("helmet" in text) == ("helmet" in lacking) and "helmet" not in seen, text
        assert all(0 < len(each.alternatives) <= 9 for each in query.conditions), text
    assert accepted > 400


def test_the_explanation_names_what_is_checked_and_what_is_not():
    assert Query.parse("nurse opening a door without gloves").explain() == (
        "a person opening a door, not wearing gloves; an action, with no box for an object; "
        "it must fit better than 'a person closing a door'; "
        "'nurse' means any person: role, age and sex are not judged"
    )
    assert Query.parse_action("dog:run").description == "a dog running"


@pytest.mark.parametrize("pair", [("sit on", "bed"), ("wear", "no helmet"), ("Hold", "red cup")])
def test_a_query_that_is_built_equals_one_that_is_parsed(pair):
    built, parsed = Query(*pair), Query.parse(":".join(pair))
    assert built == parsed
    assert (built.conditions, built.absent) == (parsed.conditions, parsed.absent)


def test_the_default_vocabulary_reads_alike_as_pairs_and_as_phrases():
    config = json.loads((files("stream_hoi") / "default_model/model.json").read_text())
    for label in parse_vocabulary(config["vocabulary"]):
        assert Query.parse(label.text) == label
        phrase = f"person {english.gerund(label.verb)} a {label.object}"
        assert Query.parse(phrase).canonical() == label


def test_a_label_keeps_words_that_a_query_may_not_have():
    labels = parse_vocabulary(["no interaction:tie", "wear:no helmet", "hold:two cups"])
    assert [label.object for label in labels] == ["tie", "no helmet", "two cups"]
    assert all(label.description and not label.absent for label in labels)


@given(st.text(max_size=40) | st.text("adeginrs :_-.'", max_size=20))
def test_any_text_is_refused_or_survives_the_trip_to_a_server(text):
    try:
        query = Query.parse(text)
    except InputError:
        return
    assert Query.parse(str(query)) == query
    assert all(query.canonical().prompts())
    assert query.explain()


def test_spellings_of_one_query_look_the_same_to_the_model():
    assert Query.parse("Sitting_On:the Bed").canonical() == Query("sit on", "bed")


def test_repeats_are_dropped_and_too_many_are_refused():
    assert parse_queries(["ride:bike", "ride:bike"]) == (Query("ride", "bike"),)
    with pytest.raises(InputError, match="limit of 1024"):
        parse_queries(f"hold:thing {n}" for n in range(MAX_QUERIES + 1))


def test_a_file_saved_by_a_spreadsheet_reads_as_a_clean_one(tmp_path):
    file = tmp_path / "queries.txt"
    file.write_bytes(
        b'\xef\xbb\xbf# door\r\n"ride:bike",\r\n\r\n,\r\n  reading a book  # indoors\r\n'
    )
    assert read_queries(file) == (Query("ride", "bike"), Query.parse("reading a book"))


def test_a_bad_line_is_named(tmp_path):
    (file := tmp_path / "queries.txt").write_text("ride:bike\nwhite van\n")
    with pytest.raises(InputError, match="line 2"):
        read_queries(file)
