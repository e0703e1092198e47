import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_hoi import InputError, Query
from stream_hoi.queries import MAX_QUERIES, parse_queries, read_queries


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
        ("hold " + "very " * 50 + "cup", "over 200 characters"),
    ],
)
def test_names_what_is_wrong(text, complaint):
    with pytest.raises(InputError, match=complaint):
        Query.parse(text)


@given(st.text(max_size=40) | st.text("adeginrs :_-.'", max_size=20))
def test_any_text_is_refused_or_survives_the_trip_to_a_server(text):
    try:
        query = Query.parse(text)
    except InputError:
        return
    assert Query.parse(str(query)) == query
    assert all(query.canonical().prompts())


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
