"""The manual's page for one of our CRDs: a section for each field of its spec, with the fields inside."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_NOTE = "<!-- Generated from the records in isoline.api by `make manifests`. -->"


def page(definition: Json) -> str:
    (version,) = definition["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    lines = [_NOTE, "", f"# {definition['spec']['names']['kind']} fields", ""]
    lines += [f"`{definition['spec']['group']}/{version['name']}`. {schema['description']}"]
    spec = schema["properties"]["spec"]
    for name, field in spec["properties"].items():
        facts = _facts(field, name in spec.get("required", ()))
        lines += ["", f"## {name}", "", f"{_meaning(field)} ({facts})" if facts else _meaning(field)]
        if inside := list(_items(field, "")):
            lines += ["", *inside]
    return "\n".join(lines) + "\n"


def _items(schema: Json, indent: str) -> Iterator[str]:
    record = schema.get("items", schema)
    for name, field in record.get("properties", {}).items():
        facts = _facts(field, name in record.get("required", ()))
        yield f"{indent}- `{name}`{f' ({facts})' if facts else ''}: {_meaning(field)}"
        yield from _items(field, f"{indent}  ")


def _meaning(field: Json) -> str:
    return field["description"].replace("*", r"\*").replace("<", r"\<")


def _facts(field: Json, is_required: bool) -> str:
    """Text needs no label, and a record shows its fields."""
    member = field.get("items", field)
    facts = ["required"] * is_required + ["list"] * (field["type"] == "array")
    if "enum" in member:
        facts.append("/".join(f"`{value}`" for value in member["enum"] if value != ""))
    elif member["type"] not in ("string", "object"):
        facts.append(member["type"])
    elif "additionalProperties" in member:
        facts.append("map")
    if "default" in field:
        facts.append(f"default `{str(field['default']).replace('True', 'true')}`")
    return ", ".join(facts)
