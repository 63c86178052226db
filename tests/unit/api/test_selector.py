import pytest

from isoline.api.kubernetes.core import LabelSelector
from isoline.api.schema.reading import record_reader


def expression(operator, *values, key="team"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("written", "matches", "is_valid"),
    [
        ({}, True, True),
        ({"matchLabels": {"team": "a"}}, True, True),
        ({"matchLabels": {"team": "a", "tier": ""}}, False, True),
        ({"matchLabels": {"team": "a"}} | expression("In", "b"), False, True),
        (expression("In", "a", "b"), True, True),
        (expression("NotIn", "a"), False, True),
        (expression("NotIn", "a", key="tier"), True, True),
        (expression("Exists"), True, True),
        (expression("DoesNotExist"), False, True),
        (expression("NotIn"), False, False),
        (expression("Exists", "a"), False, False),
        (expression("Equals", "a"), False, False),
    ],
)
def test_selecting_team_a(written, matches, is_valid):
    problems = []
    selector = record_reader(LabelSelector, "v1")(written, (), problems)
    assert (selector.matches({"team": "a"}), not problems) == (matches, is_valid)
