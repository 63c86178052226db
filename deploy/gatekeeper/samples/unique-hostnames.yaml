apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IsolineUniqueHostnames
metadata:
  name: unique-hostnames
spec:
  match:
    kinds:
      - apiGroups: [gateway.networking.k8s.io]
        kinds: [HTTPRoute, GRPCRoute, TLSRoute]
      - apiGroups: [networking.k8s.io]
        kinds: [Ingress]
      - apiGroups: [projectcontour.io]
        kinds: [HTTPProxy]
  parameters:
    # Any number of namespaces may use these.
    sharedHostnames: [api.example.com]
