"""Finds the secrets that Envoy cannot load, and takes them out of its memory.

Envoy keeps a secret that it has NACKed. It then NACKs every listener and cluster that names it, and every
secret on the same filter chain. So a NACKed secret is only a suspect. All suspects are replaced by something
that loads, and then sent again one at a time. A secret that is NACKed then is at fault, and its replacement
is restored.
"""

from collections.abc import Generator

from isoline.render.output import Resource
from isoline.render.tls.reloads import placeholder
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Nack, Response, Subscription

_Steps = Generator[Response, str | None, None]
"""Yields each response, and receives Envoy's error message for it, or None for an ACK."""


class SecretRepair:
    def __init__(self, snapshot: Snapshot, subscription: Subscription) -> None:
        self._snapshot, self._subscription = snapshot, subscription
        self._wanted = snapshot.resources[subscription.kind].get
        self._suspects: set[str] = set()
        self._steps: _Steps | None = None
        self._awaited_nonce: str | None = None
        self._error: str | None = None
        self.has_ended = False
        """A repair has ended since the session last reset this."""

    def changed(self, name: str) -> None:
        held = self._subscription.held.get(name)
        is_wanted = name in self._snapshot.resources[self._subscription.kind]
        if is_wanted and held and held.wire and held != placeholder(name):
            self._snapshot.earlier_secrets[name] = held

    def answered(self, nonce: str, error: str | None, nack: Nack | None) -> None:
        if nack:
            self._subscription.resend(nack.resource.name)
        if nonce == self._awaited_nonce:
            self._awaited_nonce, self._error = None, error
        elif nack:
            self._suspects.add(nack.resource.name)

    def flush(self) -> list[Response]:
        """The secrets to send now. During a repair, all others wait."""
        subscription = self._subscription
        if self._steps is None:
            due = subscription.due(self._wanted)
            if self._suspects:
                due = {name: secret for name, secret in due.items() if name in subscription.maybe_applied}
            if due:
                subscription.stale -= due.keys()
                return subscription.send(due)
            if subscription.in_flight:
                return []
            # These were in a NACKed response and are no longer wanted, so nothing else retries them.
            self._suspects.update(name for name, secret in subscription.maybe_applied.items() if secret)
            if not self._suspects:
                return []
            self._steps, self._suspects, self._error = self._repair(sorted(self._suspects)), set(), None
        if self._awaited_nonce is not None:
            return []
        try:
            response = self._steps.send(self._error)
        except StopIteration:
            self._steps, self.has_ended = None, True
            return self.flush()
        self._awaited_nonce = response.nonce
        return [response]

    def _repair(self, suspects: list[str]) -> _Steps:
        for name in suspects:
            yield from self._send(self._replacement(name))
        for name in suspects:
            secret = self._wanted(name)
            if secret and (error := (yield from self._send(secret))) is not None:
                if (yield from self._send(self._replacement(name))) is not None:
                    yield from self._send(placeholder(name))
                self._subscription.nacks[name] = Nack(secret, error)

    def _replacement(self, name: str) -> Resource:
        return self._snapshot.earlier_secrets.get(name) or placeholder(name)

    def _send(self, secret: Resource) -> Generator[Response, str | None, str | None]:
        self._subscription.resend(secret.name)
        if not self._subscription.wants(secret.name):
            return None
        (response,) = self._subscription.send({secret.name: secret})
        return (yield response)
