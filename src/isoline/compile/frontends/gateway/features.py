"""The conformance features that a GatewayClass claims."""

_SUFFIXES = {
    "BackendTLSPolicy": "SANValidation",
    "ClusterTrustBundle": "",
    "Gateway": """
        AddressEmpty AddressRoutability AddressRoutabilityCluster BackendClientCertificate
        FrontendClientCertificateValidation FrontendClientCertificateValidationInsecureFallback
        HTTPListenerIsolation HTTPSListenerDetectMisdirectedRequests Infrastructure ListenerFilters Port8080
        RouteHostnameIntersectionPrecedence StaticAddresses
    """,
    "GRPCRoute": "NamedRouteRule RequestHeaderModifier",
    "HTTPRoute": """
        303RedirectStatusCode 307RedirectStatusCode 308RedirectStatusCode BackendProtocolH2C
        BackendProtocolWebSocket BackendRequestHeaderModification BackendTimeout BackendURLRewrite CORS
        DestinationPortMatching ExternalAuth ExternalAuthForwardBody ExternalAuthHTTP
        HostRewrite MethodMatching NamedRouteRule ParentRefPort PathRedirect PathRewrite PortRedirect
        QueryParamMatching RequestMirror RequestMultipleMirrors RequestPercentageMirror RequestTimeout
        ResponseHeaderModification RetryCodes RetryConnectionError SchemeRedirect
    """,
    "ListenerSet": "",
    "ReferenceGrant": "",
    "TCPRoute": "",
    "TLSRoute": "ModeMixed ModeTerminate",
    "UDPRoute": "",
}

FEATURES = tuple(
    sorted(core + suffix for core, suffixes in _SUFFIXES.items() for suffix in ["", *suffixes.split()])
)
