"""Every YAML block and command in the manual is one that the product or its tool accepts.

The guides are also run to the letter, by test_guides.py.
"""

import functools
import itertools
import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
import yaml

from deploy.generate import CHART, ROOT
from isoline.api.decode import decode
from isoline.cli.main import main as isoline
from isoline.config.file import ConfigError
from isoline.config.keys import load_config
from testcluster import programs
from testcluster.__main__ import main as cluster_tool
from tests.support.docs import blocks
from tests.support.prerequisites import fetched

OUR_FILE = re.compile(r"(?:--[-\w]+=)?((?:bench|charts|deploy|examples|tests)/[-\w./]*)")


def run(*command, stdin=""):
    """What is wrong, if the command fails."""
    done = subprocess.run(
        command,
        input=stdin,
        cwd=ROOT,
        env=os.environ | {"KUBECONFIG": os.devnull},
        capture_output=True,
        text=True,
    )
    return done.returncode and done.stderr


def tool(name):
    return fetched(programs.kubernetes_bin) / name


def as_objects(text):
    documents = list(yaml.safe_load_all(text))
    if not all(
        isinstance(each, dict) and {"apiVersion", "kind", "metadata"} <= each.keys() for each in documents
    ):
        return "has no apiVersion, kind or metadata"
    return [problem for each in filter(None, map(decode, documents)) for problem in each.problems]


def as_spec(kind, text):
    spec = yaml.safe_load(text)
    spec = spec["spec"] if list(spec) == ["spec"] else spec
    head = {"apiVersion": "isoline.dev/v1alpha1", "kind": kind, "metadata": {"name": "example"}}
    return decode(head | {"spec": spec}).problems


def as_configuration(text):
    try:
        load_config(Path("isoline.yaml"), text=text.encode())
    except ConfigError as error:
        return error


def as_chart_values(text):
    fault = run(tool("helm"), "template", CHART, "--kube-version=1.34.0", "--values=-", stdin=text)
    return fault or as_configuration(yaml.safe_dump(yaml.safe_load(text).get("config", {})))


def as_another_tools(text):
    """Such a block starts with its file's name, and the isoline commands in it are checked."""
    if not re.match(r"# \.(github|gitlab-ci|pre-commit-config)", text):
        return "names no file of another tool"
    yaml.safe_load(text)
    return [fault for line in re.findall(r"\bisoline \w+ .*", text) for fault in faults_of(line)]


READINGS = (
    as_objects,
    as_another_tools,
    as_configuration,
    functools.partial(as_spec, "RoutePolicy"),
    functools.partial(as_spec, "GatewayParameters"),
    as_chart_values,
)


def yaml_faults(text):
    faults = []
    for reading in READINGS[: 1 if "\n---" in text else None]:
        if not (fault := reading(text)):
            return []
        faults.append(str(fault))
    return faults


def click_fault(group, words):
    try:
        context = click.Context(group)
        _, rest, _ = group.make_parser(context).parse_args(list(words))
        if rest:
            _, command, arguments = group.resolve_command(context, rest)
            command.make_parser(click.Context(command, context)).parse_args(arguments)
    except click.UsageError as error:
        return error.format_message()


def command_fault(words):
    match list(itertools.dropwhile(re.compile(r"\w+=").match, words)):
        case ["isoline", *arguments]:
            return click_fault(isoline, arguments)
        case [_, "-m", "testcluster", *arguments]:
            return click_fault(cluster_tool, arguments)
        case ["make", *arguments]:
            return run("make", "--dry-run", *arguments)
        case ["kubectl" | "helm" as name, *arguments]:
            own = list(itertools.takewhile("--".__ne__, arguments))
            values = [f"--set={each}" for each in re.findall(r"--set[= ](\S+)", " ".join(own))]
            # With --help, both still read their flags, and call no server.
            return run(tool(name), *own, "--help") or (
                values and run(tool("helm"), "template", CHART, "--kube-version=1.34.0", *values)
            )


def faults_of(script):
    if fault := run("bash", "-n", stdin=script):
        yield fault
        return
    lexer = shlex.shlex(
        re.sub(r"(?m)(^| )#.*", "", script.replace("\\\n", " ")), posix=True, punctuation_chars="();<>|&\n"
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " ", True, ""
    for _, group in itertools.groupby(lexer, lambda word: set(word) <= set(lexer.punctuation_chars)):
        words = list(group)
        files = (found[1] for found in map(OUR_FILE.match, words) if found)
        yield from (f"{each} does not exist" for each in files if not (ROOT / each).exists())
        if fault := command_fault(words):
            yield f"{shlex.join(words)}: {fault}"


def cases(*languages):
    return [pytest.param(language, text, id=place) for place, language, text in blocks(*languages)]


@pytest.mark.parametrize(("language", "text"), cases("yaml"))
def test_a_yaml_block_is_an_object_a_spec_a_configuration_or_chart_values(language, text):
    assert yaml_faults(text) == []


@pytest.mark.parametrize(("language", "text"), cases("sh", "console"))
def test_a_command_has_known_options_and_names_files_that_exist(language, text):
    script = "\n".join(re.findall(r"^\$ (.*)", text, re.M)) if language == "console" else text
    assert list(faults_of(script)) == []


@pytest.mark.parametrize(
    "script",
    [
        "isoline check --no-such-option",
        "true && isoline chek",
        "make no-such-target",
        "kubectl get pods --no-such-option",
        "helm install isoline charts/isoline --set noSuchValue=1",
        "isoline run examples/absent",
    ],
)
def test_a_wrong_command_is_noticed(script):
    assert list(faults_of(script))


@pytest.mark.parametrize("text", ["ipAllowPolcy: []", "config: {noSuchKey: 1}", "replicas: many"])
def test_a_wrong_yaml_block_is_noticed(text):
    assert yaml_faults(text)
