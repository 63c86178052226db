apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IsolineRetryRange
metadata:
  name: retry-range
spec:
  match:
    kinds:
      - apiGroups: [gateway.networking.k8s.io]
        kinds: [HTTPRoute]
      - apiGroups: [networking.k8s.io]
        kinds: [Ingress]
      - apiGroups: [projectcontour.io]
        kinds: [HTTPProxy]
  parameters:
    # There is also `min`.
    max: 5
