"""Whatever is in a file, the reader gives objects or an error with a line, and the compiler takes them."""

import json
import random

import pytest
import yaml

from isoline.api.kinds import KINDS
from isoline.files.errors import ParseError
from isoline.files.objects import read_objects
from tests.support.fuzz.scene import EFFORT, SEED, Scene
from tests.support.fuzz.shapes import Shapes, leaves

TOKENS = [
    *(b"---\n", b"...\n", b"- ", b": ", b"? ", b"\n", b"\t", b"  ", b"#", b"|", b">-", b"'", b'"', b"\\"),
    *(
        b"{",
        b"}",
        b"[",
        b"]",
        b",",
        b"[" * 3000,
        b"{a: " * 3000,
        b"- " * 3000,
        b"~",
        b"null",
        b"{{ .Values }}",
    ),
    *(b"&a ", b"*a ", b"&a [*a] ", b"<<: ", b"<<: *a\n", b"<<: [1]\n", b"%YAML 2.0\n", b"%TAG ! x\n", b"= "),
    *(b"!!binary ", b"!!set ", b"!!omap ", b"!!int ", b"!!float ", b"!!bool ", b"!!timestamp ", b"!x "),
    *(
        b"!!map ",
        b"!!seq ",
        b"!!str ",
        b"!!null ",
        b"!!python/name:os.getpid ",
        b"0x",
        b"0o9",
        b"1_",
        b"1:2:3",
    ),
    *(b".nan", b"-.inf", b"1e999", b"9" * 5000, b"0x" + b"f" * 5000, b"2025-13-45", b'"\\ud800"', b"\\u0000"),
    *(b"\0", b"\xff", b"\xff\xfe", b"\xef\xbb\xbf", b"\xc2\x85", b"\xe2\x80\xa8", b"\xed\xa0\x80", b"\r"),
    *(b"kind: List\nitems: ", b"items: [1]\n", b"metadata: ", b"status: ", b"[1]: ", b"1: ", b"true: "),
]
FORMATS = {
    "yaml": yaml.safe_dump_all,
    "flow": lambda documents: yaml.safe_dump_all(documents, default_flow_style=True),
    "json": lambda documents: json.dumps({"kind": "List", "items": documents}, indent=1),
}


def damaged(content, chance):
    for _ in range(chance.choice([1, 1, 2, 5])):
        values = [at + 2 for at in range(len(content)) if content.startswith(b": ", at)]
        start = chance.choice(values) if values and chance.random() < 0.5 else chance.randint(0, len(content))
        line_end = max(content.find(b"\n", start), start)
        end = chance.choice(
            [start, start, start + 1, line_end, line_end, chance.randint(start, len(content))]
        )
        pieces = [chance.choice(TOKENS)] * 3 + [b"", chance.randbytes(1), content[start:end] * 2]
        content = content[:start] + chance.choice(pieces) + content[end:]
    return content


def manifest(scene, kind, chance):
    trail = chance.choice(list(leaves(kind))).trail
    return Shapes(chance, kind, richness=0.2).grafted(scene.seed(kind, chance), trail)


@pytest.mark.timeout(300 * EFFORT)
@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_damaged_files(write):
    chance, scene, outcomes = random.Random(SEED), Scene(), set()
    for kind in KINDS * EFFORT:
        whole = write([manifest(scene, each, chance) for each in (kind, chance.choice(KINDS))]).encode()
        for _ in range(40):
            content = damaged(whole, chance)
            try:
                outcomes.add(read_and_compile(scene, content))
            except BaseException as error:
                error.add_note(f"The file: {content!r}")
                raise
    assert outcomes == {"unparsable", "faulty", "fine"}


def read_and_compile(scene, content):
    try:
        definitions, errors = read_objects("file.yaml", content)
    except ParseError as error:
        assert error.line >= 1
        return "unparsable"
    resources = {each.resource.ref: each.resource for each in definitions}
    reports = scene.pipeline.apply(resources).reports
    for definition in definitions:
        report = reports.get(definition.resource.ref)
        for finding in report.findings if report else ():
            assert definition.line_of(finding.origin.field) >= 1
            finding.message.encode()
    scene.pipeline.apply(dict.fromkeys(resources))
    scene.become(scene.documents)
    return "faulty" if errors or any(each.problems for each in resources.values()) else "fine"
