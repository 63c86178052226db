# The controller's image. Every managed Envoy pod also runs a small container from it.
image:
  repository: isoline
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# All replicas serve xDS, and one of them writes.
replicas: 2
resources:
  requests:
    cpu: 100m
    memory: 128Mi
nodeSelector: {}
tolerations: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}

gatewayClass:
  # Takes effect only where the Gateway API CRDs are installed.
  create: true
  name: isoline
  # The spec of the class's GatewayParameters: see docs/gateway-parameters.md.
  parameters: {}

ingressClass:
  create: true
  name: isoline
  # Also take the Ingresses that have no class.
  default: false

# The Envoys for HTTPProxy and Ingress on ports 80 and 443: see docs/ingress.md. Off with config.gateway.
builtInEnvoy:
  enabled: true
  replicas: 2
  # Envoy's threads.
  workers: 2
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
  nodeSelector: {}
  tolerations: []
  service:
    type: LoadBalancer
    externalTrafficPolicy: Local
    loadBalancerIP: ""
    annotations: {}
    # More ports, for config.ingressNginx.tcpServices and udpServices.
    tcpPorts: []
    udpPorts: []

# HTTPProxy, TLSCertificateDelegation and ExtensionService, for a cluster that lacks Contour's CRDs.
httpProxyCRDs:
  install: false

# xDS for gRPC clients that dial xds:///, on port 8002: see docs/proxyless-grpc.md.
proxyless:
  enabled: false

# Routes the calls of pods in namespaces labelled isoline.dev/mesh=enabled: see docs/mesh.md.
mesh:
  enabled: false
  # Of each sidecar.
  resources:
    requests:
      cpu: 10m
      memory: 48Mi

# Refuses malformed objects as they are applied: see docs/admission.md. Off with config.shadow.
admission:
  enabled: true
  # Fail refuses what cannot be reviewed.
  failurePolicy: Ignore
  timeoutSeconds: 3

# The controller's configuration file. The roles follow `gateway` and `watchNamespaces`.
config: {}
