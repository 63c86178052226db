# A root HTTPProxy must have `tls`. An Ingress must list each host in `spec.tls`, have no default backend,
# and redirect or turn off plain HTTP.
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IsolineRequireTLS
metadata:
  name: require-tls
spec:
  match:
    kinds:
      - apiGroups: [gateway.networking.k8s.io]
        kinds: [Gateway, ListenerSet, HTTPRoute, GRPCRoute]
      - apiGroups: [networking.k8s.io]
        kinds: [Ingress]
      - apiGroups: [projectcontour.io]
        kinds: [HTTPProxy]
  parameters:
    # Every HTTP listener must have one of these names. A route that does more than redirect to HTTPS must
    # then choose another listener with `sectionName`.
    redirectListeners: [http]
