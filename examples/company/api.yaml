apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders, namespace: api}
spec:
  parentRefs: [{name: edge, namespace: platform}]
  hostnames: [api.example.com]
  rules:
    - filters:
        - type: ExtensionRef
          extensionRef: {group: isoline.dev, kind: RoutePolicy, name: partners}
      backendRefs: [{name: orders, port: 80}]
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: partners, namespace: api}
spec:
  apiKeyPolicy: {secretName: partners, clientHeader: x-client}
  rateLimitPolicy:
    local:
      requests: 5
      unit: hour
      per: {credential: {}}
---
apiVersion: v1
kind: Secret
metadata: {name: partners, namespace: api}
stringData:
  acme: example-key-1
  globex: example-key-2
