import errno
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from isoline.api.schema.declarations import ProblemKind
from isoline.files import manifests as module
from isoline.files.errors import FileErrorKind, ManifestError
from isoline.files.manifests import Manifests
from tests.unit.files.services import ports, ref, service, write


def loaded(*paths):
    manifests = Manifests(paths)
    return manifests, manifests.load()


def kinds(manifests):
    return [error.kind for error in manifests.errors]


def test_a_missing_path_is_refused(tmp_path):
    with pytest.raises(ManifestError, match="nowhere: no such file or directory"):
        Manifests([tmp_path, tmp_path / "nowhere"])


def test_folders_are_searched_and_clutter_is_skipped(tmp_path):
    for name in ("a.yaml", "deep/er/b.YML", "named.txt"):
        write(tmp_path / name, service(Path(name).stem))
    write(tmp_path / "c.json", json.dumps(yaml.safe_load(service("c"))))
    for name in (".git/x.yaml", ".x.yaml", "x.yaml~", "#x.yaml", "x.yaml.swp", "README.md"):
        write(tmp_path / name, service("x"))
    write(tmp_path / "Chart.yaml", "apiVersion: v2\nname: shop\n")
    write(tmp_path / "patch.yaml", "- {op: remove, path: /spec}\n")
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "deep/loop").symlink_to("..")
    (tmp_path / "same.yaml").symlink_to("a.yaml")
    manifests, objects = loaded(tmp_path, tmp_path / "named.txt", tmp_path / "deep/../a.yaml")
    assert (set(ports(objects)), manifests.errors) == ({"a", "b", "c", "named"}, [])
    assert manifests.reload([tmp_path, tmp_path / ".x.yaml", tmp_path / ".git/x.yaml", tmp_path.parent]) == {}


def test_standard_input_and_pipes(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(service("a").encode())))
    reading, writing = os.pipe()
    os.write(writing, service("b").encode())
    os.close(writing)
    manifests, objects = loaded("-", f"/dev/fd/{reading}")
    os.close(reading)
    assert ports(objects) == {"a": 80, "b": 80}
    assert manifests.locate(ref("a"), ("spec",)) == ("<stdin>", 5)


def test_lists_and_dumps(tmp_path):
    dump = yaml.safe_load(service("a")) | {"status": {"loadBalancer": {}}}
    dump["metadata"] |= {"managedFields": [{"fieldsV1": {"f:spec": {}}}], "resourceVersion": "1"}
    typed = {"apiVersion": "v1", "kind": "ServiceList", "items": [{"metadata": {"name": "b"}}]}
    items = [dump, typed, {"kind": "List", "items": None}, {"apiVersion": "apps/v1", "kind": "Deployment"}]
    manifests, objects = loaded(
        write(tmp_path / "all.yaml", yaml.safe_dump({"kind": "List", "items": items}))
    )
    assert {key.name: each.problems for key, each in objects.items()} == {"a": (), "b": ()}
    assert manifests.errors == []


def test_a_list_is_read_whatever_its_kind(tmp_path):
    text = yaml.safe_dump({"apiVersion": "v1", "kind": "list", "items": [yaml.safe_load(service("a"))]})
    _, objects = loaded(write(tmp_path / "all.yaml", text))
    assert list(objects) == [ref("a")]


def test_a_duplicate_key_belongs_to_its_own_object(tmp_path):
    text = """kind: ServiceList
apiVersion: v1
items:
- metadata: {name: a}
- metadata:
    name: x
    name: b
"""
    manifests, objects = loaded(write(tmp_path / "a.yaml", text))
    (problem,) = objects[ref("b")].problems
    assert (problem.field, problem.kind) == (("metadata", "name"), ProblemKind.DUPLICATE_KEY)
    assert manifests.locate(ref("b"), problem.field)[1] == 7
    assert objects[ref("a")].problems == ()


def test_a_forgotten_separator_is_named(tmp_path):
    _, objects = loaded(write(tmp_path / "a.yaml", service("a") + service("b")))
    assert "'---'" in objects[ref("b")].problems[0].message


def test_locations_are_spelt_as_given_and_follow_moved_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = write(tmp_path / "conf/a.yaml", service("a"))
    manifests, _ = loaded("conf")
    assert manifests.locate(ref("a"), ("spec", "ports", 0, "port")) == ("conf/a.yaml", 7)
    write(file, "# moved\n---\n" + service("a"))
    assert manifests.reload([file]) == {}
    lines = [((), 3), (("spec", "ports", 5, "name"), 8), (("spec", "ports", "x"), 8), (("kind", 0), 4)]
    assert [(field, manifests.locate(ref("a"), field)[1]) for field, _ in lines] == lines


def test_progress_moves_within_one_file(tmp_path):
    file = write(tmp_path / "a.yaml", "---\n".join(service(f"s{n}") for n in range(10)))
    calls = []
    Manifests([file]).load(lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls)
    assert len(set(calls)) > 10
    assert calls[-1] == (file.stat().st_size,) * 2


def test_a_reload_reads_only_what_it_is_told_and_returns_only_changes(tmp_path):
    file = write(tmp_path / "a.yaml", f"{service('a')}---\n{service('b')}---\n{service('c')}")
    other = write(tmp_path / "other.yaml", service("other"))
    manifests, _ = loaded(tmp_path)
    write(file, f"{service('a')}---\n{service('b', 81)}")
    write(other, service("other", 81))
    assert ports(manifests.reload([file])) == {"b": 81, "c": None}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (service("b") + "---\na: [", FileErrorKind.UNPARSABLE),
        ("apiVer", FileErrorKind.UNPARSABLE),
        ("apiVersion: v1\nkind: Service\nmetadata:\n", FileErrorKind.UNIDENTIFIED),
        (service("a").replace("kind", "Kind"), FileErrorKind.UNIDENTIFIED),
        (service("123"), FileErrorKind.UNIDENTIFIED),
    ],
)
def test_a_broken_file_keeps_its_last_good_content(tmp_path, text, kind):
    file = write(tmp_path / "a.yaml", service("a"))
    manifests, _ = loaded(tmp_path)
    assert manifests.reload([write(file, text)]) == {}
    assert kinds(manifests) == [kind]
    assert manifests.locate(ref("a"), ("spec",)) == (str(file), 5)
    assert ports(manifests.reload([write(file, service("a", 81))])) == {"a": 81}
    assert manifests.errors == []


def test_an_unreadable_folder_keeps_its_content(tmp_path, monkeypatch):
    folder = write(tmp_path / "sub/a.yaml", service("a")).parent
    manifests, _ = loaded(folder)
    denied = PermissionError(errno.EACCES, "Permission denied")

    def refuse(_):
        raise denied

    # The tests may run as root, whom permissions do not stop.
    with monkeypatch.context() as patch:
        patch.setattr(Path, "iterdir", refuse)
        patch.setattr(module, "_read", lambda _: denied)
        assert manifests.reload([folder]) == {}
    assert str(manifests.errors[0]) == f"{folder}:1: cannot be read: permission denied"
    assert (manifests.reload([folder]), manifests.errors) == ({}, [])


def test_a_dangling_link_is_an_error(tmp_path):
    (tmp_path / "a.yaml").symlink_to("nowhere")
    assert [error.fatal for error in loaded(tmp_path)[0].errors] == [True]


def test_the_last_definition_wins_and_the_other_takes_over(tmp_path):
    first, last = write(tmp_path / "a.yaml", service("x", 1)), write(tmp_path / "b.yaml", service("x", 2))
    for order in ((first, last), (last, first)):
        manifests, objects = loaded(*order)
        assert ports(objects) == {"x": 2}
        assert list(map(str, manifests.errors)) == [
            f"{first}:1: Service/default/x is defined differently at {last}:1, which wins"
        ]
    assert ports(manifests.reload([write(last, service("x", 1))])) == {"x": 1}
    assert kinds(manifests) == [FileErrorKind.REPEAT]
    write(first, service("x", 3))
    last.unlink()
    assert ports(manifests.reload([first, last])) == {"x": 3}
    assert manifests.errors == []


FILES = st.sampled_from(["a.yaml", "b.yaml", "d/a.yaml", "d/e/a.yaml"])
CONTENT = st.lists(st.builds(service, st.sampled_from("abc"), st.integers(1, 2)), max_size=3).map(
    "---\n".join
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(FILES, CONTENT | st.none()) | st.tuples(st.sampled_from(["d", "d/e"]), st.none())))
def test_any_edits_end_equal_to_a_fresh_load(edits):
    with tempfile.TemporaryDirectory() as folder:
        manifests, objects = loaded(folder)
        for name, content in edits:
            path = Path(folder, name)
            if content is not None:
                write(path, content)
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
            objects |= manifests.reload([path])
        fresh, expected = loaded(folder)
        assert {key: each for key, each in objects.items() if each} == expected
        assert manifests.errors == fresh.errors
        assert [manifests.locate(key) for key in expected] == [fresh.locate(key) for key in expected]
