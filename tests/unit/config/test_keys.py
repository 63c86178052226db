import re
import typing
from pathlib import Path

import msgspec
import pytest

from isoline.config.file import ConfigError
from isoline.config.keys import Config, ControllerKeys, load_config
from isoline.config.traffic_keys import TrafficKeys
from isoline.identity import Ref
from tests.support.docs import DOCS, examples

PAGES = ("configuration.md", "edge-settings.md", "telemetry.md")
CONTOURS_FILE = """
debug: false
gateway:
  gatewayRef: {namespace: projectcontour, name: contour}
disablePermitInsecure: false
tls:
  minimum-protocol-version: 1.3
  fallback-certificate:
  envoy-client-certificate:
accesslog-format: envoy
default-http-versions: [http/1.1]
network:
  admin-port: 9001
tracing: {extensionService: otel/collector, overallSampling: 12.5}
metrics:
  contour: {port: 8000}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, gateway=None):
        Path("isoline.yaml").write_text(text)
        return load_config(Path("isoline.yaml"), gateway)

    return load


def test_an_empty_file_or_section_gives_the_safe_defaults(load):
    assert load("") == load("log:\nxds: {}") == load_config(None) == Config()
    assert not Config().enable_external_name_service


def test_the_flag_outranks_the_file(load):
    config = load("gateway: a/b\nselfManaged: {ports: {80: 8080, '443': 8443}}", gateway="edge/public")
    assert config.only_gateway == Ref("Gateway", "edge", "public")
    assert config.self_managed.ports == {80: 8080, 443: 8443}
    assert config.lease_name == "isoline.edge.public"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log: {}\nxds:\n  prot: 1", "3: xds.prot: unknown key; did you mean port?"),
        ("log:\n  colour: true", "2: log.colour: unknown key; the keys here are level, format"),
        ("\nwatch-namespaces: []", "2: watch-namespaces: unknown key; did you mean watchNamespaces?"),
        ("log:\n  level: loud", "2: log.level: must be one of debug, error, info, warning"),
        ("xds:\n  port: 70000", "2: xds.port: must be a port from 1 to 65535, or 0 for any"),
        ("xds:\n  port: 0", "2: xds.port: cannot be 0"),
        ("xds:\n  address: localhost", "2: xds.address: must be an IP address, or empty for all"),
        ("watchNamespaces:\n- a\n- B", "3: watchNamespaces[1]: must be a namespace's name"),
        ("watchNamespaces: a", "1: watchNamespaces: expected array, got str"),
        ("enableExternalNameService: 'yes'", "1: enableExternalNameService: expected bool, got str"),
        (
            "builtIn:\n  parameters:\n    scalingPolicy: {replicas: -1}",
            "3: builtIn.parameters.scalingPolicy.replicas: must be",
        ),
        (
            "builtIn:\n  parameters: {tenantPolicy: {}}",
            "2: builtIn.parameters.tenantPolicy: is for Gateways only",
        ),
        ("builtIn:\n  parameters: 3", "2: builtIn.parameters: "),
        ("builtIn: {address: here}", "1: builtIn.address: must be an IP address"),
        ("gateway: edge", "1: gateway: must be NAMESPACE/NAME"),
        ("gateway: a/b\nwatchNamespaces: [c]", "2: watchNamespaces: must include a, the Gateway's namespace"),
        ("selfManaged: {service: a/b}", "1: selfManaged: applies to one Gateway only"),
        (
            "gateway: a/b\nselfManaged:\n  ports: {http: 1}",
            "3: selfManaged.ports: must be a map from listener",
        ),
        ("gateway: a/b\nselfManaged:\n  ports: {80: 0}", "3: selfManaged.ports: must be a map from listener"),
        ("gateway: a/b\nselfManaged:\n  ports: {80: 1, 81: 1}", "3: selfManaged.ports: maps two listener"),
        ("gateway: a/b\nselfManaged: {service: a/b, addresses: [c]}", "2: selfManaged.addresses: cannot be"),
        ("log: {}\nxds: {}\nlog: {}", "3: log: set twice"),
        ("tracing:\n  customTags:\n  - tagName: a\n    tagName: b", "4: tagName: set twice"),
        ("log: {}\n\tx", "2: not valid YAML"),
        ("log: {}\n---\nxds: {}", "3: a second document"),
        ("log: &a {level: *a}", "1: an alias contains itself"),
        ("timeouts:\n  request-timeout: 5", "2: timeouts.request-timeout: must be a duration"),
        ("timeouts:\n  connect-timeout: infinity", "2: timeouts.connect-timeout: must be finite"),
        (
            "timeouts:\n  request-timout: 5s",
            "2: timeouts.request-timout: unknown key; did you mean request-t",
        ),
        ("tls:\n  cipher-suites:\n  - RC4", "3: tls.cipher-suites[0]: 'RC4' is not one of"),
        ("tls:\n  fallback-certificate: {name: a}", "2: tls.fallback-certificate: must have both"),
        ("network:\n  num-trusted-hops: -1", "2: network.num-trusted-hops: must be"),
        ("accesslog-format-string: 100%", "1: accesslog-format-string: has a % that starts no operator"),
        ("json-fields:\n- path\n- a=%NOPE%", "3: json-fields[1]: has the unknown operator NOPE"),
        (
            "policy:\n  request-headers:\n    set: {a b: c}",
            "3: policy.request-headers.set.a b: must be the name",
        ),
        ("tracing: {serviceName: a}", "1: tracing.extensionService: is required"),
        ("- a", "1: must be a mapping of keys to values"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_key(load, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert str(caught.value).startswith(f"isoline.yaml:{message}")


@pytest.mark.parametrize("text", ['{\n\t"log": {"level": "debug"}\n}', "---\nlog: {level: debug}\n---\n"])
def test_the_file_may_be_json_with_tabs_or_end_in_a_separator(load, text):
    assert load(text).log.level == "debug"


def test_unquoted_words_that_kubectl_would_convert_stay_text(load):
    assert load("watchNamespaces: [y, n, 1e3, 0o7, 09]").watch_namespaces == ("y", "n", "1e3", "0o7", "09")


def test_a_key_outranks_a_merge_that_follows_it(load):
    assert load("log: {level: debug, <<: {level: error}}").log.level == "debug"


def test_a_missing_file_and_a_bad_flag_are_explained(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        load_config(tmp_path / "absent.yaml")
    with pytest.raises(ConfigError, match="--gateway must be NAMESPACE/NAME"):
        load_config(None, "edge")


def test_contours_file_loads_and_each_ignored_key_is_named(load):
    config = load(CONTOURS_FILE)
    assert (config.only_gateway, config.traffic.default_gateway) == (None, "projectcontour/contour")
    assert (config.traffic.tls.minimum_protocol_version, config.traffic.tracing.overall_sampling) == (
        "1.3",
        "12.5",
    )
    assert sorted(warning.partition(": is ignored")[0] for warning in config.warnings) == [
        "isoline.yaml:13: network.admin-port",
        "isoline.yaml:15: metrics",
        "isoline.yaml:2: debug",
    ]


def keys_of(section, prefix=""):
    """A policy that is also HTTPProxy's counts as one key."""
    for field in msgspec.structs.fields(section):
        optional = type(None) in typing.get_args(field.type)
        inner = typing.get_args(field.type)[0] if optional else field.type
        if isinstance(inner, type) and inner.__module__.startswith("isoline.config."):
            yield from keys_of(inner, f"{prefix}{field.encode_name}.")
        else:
            yield prefix + field.encode_name


def test_the_manual_lists_every_key():
    text = "".join((DOCS / page).read_text() for page in PAGES)
    cells = re.findall(r"^\| (`[a-z].*?) \|", text, re.MULTILINE)
    listed = {key for cell in cells for key in re.findall(r"`(.*?)`", cell)}
    assert listed == {*keys_of(ControllerKeys), *keys_of(TrafficKeys)}
    assert all(f"`{key}`" in text for key in TrafficKeys.ignored)


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_examples_load(load, page):
    """A block that starts with a policy is the spec of an object."""
    files = [each for each in examples(page) if not re.match(r"apiVersion|\w+Policy:", each)]
    assert files
    for each in files:
        assert load(each) != Config()
