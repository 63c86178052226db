"""Bytes to documents: text encodings, YAML as kubectl reads it, and streams of JSON."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from isoline.files.document import MAX_DEPTH, MERGE, Document, DocumentBuilder
from isoline.files.errors import ParseError
from isoline.files.scalars import resolve

MAX_BYTES = 64 * 2**20

_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_JSON_START = re.compile(r"\s*[{\[]")
_JSON_SPACE = re.compile(r"[ \t\n]*")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_HINTS = [
    (re.compile(slip, re.MULTILINE), hint)
    for slip, hint in (
        (r"^(?:<{7}|={7}|>{7})", "the file has merge conflict markers"),
        (r"^```", "remove the Markdown fence"),
        (r"^ *\t", "indent with spaces, not tabs"),
        (r"\xa0", "replace the no-break spaces with plain ones"),
        (r"\{\{", "if this is a {{ template }}, render it first"),
        (r"^ *//", "'//' does not start a comment"),
        (r"[:-] \*[.\s]", "quote text that starts with '*'"),
    )
]
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(content: bytes) -> Iterator[Document]:
    """Yield a file's documents one by one. Raises `ParseError`, perhaps after yielding some."""
    if len(content) > MAX_BYTES:
        raise ParseError(1, f"larger than {MAX_BYTES // 2**20} MiB")
    text = _decode(content)
    if not _JSON_START.match(text):
        yield from _parse_yaml(text)
    elif (as_json := _json_error(text)) is None:
        yield from _parse_json(text)
    else:
        # YAML in flow style starts like JSON. If it is neither, trust the parser that got further.
        try:
            yield from _parse_yaml(text)
        except ParseError as as_yaml:
            raise max(as_json, as_yaml, key=lambda error: error.line) from None


def _decode(content: bytes) -> str:
    # PyYAML would detect neither UTF-32 nor UTF-16 without a byte order mark.
    encoding = json.detect_encoding(content).upper().removesuffix("-SIG")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ParseError(line, f"not valid {encoding}; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` keep their byte order marks.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _parse_yaml(text: str) -> Iterator[Document]:
    builder = DocumentBuilder()
    encoded = text.encode()
    parser: Any = yaml.CBaseLoader(encoded)
    try:
        for event in iter(parser.get_event, None):
            kind = type(event)
            if kind is ScalarEvent:
                if event.tag is not None:
                    value = _tagged(event)
                elif event.style:
                    value = event.value
                else:
                    value = MERGE if event.value == "<<" else resolve(event.value)
                builder.add(value, event.start_mark.line + 1, event.anchor)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                builder.open(kind is MappingStartEvent, event.start_mark.line + 1, event.anchor)
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                builder.close()
            elif kind is AliasEvent:
                builder.alias(event.anchor, event.start_mark.line + 1)
            elif builder.finished:
                yield builder.finished.pop()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        raise ParseError(encoded.count(b"\n", 0, error.position) + 1, f"not YAML: {error.reason}") from None
    except UnicodeDecodeError:
        raise ParseError(1, "not YAML: a tag has an escape that is not UTF-8") from None


def _tagged(event: Any) -> Any:
    text: str = event.value
    if event.tag == "tag:yaml.org,2002:binary":
        try:
            return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
        except ValueError:
            raise ParseError(event.start_mark.line + 1, "a !!binary value must be base64") from None
    return resolve(text) if event.tag in _TYPED_TAGS else text


def _explain(error: yaml.MarkedYAMLError, text: str) -> ParseError:
    lines = text.removesuffix("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    message = f"not YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 < line:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    # A parser often fails a line or two after the mistake.
    nearby = "\n".join(lines[max(line - 3, 0) : line])
    return ParseError(
        line, next((f"{message}; {hint}" for slip, hint in _HINTS if slip.search(nearby)), message)
    )


def _parse_json(text: str) -> Iterator[Document]:
    """Parse JSON that is known to be valid. The standard library's parser gives no line numbers."""
    builder = DocumentBuilder()
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open(token == "{", line)
        elif token in ("}", "]"):
            builder.close()
        elif token[0] != '"':
            builder.add(resolve(token), line)
        elif "\\" in token:
            builder.add(_LONE_SURROGATE.sub("\ufffd", json.loads(token)), line)
        else:
            builder.add(token[1:-1], line)
        if builder.finished:
            yield builder.finished.pop()


def _json_error(text: str) -> ParseError | None:
    # The hooks keep it from building values.
    decoder = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)
    position = 0
    while (space := _JSON_SPACE.match(text, position)) and (position := space.end()) < len(text):
        try:
            position = decoder.raw_decode(text, position)[1]
        except json.JSONDecodeError as error:
            line = min(error.lineno, text.rstrip("\n").count("\n") + 1)
            return ParseError(line, f"not JSON: {error.msg.removesuffix(' at')}")
        except RecursionError:
            line = text.count("\n", 0, position) + 1
            return ParseError(line, f"nested more than {MAX_DEPTH} levels deep")
    return None
