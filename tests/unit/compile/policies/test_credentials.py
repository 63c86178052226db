"""What is said about Secrets with keys and passwords, and what never is."""

import json

import pytest
import yaml
from click.testing import CliRunner

from isoline.analyze.diff.diff import diff
from isoline.cli.main import main
from isoline.model.policies.credentials import Credentials
from tests.support.credentials import APR1_PEAR, basic, bcrypted, htpasswd, secret, sha1
from tests.support.documents import backend, flatten, gateway, route
from tests.support.policies import policy, ruled
from tests.support.world import World

KEYS, USERS = {"apiKeyPolicy": {"secretName": "secret"}}, {"basicAuthPolicy": {"secretName": "secret"}}
SITE = gateway(), backend("app", 8080), route("web", ruled("app"))
GOOD = f"bob:{APR1_PEAR}\n"


def world(spec, **entries):
    return World(SITE, policy(**spec), secret("secret", **entries))


def known(world):
    checks = (rule.policies.get(Credentials) for _, host in world.model.hosts.items() for rule in host.rules)
    return next(filter(None, checks)).clients.read()


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        ({"eve": " \n"}, "eve has no key"),
        ({"eve": "hünter2"}, "eve has a key that is not up to 4096 characters of printable ASCII"),
        ({"eve": "hunter2", "fay": "hunter2"}, "eve and fay have the same key"),
        ({"a\nb": "hunter2", "eve": ""}, "an entry's name is too long, or not printable (and 1 more)"),
    ],
)
def test_a_bad_key_keeps_out_only_its_own_client(entries, fault):
    site = world(KEYS, ann="apple\napple", **entries)
    assert known(site) == {"apple": "ann"}
    message = f"warning: spec.apiKeyPolicy.secretName: a part of Secret/default/secret is ignored: {fault}"
    assert site.findings("RoutePolicy/policy") == [message]
    assert fault in site.conditions("RoutePolicy/policy")["Accepted"]["message"]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        *((each, "has no bcrypt, apr1 or SHA-1 hash") for each in ("eve:hunter2", "hunter2", "eve:$6$a$b")),
        (f"eve:{bcrypted('x').replace('$04$', '$15$')}", "has a bcrypt cost above 14"),
        (f":{APR1_PEAR}", "has no usable name"),
        (f"bob:{sha1('x')}", "repeats a user"),
    ],
    ids=lambda each: each[:10],
)
def test_a_bad_line_keeps_out_only_its_own_user(line, fault):
    site = world(USERS, auth=f"# Staff\r\n\r\nbob:{APR1_PEAR}:Bob Smith\r\n{line}")
    assert known(site) == {"bob": APR1_PEAR}
    (finding,) = site.findings("RoutePolicy/policy")
    assert finding.endswith(f"is ignored: line 4 {fault}")


@pytest.mark.parametrize(
    ("spec", "entries", "message"),
    [
        (KEYS, {}, "has no usable API key"),
        (USERS, {"users": GOOD}, "has no auth"),
        (USERS, {"auth": "eve:hunter2"}, "has no usable user: line 1 has no bcrypt, apr1 or SHA-1 hash"),
        ({"basicAuthPolicy": {"secretName": "absent"}}, {}, "does not exist"),
    ],
)
def test_a_secret_that_lets_nobody_in_is_an_error(spec, entries, message):
    site = world(spec, **entries)
    assert site.verdicts("RoutePolicy/policy")["ResolvedRefs"] == "False/SecretNotValid"
    assert site.findings("RoutePolicy/policy")[0].endswith(message)
    assert site.verdicts("HTTPRoute/web")["ResolvedRefs"] == "False/InvalidPolicy"


@pytest.mark.parametrize(
    "fields",
    [
        *({"header": each} for each in ("Host", "content-type", "x-isoline-clients", "a b", "")),
        *({"clientHeader": each} for each in ("x_api_key", "content_type", "x-forwarded-for", "x-envoy-a")),
        {"secretName": "other/secret"},
    ],
    ids=str,
)
def test_a_bad_field_is_named(fields):
    site = world({"apiKeyPolicy": KEYS["apiKeyPolicy"] | fields}, ann="apple")
    assert site.findings("RoutePolicy/policy")[0].startswith(
        f"error: spec.apiKeyPolicy.{next(iter(fields))}: "
    )


def test_diff_notices_a_new_key_and_not_a_new_name_for_the_policy():
    before = world(KEYS, ann="apple")
    (change,) = {each for found in diff(before.model, world(KEYS, ann="fig").model) for each in found.changes}
    assert change.is_protection
    assert change.new.endswith("with different entries")
    renamed = World(
        SITE[:2], route("web", ruled("app", by="new")), policy("new", **KEYS), secret("secret", ann="apple")
    )
    assert not diff(before.model, renamed.model)


@pytest.mark.parametrize("output", ["text", "json"])
@pytest.mark.parametrize("command", ["check new", "dump new", "explain example.com new", "diff old new"])
def test_no_command_shows_a_key_or_a_hash(command, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = policy(apiKeyPolicy={"secretName": "keys"}, basicAuthPolicy={"secretName": "users"})
    for name in "old", "new":
        secrets = (
            secret("keys", ann=f"hunter2-{name}", eve="hunter2é"),
            htpasswd(bob=APR1_PEAR, eve="hunter2"),
        )
        (tmp_path / name).mkdir()
        (tmp_path / name / "site.yaml").write_text(yaml.safe_dump_all(flatten([SITE, both, secrets])))
    shown = CliRunner().invoke(main, [*command.split(), "-o", output], catch_exceptions=False).output
    assert ("credentials-" if "dump" in command else "default/keys") in shown
    assert "hunter2" not in shown
    assert APR1_PEAR[-22:] not in shown


@pytest.mark.parametrize(("password", "status"), [("pear", None), ("apple", 401)])
def test_the_explain_command_tests_a_password(password, status, tmp_path):
    site = flatten([SITE, policy(basicAuthPolicy={"secretName": "users"}), htpasswd(bob=APR1_PEAR)])
    (tmp_path / "site.yaml").write_text(yaml.safe_dump_all(site))
    header = f"Authorization: {basic('bob', password)['Authorization']}"
    shown = CliRunner().invoke(main, ["explain", "example.com", str(tmp_path), "-H", header, "-o", "json"])
    assert json.loads(shown.output)["status"] == status
