import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schedpatch.config.documents import MAX_BYTES, decode, dump, load
from schedpatch.config.documents.scalars import format_duration, parse_duration
from schedpatch.model import Source
from tests.unit.config.support import refused

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False)
    | st.text()
    | st.text(" \t\n:#-?*&!|>'\"%@`[]{},ny01.e_"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def read(text):
    return load(Source("f", text))


@pytest.mark.parametrize(
    "data",
    [
        "a: é".encode(),
        "a: é\r\n".encode("utf-8-sig"),
        "a: é".encode("utf-16"),
        codecs.BOM_UTF16_BE + "a: é".encode("utf-16-be"),
        '{\n\t"a": "\\u00e9"\n}'.encode("utf-32"),
    ],
)
def test_encodings(data):
    assert load(decode(data, "f")) == {"a": "é"}


@pytest.mark.parametrize("data", [b"a: \xff", "a: 1".encode("utf-16-le")])
def test_other_bytes_are_refused(data):
    assert refused(decode, data, "f")[0].code == "encoding"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("yes", True),
        ("n", False),
        ("oN", "oN"),
        ("~", None),
        ("0777", 511),
        ("0x1F", 31),
        ("1_000", 1000),
        ("1e3", 1000.0),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("\t1\t# tabs", 1),
        ('"\\ud83d\\ude00"', "\N{GRINNING FACE}"),
    ],
)
def test_scalars_resolve_as_in_go(text, value):
    assert repr(read(f"a: {text}")["a"]) == repr(value)


def test_first_document_last_key_and_merges():
    assert read("a: 1\na: 2\n---\n{{{") == {"a": 2}
    assert read("a: &a {p: 1, q: 1}\nb: {<<: *a, q: 2}")["b"] == {"p": 1, "q": 2}
    assert read("# nothing\n") is None


@pytest.mark.parametrize(
    "text",
    [
        "a: 1\ntoken: s3cret: x\n",
        'a: 1\ntoken: "s3cret\nb: 2\n',
        "a: 1\ntoken: *s3cret\n",
        "a:\n\ttoken: s3cret\n",
        "a: 1\ntoken: s3cret\x01\n",
        "a: 1\n{{ s3cret }}: 1\n",
    ],
)
def test_syntax_errors_give_the_line_and_none_of_it(text):
    (finding,) = refused(read, text)
    assert finding.where == "f:2"
    assert "s3cret" not in repr(finding)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("too-large", "#" * (MAX_BYTES + 1)),
        ("too-deep", "[" * 100_000),
        ("too-deep", "- " * 100_000),
        ("too-deep", "k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(99))),
        (
            "too-many-aliases",
            "k0: &k0 x\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(50)),
        ),
        ("syntax", "a: &a [*a]"),
    ],
    ids=lambda value: value[:16],
)
def test_limits(code, text):
    assert refused(read, text)[0].code == code


@given(st.dictionaries(st.text(), VALUES, max_size=3))
def test_what_is_dumped_loads_back(data):
    assert read(dump(data)) == data


def test_changing_what_was_loaded_does_not_change_the_next_load():
    source = Source("file", "a: [{b: 1}]")
    load(source)["a"][0].clear()
    assert load(source) == {"a": [{"b": 1}]}


def test_dump_is_plain_block_yaml():
    shared, words = ["on"], " ".join(["word"] * 50)
    assert dump({"a": shared, "b": shared, "c": "x\ny\n", "d": words}) == (
        f'a:\n- "on"\nb:\n- "on"\nc: |\n  x\n  y\nd: {words}\n'
    )


def test_durations():
    assert [parse_duration(text) for text in ("1m30s", "1.5ms", "0", "15", "1d")] == [
        9e10,
        15e5,
        0,
        None,
        None,
    ]
    assert [format_duration(count) for count in (15 * 10**9, 15 * 10**8, 15)] == ["15s", "1500ms", "15ns"]
