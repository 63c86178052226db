"""The manual's page for one of our CRDs: a section for each field of its spec, with the fields inside."""

import json
from typing import Any

Json = dict[str, Any]

_NOTE = "<!-- Generated from the records in isoline.api by `make manifests`. -->"
_NO_LIMIT = 2**31 - 1


def page(definition: Json) -> str:
    (version,) = definition["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    lines = [_NOTE, "", f"# {definition['spec']['names']['kind']} fields", ""]
    lines += [f"`{definition['spec']['group']}/{version['name']}`. {schema['description']}"]
    lines += ["", "A boolean is `false` unless a default is given."]
    spec = schema["properties"]["spec"]
    described: dict[str, str] = {}
    for name, field in spec["properties"].items():
        facts = _facts(field, name in spec.get("required", ()))
        meaning, inside = _describe(field, (name,), described)
        lines += ["", f"## {name}", "", f"{meaning} ({facts})" if facts else meaning]
        if inside:
            lines += ["", *inside]
    return "\n".join(lines) + "\n"


def _describe(field: Json, path: tuple[str, ...], described: dict[str, str]) -> tuple[str, list[str]]:
    """The field's meaning, and a list of the fields inside. A record that came before gets a link."""
    meaning = field["description"].replace("*", r"\*").replace("<", r"\<")
    record = field.get("items", field)
    fields, required = record.get("properties", {}), record.get("required", ())
    link = f"[`{'.'.join(path)}`](#{path[0].lower()})"
    if len(fields) > 1 and (first := described.setdefault(json.dumps([fields, required]), link)) != link:
        return f"{meaning} See {first} for {', '.join(f'`{name}`' for name in fields)}.", []
    lines = []
    for name, inner in fields.items():
        facts = _facts(inner, name in required)
        text, inside = _describe(inner, (*path, name), described)
        lines += [f"- `{name}`{f' ({facts})' if facts else ''}: {text}", *(f"  {each}" for each in inside)]
    return meaning, lines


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
    if "maxItems" in field:
        facts.append(f"at most {field['maxItems']}")
    if member.get("maximum", _NO_LIMIT) < _NO_LIMIT:
        facts[facts.index("integer")] = f"{member['minimum']} to {member['maximum']}"
    if "default" in field:
        facts.append(f"default `{str(field['default']).replace('True', 'true')}`")
    return ", ".join(facts)
