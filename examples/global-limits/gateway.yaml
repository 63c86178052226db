apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: isoline
  infrastructure:
    parametersRef: {group: isoline.dev, kind: GatewayParameters, name: edge}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: isoline.dev/v1alpha1
kind: GatewayParameters
metadata: {name: edge}
spec:
  rateLimitServicePolicy:
    service: {name: ratelimit, port: 8081}
    domain: edge
    limitHeaders: true
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: fair-use}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: edge}
  rateLimitPolicy:
    global:
      descriptors:
        - entries: [{remoteAddress: {}}]
