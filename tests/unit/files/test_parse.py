import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from isoline.files.errors import ParseError
from isoline.files.objects import read_objects
from isoline.files.parse import MAX_BYTES, parse

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def values(text):
    return [document.value for document in parse(text if isinstance(text, bytes) else text.encode())]


AS_KUBECTL_READS = {
    "[y, N, yes, Off, oN, ~, NULL, nULL]": [True, False, True, False, "oN", None, None, "nULL"],
    "[0755, 0o17, 089, 0x1F, -0b11, 1_000, +1, 00]": [493, 15, 89, 31, -3, 1000, 1, 0],
    "[1e3, 1.0, 1.5, .5, 5.]": [1000, 1, 1.5, 0.5, 5],
    "[12:30, 2024-01-01, =, 1.2.3, 0x, _1, 1e999]": [
        "12:30",
        "2024-01-01",
        "=",
        "1.2.3",
        "0x",
        "_1",
        "1e999",
    ],
    "[!!str 1, !!int '1', !!binary aGk=, !Other 1, '1', <<]": ["1", 1, "hi", "1", "1", "<<"],
    "{on: 1, 80: 2, 0x10: 3, '': 4}": {"true": 1, "80": 2, "16": 3, "": 4},
    "{a: 1, <<: {a: 2, b: 2}, b: 3}": {"a": 2, "b": 3},
    "{<<: [{a: 1}, {a: 2}]}": {"a": 1},
    "{'<<': {a: 1}}": {"<<": {"a": 1}},
    "{a: &x [1], b: *x}": {"a": [1], "b": [1]},
}


@pytest.mark.parametrize(("text", "value"), AS_KUBECTL_READS.items())
def test_yaml_means_what_it_does_to_kubectl(text, value):
    assert json.dumps(values(text)) == json.dumps([value])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings(encoding, newline):
    assert values("a: |\n  é\n  b\n".replace("\n", newline).encode(encoding)) == [{"a": "é\nb\n"}]


def test_empty_documents_and_joined_files():
    assert values("\ufeff---\n# nothing\n---\n\ufeffa: 1\n...\n---\n") == [None, {"a": 1}, None]


def test_json_streams():
    assert values('{"a":\t"\\ud83d\\ude00\\/\\ud800"}{"b": 1.0}\n[]') == [{"a": "😀/\ufffd"}, {"b": 1}, []]
    assert values('{"a": 1}\n---\n{"a": 2}') == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("a: [{}, {b: 1, b: 2}]", [("a", 1, "b")]),
        ('{"a": [{}, {"b": 1, "b": 2}]}', [("a", 1, "b")]),
        ("{<<: {a: 1}, a: 2}", []),
        ("{<<: {a: 1}, a: 2, a: 3}", [("a",)]),
    ],
)
def test_duplicate_keys(text, paths):
    assert next(parse(text.encode())).duplicates == paths


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
TOWER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))
REFUSED = [
    ("a: 1\nb: [\n", 2, "not YAML"),
    ("a:\n\tb: 1\n", 2, "not tabs"),
    ("a: 1\nb:\xa01\nc: 1\n", 3, "no-break"),
    ("```yaml\na: 1\n```", 1, "Markdown"),
    ("a: 1\n<<<<<<< HEAD\nb: 1\n", 3, "conflict markers"),
    ("a: {{ .Values.a }}", 1, "template"),
    ("hostnames:\n- *.example.com", 2, "quote"),
    ("a: &a [*a]", 1, "no finished anchor"),
    ("a: &a 1\n---\nb: *a", 3, "no finished anchor"),
    ("<<: 1", 1, "needs a mapping"),
    ("a: 1\nb: \x00", 2, "control characters"),
    (b"a: 1\nb: caf\xe9\n", 2, "UTF-8"),
    ('{\n"a": [1,\n', 2, "not JSON"),
    ("[" * 10**6, 1, "levels deep"),
    ("- " * 10**5, 1, "levels deep"),
    (TOWER, 200, "levels deep"),
    (LAUGHS, 7, "aliases expand"),
]


@pytest.mark.parametrize(("text", "line", "words"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals_name_the_line_and_the_cause(text, line, words):
    with pytest.raises(ParseError, match=words) as caught:
        values(text)
    assert caught.value.line == line


def test_size_limit():
    with pytest.raises(ParseError, match="larger than 64 MiB"):
        values(bytes(MAX_BYTES + 1))


@pytest.mark.parametrize(
    "value", ["*hunter2", '"hunter2', "hunter2: a: b", '"\\hunter2"', "!!binary hunter2!"]
)
def test_errors_never_quote_the_text(value):
    with pytest.raises(ParseError) as caught:
        values(f"password: {value}")
    assert "unter2" not in str(caught.value)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=6)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@SEEDED
@given(st.dictionaries(TEXT, DATA, max_size=3), st.booleans())
def test_json_round_trips(data, ascii_only):
    assert values(json.dumps(data, ensure_ascii=ascii_only, indent="\t")) == [data]


@SEEDED
@given(st.dictionaries(TEXT, DATA, max_size=3))
def test_quoted_yaml_round_trips(data):
    assert values(yaml.safe_dump(data, default_style='"')) == [data]


PIECES = ["apiVersion: v1\n", "kind: Service\n", "kind: List\n", "items:", "metadata:", " name: a\n", "---\n"]
PIECES += ["<<: ", "&a ", "*a ", "- ", "? ", ": ", "!!int ", "!%ff ", "\n", " ", "1", *'{}[],"\\']


@SEEDED
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join).map(str.encode) | st.binary(max_size=12))
def test_any_bytes_give_objects_or_a_parse_error(content):
    with contextlib.suppress(ParseError):
        definitions, _ = read_objects("a.yaml", content)
        assert all(each.line_of(("metadata", "name")) >= 1 for each in definitions)
