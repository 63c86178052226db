"""The fields of a SecurityPolicy, but for `authorization`."""

import json
import re

from isoline.api.gateway.backends import BackendTLSPolicy
from isoline.api.kubernetes.core import Secret
from isoline.convert.envoy_gateway.authorization import authorization
from isoline.convert.envoy_gateway.draft import Carrier, Draft
from isoline.convert.envoy_gateway.reading import Fields
from isoline.convert.manifests import Document, UnconvertibleError, fields, manifest
from isoline.identity import Ref

_THEIR_ENTRY, _OUR_ENTRY = ".htpasswd", "auth"


def _local(reference: Fields, kind: str, draft: Draft) -> Ref:
    if reference.get("group", "") or reference.get("kind", kind) != kind:
        raise reference.error("kind", f"can be carried only for a {kind}")
    if reference.get("namespace", draft.ref.namespace) != draft.ref.namespace:
        raise reference.error("namespace", "can be carried only for the policy's own namespace")
    return Ref(kind, draft.ref.namespace, reference.text("name"))


def _api_key(spec: Fields, draft: Draft) -> Document:
    given = spec.child("apiKeyAuth")
    source = given.only("extractFrom")
    if len(headers := source.texts("headers")) != 1:
        raise UnconvertibleError(source.origin, "can be carried only for one header")
    policy = fields(
        secretName=_local(given.only("credentialRefs"), "Secret", draft).name,
        header=headers[0],
        clientHeader=given.raw("forwardClientIDHeader"),
        forwardKey=not given.get("sanitize", False),
    )
    return {"apiKeyPolicy": policy}


def _basic_auth(spec: Fields, draft: Draft) -> Document:
    given = spec.child("basicAuth")
    ref = _local(given.child("users"), "Secret", draft)
    secret, document = draft.given.resources.get(ref), draft.given.documents.get(ref)
    if not isinstance(secret, Secret) or _THEIR_ENTRY not in secret.data:
        raise given.error("users", f"needs {ref} in the input, with the entry {_THEIR_ENTRY}")
    if secret.data.get(_OUR_ENTRY) != secret.data[_THEIR_ENTRY]:
        if _OUR_ENTRY in secret.data or not document:
            raise given.error("users", f"needs the entry {_OUR_ENTRY} of {ref} to equal its {_THEIR_ENTRY}")
        # A Secret of the files is passed through in any case.
        part = "stringData" if (document.get("stringData") or {}).get(_THEIR_ENTRY) else "data"
        draft.objects[ref] = document | {part: document[part] | {_OUR_ENTRY: document[part][_THEIR_ENTRY]}}
    draft.warn(given.origin.at("users"), f"is now read from the entry {_OUR_ENTRY} of {ref}; edit that one")
    policy = fields(secretName=ref.name, userHeader=given.raw("forwardUsernameHeader"), forwardPassword=True)
    return {"basicAuthPolicy": policy}


def _jwt(spec: Fields, draft: Draft) -> Document:
    given = spec.child("jwt").only("providers")
    provider = fields(
        name=given.text("name"),
        issuer=given.raw("issuer"),
        audiences=given.raw("audiences"),
        forwardJWT=True,
        claimHeaders=[
            {"claim": each.text("claim"), "header": each.text("header")}
            for each in given.children("claimToHeaders")
        ],
    )
    if "remoteJWKS" in given:
        keys = given.child("remoteJWKS")
        provider["remoteJWKS"] = {"uri": keys.text("uri"), "cacheDuration": keys.get("cacheDuration", "300s")}
    else:
        provider["localJWKS"] = _local_keys(given.child("localJWKS"), draft)
    return {"jwtProviders": [provider]}


def _local_keys(given: Fields, draft: Draft) -> Document:
    if given.get("type", "Inline") == "Inline":
        text = given.text("inline")
    else:
        source = _local(given.child("valueRef"), "ConfigMap", draft)
        if source not in draft.given.documents:
            raise given.error("valueRef", f"needs {source} among the files")
        text = Fields(given.origin.at("valueRef"), draft.given.documents[source].get("data")).text("jwks")
        draft.warn(given.origin.at("valueRef"), "is copied into a Secret; put new keys there")
    try:
        is_public = not any("k" in key or "d" in key for key in json.loads(text)["keys"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise UnconvertibleError(given.origin, "must hold a JSON Web Key Set") from None
    if not is_public:
        raise UnconvertibleError(given.origin, "holds a secret key, which is not copied; put it in a Secret")
    ref = draft.new_ref("Secret", "jwks")
    draft.objects[ref] = manifest(ref, None) | {"stringData": {"jwks": text}}
    return {"secretName": ref.name, "key": "jwks"}


def _oidc(spec: Fields, draft: Draft) -> Document:
    given = spec.child("oidc")
    if "jwt" in spec:
        raise spec.error("oidc", "cannot be carried beside jwt; oidcPolicy has claimHeaders of its own")
    if not given.get("refreshToken", True):
        raise given.error("refreshToken", "cannot be turned off")
    for key in "redirectURL", "logoutPath", "cookieNames", "cookieDomain", "denyRedirect":
        if given.raw(key):
            draft.warn(given.origin.at(key), "is left out")
    message = "now has callback and logout under /.isoline/login/NAMESPACE/POLICY/; tell the provider"
    draft.warn(given.origin, message)
    policy = fields(
        issuer=given.child("provider").text("issuer"),
        clientID=given.text("clientID"),
        secretName=_local(given.child("clientSecret"), "Secret", draft).name,
        forwardAccessToken=given.get("forwardAccessToken", False) or None,
    )
    return {"oidcPolicy": policy | {"scopes": [each for each in given.texts("scopes") if each != "openid"]}}


def _external(spec: Fields, draft: Draft) -> Document:
    given = spec.child("extAuth")
    protocol = "grpc" if "grpc" in given else "http"
    server = given.child(protocol)
    backend = server.child("backendRef") if "backendRef" in server else server.only("backendRefs")
    service = _local(backend, "Service", draft)
    backend.raw("weight")  # Of a lone backend.
    for each in draft.given.resources.values():
        targets = each.spec.target_refs if isinstance(each, BackendTLSPolicy) else ()
        if any(Ref(target.kind, each.ref.namespace, target.name) == service for target in targets):
            message = f"has {each.ref}; write an ExtensionService with validation for it"
            raise UnconvertibleError(backend.origin, message)
    ref = draft.new_ref("ExtensionService", "auth")
    services = [{"name": service.name, "port": backend.raw("port")}]
    extension = {"protocol": "h2c" if protocol == "grpc" else "http/1.1", "services": services}
    draft.objects[ref] = manifest(ref, extension)
    policy = fields(
        extensionRef={"name": ref.name},
        serviceType=protocol,
        responseTimeout=given.get("timeout", "10s"),
        failOpen=given.get("failOpen", False) or None,
    )
    if "bodyToExtAuth" in given:
        policy["withRequestBody"] = {
            "maxRequestBytes": given.child("bodyToExtAuth").get("maxRequestBytes", 0)
        }
    if protocol == "http":
        policy["httpSettings"] = fields(
            pathPrefix=server.raw("path"),
            allowedAuthorizationHeaders=_named(given.texts("headersToExtAuth")),
            allowedUpstreamHeaders=_named(server.texts("headersToBackend")),
        )
    elif entries := given.children("contextExtensions"):
        for entry in entries:
            entry.raw("type")  # The other type has a valueRef, which is left unread.
        policy["authPolicy"] = {"context": {each.text("name"): each.get("value", "") for each in entries}}
    if given.get("statusOnError", 403) != 403:
        draft.warn(given.origin.at("statusOnError"), "is left out: a check that fails answers 403")
    return {"authorization": policy}


def _named(headers: list[str]) -> list[Document]:
    return [{"exact": name, "ignoreCase": True} for name in headers]


def _cors(spec: Fields, _: Draft) -> Document:
    given = spec.child("cors")
    origins = [
        each if each == "*" or "*" not in each else re.escape(each).replace(r"\*", "[^/]*")
        for each in given.texts("allowOrigins")
    ]
    same = ("allowMethods", "allowHeaders", "exposeHeaders", "allowCredentials", "maxAge")
    return {"corsPolicy": fields(allowOrigin=origins, **{key: given.raw(key) for key in same})}


def _csrf(spec: Fields, draft: Draft) -> Document:
    given = spec.child("csrf")
    draft.warn(given.origin, "now passes a request that has no Origin, which is not a browser's")
    return {"csrfPolicy": fields(additionalOrigins=given.texts("additionalOrigins"))}


CARRIERS = {
    "apiKeyAuth": Carrier(_api_key, protects=True),
    "basicAuth": Carrier(_basic_auth, protects=True),
    "jwt": Carrier(_jwt, protects=True),
    "oidc": Carrier(_oidc, protects=True),
    "extAuth": Carrier(_external, protects=True),
    "authorization": Carrier(authorization, protects=True),
    "csrf": Carrier(_csrf, protects=True),
    "cors": Carrier(_cors),
}
