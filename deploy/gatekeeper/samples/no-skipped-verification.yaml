# Refuses skipClientCertValidation and AllowInsecureFallback. Demands `validation` on an HTTPProxy's service
# with the protocol tls or h2, and on an ExtensionService with h2.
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
