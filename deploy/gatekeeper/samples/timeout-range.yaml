apiVersion: constraints.gatekeeper.sh/v1beta1
kind: IsolineTimeoutRange
metadata:
  name: timeout-range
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
    # Make one constraint for each kind of timeout:
    #             HTTPRoute                HTTPProxy                  Ingress annotation
    #   response  timeouts.request         timeoutPolicy.response     response-timeout, request-timeout
    #   perTry    timeouts.backendRequest  retryPolicy.perTryTimeout  per-try-timeout
    #   idle                               timeoutPolicy.idle
    timeout: response
    min: 1s
    # `infinity`, and an HTTPRoute's `0s`, exceed any maximum.
    max: 2m
    # A timeout that is not set passes. An HTTPRoute then has none, so this demands timeouts.request.
    required: true
