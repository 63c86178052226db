apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: dashboard, namespace: ops}
spec:
  parentRefs: [{name: edge, namespace: platform}]
  hostnames: [dashboard.localhost]
  rules:
    - filters:
        - type: ExtensionRef
          extensionRef: {group: isoline.dev, kind: RoutePolicy, name: office}
      backendRefs: [{name: dashboard, port: 80}]
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: office, namespace: ops}
spec:
  ipAllowPolicy:
    - {source: Remote, cidr: 127.0.0.0/8}
