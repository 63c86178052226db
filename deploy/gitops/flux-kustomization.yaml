# Part of a Flux Kustomization that waits for isoline.dev/Ready. Repeat the first entry for each other
# kind of route, and the second for ListenerSet and HTTPProxy.
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: gateway.networking.k8s.io/v1
      kind: HTTPRoute
      current: >-
        status.parents.exists(p, p.controllerName == 'isoline.dev/gateway-controller') &&
        status.parents.all(p, p.controllerName != 'isoline.dev/gateway-controller' ||
          p.conditions.exists(c, c.type == 'isoline.dev/Ready' && c.status == 'True' &&
            c.observedGeneration == metadata.generation))
    - apiVersion: gateway.networking.k8s.io/v1
      kind: Gateway
      current: >-
        status.conditions.exists(c, c.type == 'isoline.dev/Ready' && c.status == 'True' &&
          c.observedGeneration == metadata.generation)
