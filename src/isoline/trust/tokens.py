"""A proxy proves its Gateway with a token of that Gateway's ServiceAccount, which Kubernetes verifies."""

from typing import Any, NamedTuple

from isoline.identity import Ref

AUDIENCE = "isoline.dev/xds"
"""A token for this audience opens nothing else, and no other token opens xDS."""


class Account(NamedTuple):
    """The ServiceAccount of a Gateway's proxies. With a uid, no other account of that name will do."""

    namespace: str
    name: str
    uid: str | None = None


def claimed_gateway(claim: str) -> Ref:
    namespace, _, name = claim.partition("/")
    return Ref("Gateway", namespace, name)


def review_request(token: str) -> dict[str, Any]:
    return {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "metadata": {},
        "spec": {"token": token, "audiences": [AUDIENCE]},
    }


def why_rejected(review: dict[str, Any], account: Account) -> str | None:
    """Why an answered TokenReview does not show `account`, or None if it does."""
    status = review.get("status", {})
    # An authenticator that knows nothing of audiences accepts the API server's own tokens, and lists none.
    if not status.get("authenticated") or AUDIENCE not in status.get("audiences", ()):
        return f"its token is not a valid one for the audience {AUDIENCE}"
    user = status.get("user", {})
    expected = f"system:serviceaccount:{account.namespace}:{account.name}"
    if user.get("username") != expected:
        return f"its token is of {user.get('username')}, not of {expected}"
    if account.uid is not None and user.get("uid") != account.uid:
        return f"its token is of another ServiceAccount named {account.name}"
    return None
