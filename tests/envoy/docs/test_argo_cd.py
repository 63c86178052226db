"""The health check for Argo CD, run by the Lua in Envoy."""

import json
import subprocess

import yaml

from deploy.generate import ROOT
from isoline.local.envoy import find_envoy

# The reason of each parent's Ready condition, and the health that follows.
CASES = {
    (): "Progressing",
    ("Ready",): "Healthy",
    ("Ready", "Pending"): "Progressing",
    ("RefsNotResolved",): "Progressing",
    ("NotAccepted",): "Degraded",
    ("Pending", "NotAccepted"): "Degraded",
    ("Ready", "PartiallyInvalid"): "Degraded",
    ("Refused",): "Degraded",
}


def check(reasons, generation, health):
    parents = ", ".join(
        f'{{conditions = {{{{type = "isoline.dev/Ready", status = "{each == "Ready"}", reason = "{each}", '
        "observedGeneration = 1}}}"
        for each in reasons
    )
    route = f"{{metadata = {{generation = {generation}}}, status = {{parents = {{{parents}}}}}}}"
    return f'assert(health({route}).status == "{health}", "{reasons} is not {health}")'


def test_a_rejected_route_is_degraded():
    (script,) = yaml.safe_load((ROOT / "deploy/gitops/argocd-cm.yaml").read_text())["data"].values()
    checks = [check(reasons, 1, health) for reasons, health in CASES.items()]
    checks += [check(reasons, 2, "Progressing") for reasons in CASES]
    code = "\n".join(["local function health(obj)", script, "end", *checks])

    def typed(kind, **fields):
        return {
            "name": kind,
            "typed_config": {"@type": f"type.googleapis.com/envoy.extensions.{kind}", **fields},
        }

    filters = [
        typed("filters.http.lua.v3.Lua", default_source_code={"inline_string": code}),
        typed("filters.http.router.v3.Router"),
    ]
    manager = "filters.network.http_connection_manager.v3.HttpConnectionManager"
    chain = {"filters": [typed(manager, stat_prefix="x", route_config={}, http_filters=filters)]}
    listener = {"address": {"pipe": {"path": "unused"}}, "filter_chains": [chain]}
    config = json.dumps({"static_resources": {"listeners": [listener]}})
    # Envoy runs a script once as it loads it.
    command = [find_envoy(), "--mode", "validate", "--log-level", "error", "--config-yaml", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-500:]
