"""What a TLS handshake with Envoy settles on."""

import ssl
from typing import NamedTuple

from tests.support import client
from tests.support.pki import client_context


class Handshake(NamedTuple):
    certificate: bytes
    version: str
    cipher: str
    protocol: str | None


def handshake(live, server_name, version=None, ciphers=None, curve=None):
    """None if Envoy refuses it."""
    context = client_context()
    context.set_alpn_protocols(["h2", "http/1.1"])
    if version:
        context.minimum_version = context.maximum_version = version
    if ciphers:
        context.set_ciphers(ciphers)
    if curve:
        context.set_ecdh_curve(curve)
    try:
        with live.connect(443) as plain, context.wrap_socket(plain, server_hostname=server_name) as secure:
            certificate = secure.getpeercert(binary_form=True)
            return Handshake(
                certificate, secure.version(), secure.cipher()[0], secure.selected_alpn_protocol()
            )
    except (ssl.SSLError, ConnectionResetError):
        return None


def resumes(connect, server_name, then=None, version=None):
    """Whether the session of one connection is resumed on the next, which is to `then` if that is given."""
    context, session = client_context(), None
    if version:
        context.minimum_version = context.maximum_version = version
    for name in server_name, then or server_name:
        with connect() as plain, context.wrap_socket(plain, server_hostname=name, session=session) as secure:
            client.exchange(secure, name)  # In TLS 1.3, the ticket comes after the handshake.
            session, is_resumed = secure.session, secure.session_reused
    return is_resumed
