"""The conformance features that a GatewayClass claims."""

_EXTENDED = {
    "BackendTLSPolicy": "SANValidation",
    "Gateway": """
        AddressEmpty BackendClientCertificate FrontendClientCertificateValidation
        FrontendClientCertificateValidationInsecureFallback HTTPListenerIsolation
        HTTPSListenerDetectMisdirectedRequests InfrastructurePropagation Port8080 StaticAddresses
    """,
    "GRPCRoute": "NamedRouteRule",
    "HTTPRoute": """
        303RedirectStatusCode 307RedirectStatusCode 308RedirectStatusCode BackendProtocolH2C
        BackendProtocolWebSocket BackendRequestHeaderModification BackendTimeout CORS DestinationPortMatching
        HostRewrite MethodMatching NamedRouteRule ParentRefPort PathRedirect PathRewrite PortRedirect
        QueryParamMatching RequestMirror RequestMultipleMirrors RequestPercentageMirror RequestTimeout
        ResponseHeaderModification Retry RetryBackendTimeout RetryConnectionError SchemeRedirect
    """,
    "ListenerSet": "",
    "ReferenceGrant": "",
    "TCPRoute": "",
    "TLSRoute": "ModeMixed ModeTerminate",
    "UDPRoute": "",
}

FEATURES = tuple(
    sorted(core + suffix for core, extended in _EXTENDED.items() for suffix in ["", *extended.split()])
)
