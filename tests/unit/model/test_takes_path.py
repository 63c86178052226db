import pytest

from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import takes_path


@pytest.mark.parametrize(
    ("kind", "taken"),
    [
        (PathKind.EXACT, ["/a"]),
        (PathKind.REGEX, ["/a"]),
        (PathKind.SEGMENTS, ["/a", "/a/b"]),
        (PathKind.PREFIX, ["/a", "/a/b", "/ab"]),
    ],
)
def test_each_kind_takes_its_paths(kind, taken):
    assert [path for path in ("/a", "/a/b", "/ab", "/b") if takes_path(Match(kind, "/a"), path)] == taken
