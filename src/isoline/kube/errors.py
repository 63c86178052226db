"""What can go wrong between us and the API server."""

import msgspec

NAMESPACE_TERMINATING = "because it is being terminated"
"""In the API server's refusal to create anything in a namespace that is being deleted."""


class KubeError(Exception):
    """The message is suitable for an operator."""


class CredentialsError(KubeError):
    """The kubeconfig, a token file or an exec plugin is unusable."""


class UnreachableError(KubeError):
    """No answer, or one that no API server would give."""


class ApiError(KubeError):
    """The server refused."""

    def __init__(self, code: int, message: str, action: str = "", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.action = action
        """What was tried, in RBAC's terms: `list secrets`."""
        self.retry_after = retry_after


class UnauthorizedError(ApiError):
    pass


class ForbiddenError(ApiError):
    pass


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError):
    pass


class GoneError(ApiError):
    pass


_BY_CODE = {
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    410: GoneError,
}


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float | None = None


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    details: _Details | None = None


def api_error(body: bytes, action: str, code: int | None = None, retry_after: str = "") -> ApiError:
    """Read a Status object, from a response or from a watch's ERROR event. Proxies answer in plain text."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status(message=" ".join(body[:200].decode(errors="replace").split()))
    code = code or status.code
    delay = status.details.retry_after_seconds if status.details else None
    if retry_after.isdecimal():
        delay = float(retry_after)
    return _BY_CODE.get(code, ApiError)(code, status.message or f"HTTP {code}", action, delay)
