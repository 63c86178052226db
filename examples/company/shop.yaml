apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: shop}
spec:
  parentRefs: [{name: edge, namespace: platform}]
  hostnames: [shop.example.com]
  rules:
    - name: health
      matches:
        - path: {type: Exact, value: /healthz}
      backendRefs: [{name: web, port: 80}]
    - name: site
      backendRefs: [{name: web, port: 80}]
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: uploads, namespace: shop}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}
  requestBodyPolicy: {maxBytes: 10485760}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: staging, namespace: shop}
spec:
  parentRefs: [{name: edge, namespace: platform}]
  hostnames: [staging.example.com]
  rules:
    - filters:
        - type: ExtensionRef
          extensionRef: {group: isoline.dev, kind: RoutePolicy, name: staging}
      backendRefs: [{name: staging, port: 80}]
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: staging, namespace: shop}
spec:
  basicAuthPolicy: {secretName: staff, realm: Staging}
---
apiVersion: v1
kind: Secret
metadata: {name: staff, namespace: shop}
stringData:
  auth: |    # The password is "example".
    ann:$2y$10$0XJhs.GgJwMVSpjSn6OmuuxxnRAXVAUGjvUMcagL6rBwTSi5P8com
