"""Protobuf descriptor sets, checked for all that would make Envoy refuse to transcode with them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from google.api import annotations_pb2
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError
from google.rpc import status_pb2

from isoline.compile.regexes import regex_error
from isoline.model.policies.transcoding import RestMethod

_HTTP_BODY = "google.api.HttpBody"
_LITERAL = r"(?:[-\w.~!$&'()+,;@]|%[0-9A-Fa-f]{2})+"
_PLAIN = rf"(?:\*\*|\*|{_LITERAL})"
_SEGMENT = rf"(?:{_PLAIN}|\{{\w+(?:\.\w+)*(?:={_PLAIN}(?:/{_PLAIN})*)?\}})"
_TEMPLATE = re.compile(rf"(?:/{_SEGMENT})+(?::{_LITERAL})?", re.ASCII)
_VARIABLE = re.compile(r"\{([\w.]+)(?:=([^}]*))?\}")
_LONGEST_TEMPLATE = 1024


class DescriptorError(Exception):
    pass


def rest_methods(data: bytes, wanted: Sequence[str]) -> tuple[RestMethod, ...]:
    """The methods of the wanted services, or of all services if none is named."""
    pool, names = _pool(data)
    if absent := [name for name in wanted if name not in names]:
        raise DescriptorError(f"has no service {absent[0]}; it has {', '.join(names) or 'none'}")
    bound = {
        f"/{name}/{method.name}": list(_bindings(method))
        for name in wanted or names
        for method in pool.FindServiceByName(name).methods
    }
    if not bound:
        raise DescriptorError("has no service with a method")
    owners: dict[tuple[str, str], str] = {}
    for path, bindings in bound.items():
        for binding in bindings:
            if owners.setdefault(binding, path) != path:
                raise DescriptorError(f"gives {' '.join(binding)} to both {owners[binding]} and {path}")
    has_verbs = any(":" in template for _, template in owners)
    return tuple(
        RestMethod(path, tuple((verb, _pattern(template, has_verbs)) for verb, template in bindings))
        for path, bindings in bound.items()
    )


def _pool(data: bytes) -> tuple[Any, list[str]]:
    try:
        files = descriptor_pb2.FileDescriptorSet.FromString(data).file
    except DecodeError:
        files = descriptor_pb2.FileDescriptorSet().file
    if not files:
        raise DescriptorError("is not a FileDescriptorSet, as protoc --descriptor_set_out writes it")
    pool, added = descriptor_pool.DescriptorPool(), set()
    # Envoy adds these two files for its error replies, so the set must not clash with them.
    for_errors = [
        descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for module in (any_pb2, status_pb2)
    ]
    for file in files:
        if absent := [name for name in file.dependency if name not in added]:
            raise DescriptorError(f"lacks {absent[0]} before {file.name}: run protoc with --include_imports")
        _add(pool, file)
        added.add(file.name)
    for file in for_errors:
        try:
            pool.FindMessageTypeByName(f"{file.package}.{file.message_type[0].name}")
        except KeyError:
            _add(pool, file)
    return pool, [f"{file.package}.{each.name}".removeprefix(".") for file in files for each in file.service]


def _add(pool: Any, file: descriptor_pb2.FileDescriptorProto) -> None:
    try:
        pool.AddSerializedFile(file.SerializeToString())
    except (TypeError, ValueError) as error:
        raise DescriptorError(f"has a fault in {file.name!r:.200}: {error}") from None


def _bindings(method: Any) -> Iterator[tuple[str, str]]:
    """Each HTTP method and template, with variables reduced to what they match."""
    options = descriptor_pb2.MethodOptions.FromString(method.GetOptions().SerializeToString())
    if not options.HasExtension(annotations_pb2.http):
        yield "POST", f"/{method.containing_service.full_name}/{method.name}"
        return
    rules = [options.Extensions[annotations_pb2.http]]
    for rule in rules:
        rules += rule.additional_bindings
        if rule.body not in ("", "*"):
            _field(method, method.input_type, rule.body)
        if rule.response_body:
            answer = _field(method, method.output_type, rule.response_body).message_type
            if not answer or answer.full_name != _HTTP_BODY:
                raise DescriptorError(f"gives {method.full_name} a response_body that is no {_HTTP_BODY}")
        if (kind := rule.WhichOneof("pattern")) == "custom":
            yield _checked(method, rule.custom.kind, rule.custom.path)
        elif kind:
            yield _checked(method, kind.upper(), getattr(rule, kind))


def _checked(method: Any, verb: str, template: str) -> tuple[str, str]:
    invalid = DescriptorError(f"gives {method.full_name} the bad HTTP rule {verb:.20} {template!r:.200}")
    if len(template) > _LONGEST_TEMPLATE or not _TEMPLATE.fullmatch(template):
        raise invalid
    plain = _VARIABLE.sub(lambda variable: variable[2] or "*", template)
    if "*" in plain.partition("**")[2] or not re.fullmatch(r"[A-Z]{1,20}|\*", verb):
        raise invalid
    if regex_error(_pattern(plain, has_verbs=True)):
        raise invalid
    for variable in _VARIABLE.finditer(template):
        _field(method, method.input_type, variable[1])
    return verb, plain


def _field(method: Any, message: Any, path: str) -> Any:
    field = None
    for name in path.split("."):
        field = message and (message.fields_by_name.get(name) or message.fields_by_camelcase_name.get(name))
        if not field:
            raise DescriptorError(f"gives {method.full_name} an HTTP rule with no such field: {path!r:.200}")
        message = field.message_type
    return field


def _pattern(template: str, has_verbs: bool) -> str:
    """A regex for the template. If any template ends in `:verb`, wildcards do not match a colon."""
    rest = ":" if has_verbs else ""
    pattern = re.escape(template).replace(r"/\*\*", f"(?:/[^?{rest}]*)?")
    return pattern.replace(r"\*", f"[^/{rest}]+")
