# The controller's image. Every managed Envoy pod also runs a small container from it.
image:
  repository: isoline
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Envoy pods name them too, so each Gateway's namespace needs a copy.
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
affinity: {}
# Laid over the restricted Pod Security Standard.
podSecurityContext: {}
securityContext: {}
# Added to the controller's own.
env: []
volumes: []
volumeMounts: []
serviceAccount:
  annotations: {}

# For the Prometheus Operator: a ServiceMonitor for the controller, and a PodMonitor for all Envoys.
serviceMonitor:
  enabled: false
  labels: {}

# Admits only Envoys to the xDS port, and opens what isoline needs where everything is denied by default.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape. Everybody by default.
  metricsFrom: []

gatewayClass:
  # Left out if the cluster lacks the Gateway API CRDs.
  create: true
  name: isoline
  # The spec of the class's GatewayParameters: see docs/gateway-parameters.md.
  parameters: {}

ingressClass:
  create: true
  name: isoline
  # Also take the Ingresses that have no class.
  default: false

# The Envoys for HTTPProxy and Ingress without a Gateway: see docs/ingress.md. They and their load balancer
# appear when an object first needs them. Off with config.gateway.
builtInEnvoy:
  enabled: true
  # The spec of a GatewayParameters: see docs/gateway-parameters.md.
  parameters: {}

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
      memory: 80Mi

# Refuses malformed objects as they are applied: see docs/admission.md. Off with config.shadow.
admission:
  enabled: true
  # Fail refuses what cannot be reviewed.
  failurePolicy: Ignore
  timeoutSeconds: 3

# The controller's configuration file. The roles follow `gateway` and `watchNamespaces`.
# For ingress-nginx's Ingresses, set `ingressClassNames` and `ingressNginx` here: see docs/ingress-nginx.md.
config: {}
