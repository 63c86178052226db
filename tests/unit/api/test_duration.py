import pytest

from isoline.api.schema.duration import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), ("1m5ms", 60.005), ("1.5s", 1.5), (".5m", 30), ("-2us", -2e-6), ("1s1s", 2)],
)
def test_go_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "1", "s", "1d", "1 s", "1s\n", "1S", "1s-1s", "\u0661s", "9999999h"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="must be a duration"):
        parse_duration(text)
