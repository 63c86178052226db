"""Admits a sidecar to the routes of its namespace, while its token is of a ServiceAccount there."""

import asyncio
import logging
import random
import time

from isoline.controller.envoys.credentials import TOKEN_REVIEWS, bearer_token
from isoline.kube.client import Client
from isoline.kube.errors import KubeError
from isoline.model.sidecars import sidecars_in
from isoline.trust import tokens
from isoline.xds.delta.server import Authenticate, Context, Permit

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 600
"""Longer than for a Gateway's Envoys: sidecars are many, and get no secret."""
_CONCURRENT_REVIEWS = 8
_QUIET_SECONDS = 60


class SidecarAuthenticator:
    """It has a queue of its own, so that a flood of sidecars delays no Gateway's Envoy."""

    def __init__(self, client: Client, of_gateways: Authenticate) -> None:
        self._client, self._of_gateways = client, of_gateways
        self._reviews = asyncio.Semaphore(_CONCURRENT_REVIEWS)
        self._quiet_until = 0.0

    async def __call__(self, context: Context, claim: str) -> Permit | None:
        if not (namespace := tokens.claimed_namespace(claim)):
            return await self._of_gateways(context, claim)
        token = bearer_token(context)
        try:
            refusal = await self._review(token, namespace)
        except KubeError as error:
            self._client.problems.report(self, error)
            return None
        if refusal is None:
            return Permit(sidecars_in(namespace), expiry=lambda: self._expiry(token, namespace))
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _QUIET_SECONDS
            log.warning("Refused %s as a sidecar in %.64r: %s.", context.peer(), namespace, refusal)
        return None

    async def _expiry(self, token: str, namespace: str) -> None:
        """Return when a TokenReview fails. Streams stay open while the API server is unreachable."""
        while True:
            await asyncio.sleep(_REVIEW_SECONDS * random.uniform(0.5, 1))
            try:
                if await self._review(token, namespace):
                    return
            except KubeError as error:
                self._client.problems.report(self, error)

    async def _review(self, token: str, namespace: str) -> str | None:
        if not token:
            return "it sent no token"
        async with self._reviews:
            request = tokens.review_request(token, tokens.SIDECAR_AUDIENCE)
            review = await self._client.create(TOKEN_REVIEWS, request)
        self._client.problems.clear(self)
        return tokens.why_no_sidecar(review, namespace)
