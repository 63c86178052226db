import pytest

from isoline.trust.tokens import AUDIENCE, Account, why_rejected

ACCOUNT = Account("shop", "isoline-web", "uid-1")
USER = {"username": "system:serviceaccount:shop:isoline-web", "uid": "uid-1"}
GOOD = {"authenticated": True, "audiences": [AUDIENCE], "user": USER}


def test_the_accounts_own_token_is_accepted():
    assert why_rejected({"status": GOOD}, ACCOUNT) is None


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ({}, "not a valid one"),
        (GOOD | {"authenticated": False}, "not a valid one"),
        ({"authenticated": True, "user": USER}, "not a valid one"),
        (GOOD | {"audiences": ["kubernetes"]}, "not a valid one"),
        (GOOD | {"user": USER | {"username": "system:serviceaccount:blog:isoline-web"}}, "blog"),
        (GOOD | {"user": USER | {"uid": "uid-2"}}, "another ServiceAccount"),
    ],
)
def test_any_other_is_not(status, words):
    assert words in why_rejected({"status": status}, ACCOUNT)
