"""Secrets with API keys and passwords, and the headers that carry them."""

import base64
import hashlib

import bcrypt

from tests.support.documents import document

APR1_PEAR = "$apr1$examples$P1iWKveJRSQBH.JzJneiI1"
"""From `openssl passwd -apr1 -salt examples pear`."""


def secret(name, /, **entries):
    return document("v1", "Secret", name, stringData=entries)


def htpasswd(name="users", /, **hashes):
    return secret(name, auth="".join(f"{user}:{hashed}\n" for user, hashed in hashes.items()))


def sha1(password):
    return "{SHA}" + base64.b64encode(hashlib.sha1(password.encode()).digest()).decode()


def bcrypted(password, cost=4):
    """With the prefix that htpasswd writes."""
    return "$2y" + bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(cost)).decode()[3:]


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}
