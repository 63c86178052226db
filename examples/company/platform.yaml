apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: platform}
spec:
  gatewayClassName: isoline
  listeners:
    - name: http
      protocol: HTTP
      port: 80
      allowedRoutes:
        namespaces: {from: All}
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: baseline, namespace: platform}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: edge}
  ipDenyPolicy:
    - {source: Remote, cidr: 192.0.2.0/24}
  responseHeadersPolicy:
    set:
      - {name: Strict-Transport-Security, value: max-age=31536000}
      - {name: X-Content-Type-Options, value: nosniff}
  compressionPolicy: {}
  errorPagePolicy:
    pages:
      - statuses: [404, 413, 502, 503, 504]
        configMap: {name: pages, key: sorry.html}
---
# An exception lifts a whole policy, so the limit has one of its own.
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: fair-use, namespace: platform}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: edge}
  exceptions:
    - {kind: HTTPRoute, namespace: shop, name: web, sectionName: health}
  rateLimitPolicy:
    local:
      requests: 100
      unit: minute
      per: {clientAddress: {}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: pages, namespace: platform}
data:
  sorry.html: |
    <!doctype html>
    <title>Sorry</title>
    <h1>Sorry, that did not work</h1>
