"""An Envoy authenticates with a token of its Gateway's ServiceAccount, which Kubernetes verifies."""

from typing import Any, NamedTuple

from isoline.identity import Ref

AUDIENCE = "isoline.dev/xds"
"""xDS accepts only tokens for this audience, and the API server does not accept them."""
SIDECAR_AUDIENCE = "isoline.dev/sidecar"
"""A sidecar's token proves only its namespace, even if a Gateway's Envoys run as the same account."""


class Account(NamedTuple):
    """The ServiceAccount of a Gateway's Envoys. If `uid` is set, it must match too."""

    namespace: str
    name: str
    uid: str | None = None


def claimed_gateway(claim: str) -> Ref:
    namespace, _, name = claim.partition("/")
    return Ref("Gateway", namespace, name)


def claimed_namespace(claim: str) -> str | None:
    """A sidecar claims `NAMESPACE/*`."""
    namespace, _, name = claim.partition("/")
    return namespace if name == "*" else None


def review_request(token: str, audience: str = AUDIENCE) -> dict[str, Any]:
    return {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "metadata": {},
        "spec": {"token": token, "audiences": [audience]},
    }


def why_rejected(review: dict[str, Any], account: Account) -> str | None:
    """Why a completed TokenReview does not identify `account`, or None if it does."""
    if (user := _user(review, AUDIENCE)) is None:
        return f"its token is not a valid one for the audience {AUDIENCE}"
    expected = f"system:serviceaccount:{account.namespace}:{account.name}"
    if user.get("username") != expected:
        return f"its token is of {user.get('username')}, not of {expected}"
    if account.uid is not None and user.get("uid") != account.uid:
        return f"its token is of another ServiceAccount named {account.name}"
    return None


def why_no_sidecar(review: dict[str, Any], namespace: str) -> str | None:
    """Why a completed TokenReview identifies no ServiceAccount of this namespace, or None if it does."""
    if (user := _user(review, SIDECAR_AUDIENCE)) is None:
        return f"its token is not a valid one for the audience {SIDECAR_AUDIENCE}"
    if user.get("username", "").split(":")[:-1] != ["system", "serviceaccount", namespace]:
        return f"its token is of {user.get('username')}"
    return None


def _user(review: dict[str, Any], audience: str) -> dict[str, Any] | None:
    status = review.get("status", {})
    # An authenticator that knows nothing of audiences accepts the API server's own tokens, and lists none.
    is_valid = status.get("authenticated") and audience in status.get("audiences", ())
    return status.get("user", {}) if is_valid else None
