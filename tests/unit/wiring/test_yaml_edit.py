"""`rewrite` gives any data in any layout, and leaves the rest of the text alone."""

import copy
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from schedpatch.model import Refused
from schedpatch.wiring.yaml_edit import read, rewrite

KEYS = st.sampled_from(["a", "b", "c-d", "e.io/f"])
SCALARS = st.sampled_from(["x", "--a=b,c", "two words", "it's", "a: b", "# no", "", "é", "1", "-", 7, None])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
DOCUMENTS = st.dictionaries(KEYS, VALUES, min_size=1)


def as_yaml(data, mapping, offset, flow):
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = flow
    yaml.indent(mapping=mapping, sequence=offset + 2, offset=offset)
    yaml.dump(data, text)
    return text.getvalue()


@st.composite
def layouts(draw, data):
    if draw(st.integers(0, 3)) == 0:
        text = json.dumps(data, indent=draw(st.sampled_from([None, 2, "\t"]))) + "\n"
    else:
        shape = (st.sampled_from(choices) for choices in ([2, 4], [0, 2], [False, None]))
        text = as_yaml(data, *map(draw, shape))
        text = text.replace("\n", draw(st.sampled_from(["\n", " # a: - note\n", "\n\n# - note:\n"])))
    text = text.removesuffix(draw(st.sampled_from(["", "\n"])))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))).encode()


def collections_in(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from collections_in(item)


@st.composite
def edits(draw):
    old = draw(DOCUMENTS)
    new = copy.deepcopy(old)
    for _ in range(draw(st.integers(1, 3))):
        holder = draw(st.sampled_from(list(collections_in(new))))
        if isinstance(holder, list):
            start = draw(st.integers(0, len(holder)))
            holder[start : start + draw(st.integers(0, 2))] = draw(st.lists(VALUES, max_size=2))
        elif draw(st.booleans()) and len(holder) > (holder is new):
            del holder[draw(st.sampled_from(list(holder)))]
        else:
            holder[draw(KEYS)] = draw(VALUES)
    return draw(layouts(old)), new


def is_json(content):
    try:
        json.loads(content)
    except ValueError:
        return False
    return True


@settings(max_examples=120, derandomize=True, database=None, deadline=None)
@given(edits())
def test_any_change_to_any_layout_reads_back(edit):
    content, data = edit
    edited = rewrite(content, "file", data)
    assert read(edited, "file") == data
    assert is_json(edited) or not is_json(content)
    assert b"\r\n" not in content or b"\n" not in edited.replace(b"\r\n", b"")


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(st.data())
def test_taking_an_addition_out_again_gives_the_same_bytes(data):
    old = data.draw(DOCUMENTS)
    content, new = data.draw(layouts(old)), copy.deepcopy(old)
    holder = data.draw(st.sampled_from([each for each in collections_in(new) if each]))
    if isinstance(holder, list):
        holder.append({"ours": data.draw(VALUES)})
    else:
        holder["ours"] = data.draw(VALUES)
    assert rewrite(rewrite(content, "file", new), "file", old) == content


@pytest.mark.parametrize(
    ("before", "data", "after"),
    [
        ("a: 'x' # why\n", {"a": "it's"}, "a: 'it''s' # why\n"),
        ("a:\n- b: 1\n- - x\n", {"a": [{}, "y"]}, 'a:\n- {}\n- "y"\n'),
        ("a:\n- b: 1\n", {"a": [{"c": 2}]}, "a:\n- c: 2\n"),
        ("a:\n- b: 1\n  c: 2\n  d: 3 # why\n", {"a": [{"d": 3}]}, "a:\n- d: 3 # why\n"),
        ("a:\n- - 2\n", {"a": [[1, 2]]}, "a:\n- - 1\n  - 2\n"),
        ('{"a": null}', {"a": "x"}, '{"a": "x"}'),
        ("a:\nb: 1\n", {"a": "x", "b": 1}, "a: x\nb: 1\n"),
        ("a: |\n  x\n\n# why\nb: 1\n", {"a": "x\n", "b": 2}, "a: |\n  x\n\n# why\nb: 2\n"),
        ("a: &n [1]\nb: *n\n", {"a": [1], "b": [1, 2]}, "a: &n [1]\nb: [1, 2]\n"),
        ("---\na: 1\n---\nb: 2\n", {"a": 1, "c": 3}, "---\na: 1\nc: 3\n---\nb: 2\n"),
    ],
)
def test_only_the_value_changes(before, data, after):
    assert rewrite(before.encode(), "file", data).decode() == after


def test_an_edit_that_an_alias_would_spread_is_refused():
    with pytest.raises(Refused, match="without changing something else"):
        rewrite(b"a: &n [1]\nb: *n\n", "file", {"a": [1, 2], "b": [1]})


def test_what_is_read_can_be_changed_without_affecting_the_next_reader():
    read(b"a: [1]", "file")["a"].append(2)
    assert read(b"a: [1]", "file") == {"a": [1]}
