import json
import logging

from isoline.controller.observe.logs import JsonFormatter, TextFormatter

RECORD = logging.makeLogRecord(
    {"name": "isoline.kube", "levelname": "ERROR", "msg": "bad %s", "args": ('a\n"b"',), "created": 0}
)


def test_an_objects_text_cannot_forge_a_line():
    assert TextFormatter().format(RECORD) == '1970-01-01T00:00:00.000Z ERROR   bad a\\n"b"'


def test_json_has_the_documented_fields():
    assert json.loads(JsonFormatter().format(RECORD)) == {
        "time": "1970-01-01T00:00:00.000Z",
        "level": "error",
        "logger": "isoline.kube",
        "message": 'bad a\n"b"',
    }
