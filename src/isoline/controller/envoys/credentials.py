"""xDS authentication: the server's certificate, and the check of each Envoy's token."""

import asyncio
import base64
import hmac
import logging
import random
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import grpc

from isoline.identity import Ref
from isoline.kube.client import Client, Json
from isoline.kube.errors import KubeError
from isoline.kube.resource import ApiResource
from isoline.trust import authority, tokens
from isoline.trust.authority import KeyPair
from isoline.trust.tokens import Account
from isoline.xds.delta.server import Permit

log = logging.getLogger(__name__)

AUTHORITY_SECRET = "isoline-xds-authority"
_SECRET_KEY = "authorities.pem"
_SECRETS = ApiResource("v1", "Secret", "secrets")
TOKEN_REVIEWS = ApiResource("authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False)

REVIEW_SECONDS = 30
"""The longest pause between two reviews of an open stream's token."""

_REFRESH_SECONDS = 30
_CONCURRENT_REVIEWS = 8
_QUIET_SECONDS = 60


class ServerCertificate:
    """Keeps the certificate authorities in a shared Secret. Any replica may create or renew them.

    `on_bundle` gets the certificates that proxies must trust, whenever they change.
    """

    def __init__(self, client: Client, namespace: str, on_bundle: Callable[[str], None]) -> None:
        self._client = client
        self._namespace = namespace
        self._on_bundle = on_bundle
        self.on_renewal: Callable[[list[KeyPair], KeyPair], None] = lambda _authorities, _signer: None
        self._authorities: list[KeyPair] = []
        self._signer: KeyPair | None = None
        self._unfetched: deque[grpc.ServerCertificateConfiguration] = deque(maxlen=1)

    async def load(self) -> grpc.ServerCredentials:
        """Wait for a certificate. The result follows the renewals that `run` makes."""
        await self._refresh_until_done()
        return grpc.dynamic_ssl_server_credentials(self._unfetched.pop(), self._fetch)

    def _fetch(self) -> Any:
        """gRPC's threads call this for each connection, and None keeps the certificate as it is.

        Any other answer frees a TLS context that a concurrent handshake may be using: grpc/grpc#36693.
        """
        try:
            return self._unfetched.pop()
        except IndexError:
            return None

    def trust_bundle(self) -> str:
        return authority.trust_bundle(self._authorities)

    def replica_tokens(self) -> list[str]:
        """One token for each authority, derived from its key. Send the first, and accept any."""
        keys = filter(None, [self._signer, *self._authorities])
        return [hmac.new(each.key_pem(), b"isoline replica", "sha256").hexdigest() for each in keys]

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await self._refresh_until_done()

    async def refresh(self, now: datetime) -> None:
        secret = await self._client.get(_SECRETS, self._namespace, AUTHORITY_SECRET)
        stored = authority.load(base64.b64decode((secret or {}).get("data", {}).get(_SECRET_KEY, "")))
        authorities = authority.renewed(stored, now)
        if authorities != stored:
            await self._store(secret, authorities)
            log.info("Updated the xDS authorities in Secret %s/%s.", self._namespace, AUTHORITY_SECRET)
        if (authorities, signer := authority.signer(authorities, now)) != (self._authorities, self._signer):
            self.on_renewal(authorities, signer)
        if authorities != self._authorities:
            self._authorities = authorities
            self._on_bundle(authority.trust_bundle(authorities))
        if signer != self._signer:
            self._signer = signer
            own = authority.server_key_pair(signer)
            pair = (own.key_pem(), own.certificate_pem())
            self._unfetched.append(grpc.ssl_server_certificate_configuration([pair]))

    async def _refresh_until_done(self) -> None:
        await self._client.problems.retry(self, lambda: self.refresh(datetime.now(UTC)))

    async def _store(self, secret: Json | None, authorities: list[KeyPair]) -> None:
        data = {"data": {_SECRET_KEY: base64.b64encode(authority.dump(authorities)).decode()}}
        if secret:
            await self._client.update(_SECRETS, secret | data)
        else:
            metadata = {"namespace": self._namespace, "name": AUTHORITY_SECRET}
            await self._client.create(
                _SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata} | data
            )


class ProxyAuthenticator:
    """Admits a stream to the Gateway that it names, while its token belongs to that Gateway's account."""

    def __init__(self, client: Client, *account_of: Callable[[Ref], Account | None]) -> None:
        """Each function gives one account that a Gateway's proxies may run as."""
        self._client = client
        self._account_of = account_of
        self._reviews = asyncio.Semaphore(_CONCURRENT_REVIEWS)
        self._quiet_until: dict[tuple[Account, ...], float] = {}

    async def __call__(self, context: "grpc.aio.ServicerContext[Any, Any]", claim: str) -> Permit | None:
        gateway, token = tokens.claimed_gateway(claim), bearer_token(context)
        accounts = self._accounts(gateway)
        try:
            found = await self._review(token, accounts)
        except KubeError as error:
            self._client.problems.report(self, error)
            return None
        if isinstance(found, Account):
            return Permit(
                gateway, lambda: found in self._accounts(gateway), lambda: self._expiry(gateway, token, found)
            )
        if (now := time.monotonic()) >= self._quiet_until.get(accounts, 0):
            self._quiet_until[accounts] = now + _QUIET_SECONDS
            log.warning("Refused %s as a proxy of %.320r: %s.", context.peer(), claim, found)
        return None

    def _accounts(self, gateway: Ref) -> tuple[Account, ...]:
        return tuple(filter(None, (account_of(gateway) for account_of in self._account_of)))

    async def _expiry(self, gateway: Ref, token: str, account: Account) -> None:
        """Return when a TokenReview fails. Streams stay open while the API server is unreachable."""
        while account in self._accounts(gateway):
            # Jitter: many Envoys connect at once.
            await asyncio.sleep(REVIEW_SECONDS * random.uniform(0.5, 1))
            try:
                if await self._review(token, (account,)) != account:
                    return
            except KubeError as error:
                self._client.problems.report(self, error)

    async def _review(self, token: str, accounts: tuple[Account, ...]) -> Account | str:
        """The account that the token belongs to, or a message that says why it is none of `accounts`."""
        if not accounts:
            return "no Gateway of that namespace/name has proxies here"
        if not token:
            return "it sent no token"
        async with self._reviews:
            review = await self._client.create(TOKEN_REVIEWS, tokens.review_request(token))
        self._client.problems.clear(self)
        found = [tokens.why_rejected(review, account) or account for account in accounts]
        return next((each for each in found if isinstance(each, Account)), found[0])


def bearer_token(context: "grpc.aio.ServicerContext[Any, Any]") -> str:
    for key, value in context.invocation_metadata() or ():
        if key == "authorization" and isinstance(value, str) and value.startswith("Bearer "):
            return value.removeprefix("Bearer ")
    return ""
