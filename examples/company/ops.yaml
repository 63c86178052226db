apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: dashboard, namespace: ops}
spec:
  parentRefs: [{name: edge, namespace: platform}]
  hostnames: [dashboard.localhost]    # Browsers keep a login's cookies only over HTTPS, or for localhost.
  rules:
    - filters:
        - type: ExtensionRef
          extensionRef: {group: isoline.dev, kind: RoutePolicy, name: login}
      backendRefs: [{name: dashboard, port: 80}]
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: login, namespace: ops}
spec:
  oidcPolicy:
    issuer: http://127.0.0.1:9400
    clientID: dashboard
    secretName: dashboard
    claimHeaders:
      - {claim: email, header: x-email}
---
apiVersion: v1
kind: Secret
metadata: {name: dashboard, namespace: ops}
stringData:
  client-secret: example-client-secret
