apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IsolineNoSkippedVerification
metadata:
  name: no-skipped-verification
spec:
  match:
    kinds:
      - apiGroups: [gateway.networking.k8s.io]
        kinds: [Gateway]
      - apiGroups: [projectcontour.io]
        kinds: [HTTPProxy, ExtensionService]
