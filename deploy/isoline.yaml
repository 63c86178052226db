# Generated from charts/isoline by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: isoline-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayparameters.isoline.dev
spec:
  group: isoline.dev
  names:
    kind: GatewayParameters
    plural: gatewayparameters
    singular: gatewayparameters
    categories:
    - isoline
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: GatewayParameters set how a Gateway's Envoys run. A GatewayClass or Gateway names them in parametersRef.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A Gateway's parameters override those of its class field by field; scalingPolicy, resources,
              logFormatPolicy and the policies that name a server are replaced whole.
            type: object
            properties:
              scalingPolicy:
                description: Sets how many pods run. Set at most one field. By default, two run until something
                  scales them.
                type: object
                properties:
                  replicas:
                    description: A fixed number of pods.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 1000
                  autoscaling:
                    description: Scales the pods with a HorizontalPodAutoscaler.
                    type: object
                    required:
                    - maxReplicas
                    properties:
                      minReplicas:
                        description: The fewest pods. The default is 2, if maxReplicas allows.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 1000
                      maxReplicas:
                        description: The most pods.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 1000
                      cpuPercent:
                        description: The CPU use to aim for, as a share of the pods' request.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 10000
                        default: 80
                  everyNode:
                    description: Run a DaemonSet in place of a Deployment.
                    type: boolean
              resources:
                description: The Envoy container's resources. The default is a request for 50m of CPU and 64Mi,
                  with no limits. Envoy runs one worker for each core of the CPU limit. Without a limit, it follows
                  the request and runs at least two.
                type: object
                properties:
                  requests:
                    description: What the scheduler reserves.
                    type: object
                    properties:
                      cpu:
                        description: Cores, such as 250m or "2".
                        type: string
                        pattern: ^(?:[0-9]{1,4}(?:\.[0-9]{1,3})?|[0-9]{1,7}m)$
                      memory:
                        description: A size, such as 512Mi.
                        type: string
                        pattern: ^(?:[1-9][0-9]{0,8}(?:\.[0-9]{1,3})?(?:k|M|G|Ki|Mi|Gi))$
                  limits:
                    description: What Envoy may not exceed.
                    type: object
                    properties:
                      cpu:
                        description: Cores, such as 250m or "2".
                        type: string
                        pattern: ^(?:[0-9]{1,4}(?:\.[0-9]{1,3})?|[0-9]{1,7}m)$
                      memory:
                        description: A size, such as 512Mi.
                        type: string
                        pattern: ^(?:[1-9][0-9]{0,8}(?:\.[0-9]{1,3})?(?:k|M|G|Ki|Mi|Gi))$
              placementPolicy:
                description: Where the pods run.
                type: object
                properties:
                  nodeSelector:
                    description: Labels that a node must have.
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^(?:(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?)?)$
                  spreadAcross:
                    description: The node labels to spread the pods across, where possible. The default is nodes
                      and zones.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 317
                      pattern: ^(?:(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                    maxItems: 8
                    x-kubernetes-list-type: set
                  tolerations:
                    description: The pods' tolerations.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The taint's key. Leave it out, with Exists, to tolerate every taint.
                          type: string
                          minLength: 1
                          maxLength: 317
                          pattern: ^(?:(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                        operator:
                          description: How the taint is matched. The default is Equal.
                          type: string
                          enum:
                          - Equal
                          - Exists
                        value:
                          description: The taint's value, for Equal.
                          type: string
                          maxLength: 63
                          pattern: ^(?:(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?)?)$
                        effect:
                          description: The taint's effect. The default is every effect.
                          type: string
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                        tolerationSeconds:
                          description: How long a pod stays after a NoExecute taint appears.
                          type: integer
                          format: int32
                    maxItems: 32
                  priorityClassName:
                    description: The pods' PriorityClass.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
              imagePolicy:
                description: Which Envoy runs.
                type: object
                properties:
                  image:
                    description: An image with Envoy at /usr/local/bin/envoy. The default is the controller's envoy.image.
                    type: string
                    minLength: 1
                    maxLength: 512
                    pattern: ^(?:[!-~]+)$
                  pullPolicy:
                    description: The image pull policy.
                    type: string
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                  pullSecrets:
                    description: Secrets in the Gateway's namespace, for all of the pod's images.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 253
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    maxItems: 8
                    x-kubernetes-list-type: set
              servicePolicy:
                description: How traffic reaches the pods.
                type: object
                properties:
                  type:
                    description: The Service's type. The default is LoadBalancer.
                    type: string
                    enum:
                    - LoadBalancer
                    - NodePort
                    - ClusterIP
                  externalTrafficPolicy:
                    description: The default is Local, which keeps the client IP.
                    type: string
                    enum:
                    - Local
                    - Cluster
                  ipFamilies:
                    description: List both for dual stack. The default is the cluster's first family.
                    type: array
                    items:
                      type: string
                      enum:
                      - IPv4
                      - IPv6
                    minItems: 1
                    maxItems: 2
                    x-kubernetes-list-type: set
                  loadBalancerClass:
                    description: The Service's load balancer class. It cannot change once the Service exists.
                    type: string
                    minLength: 1
                    maxLength: 317
                    pattern: ^(?:(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                  sourceRanges:
                    description: The networks that the load balancer lets in.
                    type: array
                    items:
                      type: string
                    maxItems: 256
                  annotations:
                    description: Annotations for the Service. The class's annotations outrank the Gateway's.
                    type: object
                    additionalProperties:
                      type: string
              clientAddressPolicy:
                description: How Envoy learns a client's address behind another proxy.
                type: object
                properties:
                  proxyProtocol:
                    description: Require a PROXY protocol header on every TCP connection.
                    type: boolean
                  trustedHops:
                    description: How many proxies in front of Envoy append to X-Forwarded-For.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 16
                  trustedNetworks:
                    description: The networks of trusted proxies. If this is set, trustedHops is ignored.
                    type: array
                    items:
                      type: string
                    maxItems: 256
                  header:
                    description: The header in which trusted proxies name the client. It replaces X-Forwarded-For.
                    type: string
                    pattern: ^(?:[-A-Za-z0-9]{1,256})$
              protocolPolicy:
                description: What clients may speak beside HTTP/1.1 and HTTP/2.
                type: object
                properties:
                  http3:
                    description: Serve HTTP/3 on the UDP port of each HTTPS listener, and offer it in Alt-Svc. Hosts
                      that validate client certificates stay on TCP. It has no effect if clientAddressPolicy puts
                      Envoy behind a proxy.
                    type: boolean
              overloadPolicy:
                description: When an Envoy turns work away rather than fail.
                type: object
                properties:
                  maxConnections:
                    description: The most client connections of one pod. The default is 1000000.
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 2147483647
                  maxHeap:
                    description: Near this heap size, silent requests and the largest HTTP/2 streams are ended,
                      and then new requests get 503. The default is 80% of the memory limit, or else of the node's
                      memory.
                    type: string
                    pattern: ^(?:[1-9][0-9]{0,8}(?:\.[0-9]{1,3})?(?:k|M|G|Ki|Mi|Gi))$
              drainPolicy:
                description: Sets how long connections drain when a pod stops or a listener changes.
                type: object
                properties:
                  delaySeconds:
                    description: How long a stopping pod keeps serving while load balancers drop it. The default
                      is 65. A rollout also waits this long for each new pod, up to 30 seconds.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 3600
                  timeoutSeconds:
                    description: How long the pod then waits for its connections to end. The default is 60.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 86400
                  listenerSeconds:
                    description: How long the connections of a removed or changed listener may go on. The default
                      is 600.
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 86400
              tracingPolicy:
                description: Sends spans to an OpenTelemetry collector, by OTLP over gRPC. A span's URL has no query.
                type: object
                properties:
                  service:
                    description: A Service in the same namespace. It must take gRPC without TLS, and answer within
                      a second.
                    type: object
                    required:
                    - name
                    - port
                    properties:
                      name:
                        description: The Service's name.
                        type: string
                        minLength: 1
                        maxLength: 253
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      port:
                        description: The Service's port.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 65535
                  extensionService:
                    description: An ExtensionService in the same namespace, instead of service. It can set TLS and
                      a timeout.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  serviceName:
                    description: The service.name of the spans.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[ -~]+)$
                    default: isoline
                  samplesPerMillion:
                    description: How many requests to trace, in steps of 100. A request marked as not sampled is
                      not traced.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 1000000
                    default: 1000000
                  tags:
                    description: Attributes to add to each span.
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The attribute's key.
                          type: string
                          minLength: 1
                          maxLength: 253
                          pattern: ^(?:[ -~]+)$
                        literal:
                          description: A fixed value.
                          type: string
                          minLength: 1
                          maxLength: 253
                          pattern: ^(?:[ -~]+)$
                        requestHeader:
                          description: The header that supplies the value.
                          type: string
                          minLength: 1
                          maxLength: 256
                          pattern: ^(?::?[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    maxItems: 64
              logFormatPolicy:
                description: Formats the access log on Envoy's standard output. Set at most one field. An empty
                  policy gives JSON with the usual fields.
                type: object
                properties:
                  text:
                    description: A line in Envoy's %OPERATOR% syntax.
                    type: string
                    minLength: 1
                    maxLength: 4096
                  jsonFields:
                    description: Each is a known field, an operator in lower case, or NAME=FORMAT.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 512
                    maxItems: 128
              accessLogPolicy:
                description: Sends an entry for each request and TCP connection to a gRPC access log server, whatever
                  accesslog-level says. The entries include the query.
                type: object
                properties:
                  service:
                    description: A Service in the same namespace. It must take gRPC without TLS, and answer within
                      a second.
                    type: object
                    required:
                    - name
                    - port
                    properties:
                      name:
                        description: The Service's name.
                        type: string
                        minLength: 1
                        maxLength: 253
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      port:
                        description: The Service's port.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 65535
                  extensionService:
                    description: An ExtensionService in the same namespace, instead of service. It can set TLS and
                      a timeout.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  logName:
                    description: The name by which the server knows this log.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[ -~]+)$
                    default: isoline
                  requestHeaders:
                    description: Request headers to record beyond the usual ones.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 256
                      pattern: ^(?::?[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    maxItems: 64
                    x-kubernetes-list-type: set
                  responseHeaders:
                    description: Response headers to record beyond the usual ones.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 256
                      pattern: ^(?::?[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    maxItems: 64
                    x-kubernetes-list-type: set
              rateLimitServicePolicy:
                description: The server that decides global rate limits.
                type: object
                properties:
                  service:
                    description: A Service in the same namespace. It must take gRPC without TLS, and answer within
                      a second.
                    type: object
                    required:
                    - name
                    - port
                    properties:
                      name:
                        description: The Service's name.
                        type: string
                        minLength: 1
                        maxLength: 253
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      port:
                        description: The Service's port.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 65535
                  extensionService:
                    description: An ExtensionService in the same namespace, instead of service. It can set TLS and
                      a timeout.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  domain:
                    description: The set of limits to ask about.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[ -~]+)$
                    default: contour
                  failOpen:
                    description: Let requests through when the server does not answer.
                    type: boolean
                  limitHeaders:
                    description: Add X-RateLimit headers to responses.
                    type: boolean
                  resourceExhausted:
                    description: Give limited gRPC calls RESOURCE_EXHAUSTED in place of UNAVAILABLE.
                    type: boolean
              tenantPolicy:
                description: What the owners of this class's Gateways may choose. Only a GatewayClass's parameters
                  can set it.
                type: object
                properties:
                  allow:
                    description: Image allows imagePolicy. Scheduling allows tolerations, priorityClassName and
                      replacing the class's nodeSelector. Exposure allows replacing the class's Service type, loadBalancerClass
                      and sourceRanges.
                    type: array
                    items:
                      type: string
                      enum:
                      - Image
                      - Scheduling
                      - Exposure
                    x-kubernetes-list-type: set
                  metadataDomains:
                    description: A Gateway's owner may put labels and annotations of these domains on its pods,
                      ServiceAccount and Service, even if a load balancer or a DNS controller acts on them.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 253
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    maxItems: 64
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routepolicies.isoline.dev
spec:
  group: isoline.dev
  names:
    kind: RoutePolicy
    plural: routepolicies
    singular: routepolicy
    categories:
    - isoline
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A RoutePolicy protects and tunes its targets, and the rules that name it in an ExtensionRef
          filter.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What happens to the requests of the policy's targets, and of each rule that names it.
            type: object
            properties:
              targetRefs:
                description: The Gateways, ListenerSets, listeners, routes and rules that the policy covers.
                type: array
                items:
                  description: An object of the policy's namespace.
                  type: object
                  required:
                  - kind
                  - name
                  properties:
                    group:
                      description: The object's API group.
                      type: string
                      enum:
                      - gateway.networking.k8s.io
                      default: gateway.networking.k8s.io
                    kind:
                      description: The object's kind.
                      type: string
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                    name:
                      description: The object's name.
                      type: string
                      minLength: 1
                      maxLength: 253
                    sectionName:
                      description: The name of one listener or rule. The default is all of them.
                      type: string
                      minLength: 1
                      maxLength: 253
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                maxItems: 16
              exceptions:
                description: The parts of the targets that the policy does not cover.
                type: array
                items:
                  description: A part of a target that the policy does not cover.
                  type: object
                  required:
                  - kind
                  - name
                  properties:
                    kind:
                      description: The object's kind.
                      type: string
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      - HTTPProxy
                      - Ingress
                    namespace:
                      description: The object's namespace. The default is the policy's.
                      type: string
                      minLength: 1
                      maxLength: 63
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                    name:
                      description: The object's name.
                      type: string
                      minLength: 1
                      maxLength: 253
                    sectionName:
                      description: The name of one listener or rule. The default is all of them.
                      type: string
                      minLength: 1
                      maxLength: 253
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                maxItems: 1024
              ipAllowPolicy:
                description: Only these clients get in. Others get 403.
                type: array
                items:
                  description: A range of client addresses.
                  type: object
                  required:
                  - source
                  - cidr
                  properties:
                    source:
                      description: Peer tests the other end of the connection. Remote honours PROXY protocol and
                        trusted hops.
                      type: string
                      enum:
                      - Peer
                      - Remote
                    cidr:
                      description: A network, or one address.
                      type: string
              ipDenyPolicy:
                description: These clients get 403.
                type: array
                items:
                  description: A range of client addresses.
                  type: object
                  required:
                  - source
                  - cidr
                  properties:
                    source:
                      description: Peer tests the other end of the connection. Remote honours PROXY protocol and
                        trusted hops.
                      type: string
                      enum:
                      - Peer
                      - Remote
                    cidr:
                      description: A network, or one address.
                      type: string
              clientCertificatePolicy:
                description: Requires a client certificate that the listener has verified. Other clients get 400.
                type: object
                properties:
                  optional:
                    description: Let clients in without a certificate, and only set the headers.
                    type: boolean
                  subjectPattern:
                    description: An RE2 expression that the whole RFC 2253 subject must match. Other clients get
                      403.
                    type: string
                    minLength: 1
                    maxLength: 1024
                  redirectURL:
                    description: Where to redirect the client in place of the 400.
                    type: string
                    minLength: 1
                    maxLength: 2048
                    pattern: ^(?:[!-~]+)$
                  headers:
                    description: Request headers that describe the client's certificate. The client's own copies
                      are removed.
                    type: object
                    properties:
                      verification:
                        description: 'The header for the result: SUCCESS, NONE, or a text that starts with FAILED.'
                        type: string
                        minLength: 1
                        maxLength: 256
                        pattern: ^(?:[-_A-Za-z0-9]+)$
                      subject:
                        description: The header for the subject, in RFC 2253 form.
                        type: string
                        minLength: 1
                        maxLength: 256
                        pattern: ^(?:[-_A-Za-z0-9]+)$
                      issuer:
                        description: The header for the issuer, in RFC 2253 form.
                        type: string
                        minLength: 1
                        maxLength: 256
                        pattern: ^(?:[-_A-Za-z0-9]+)$
                      certificate:
                        description: The header for the certificate, as percent-encoded PEM.
                        type: string
                        minLength: 1
                        maxLength: 256
                        pattern: ^(?:[-_A-Za-z0-9]+)$
              apiKeyPolicy:
                description: Requires an API key from a Secret.
                type: object
                required:
                - secretName
                properties:
                  secretName:
                    description: A Secret of the same namespace. Each entry has a client's name, and its keys, one
                      on each line.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  header:
                    description: The request header that carries the key. In Authorization, it may follow "Bearer
                      ".
                    type: string
                    minLength: 1
                    maxLength: 256
                    pattern: ^(?:[-_A-Za-z0-9]+)$
                    default: x-api-key
                  clientHeader:
                    description: A request header to set to the client's name. The client's own copies are removed.
                    type: string
                    minLength: 1
                    maxLength: 256
                    pattern: ^(?:[-_A-Za-z0-9]+)$
                  forwardKey:
                    description: Pass the key on to the backend and to authorization servers.
                    type: boolean
              basicAuthPolicy:
                description: Requires a user's name and password, by HTTP basic authentication.
                type: object
                required:
                - secretName
                properties:
                  secretName:
                    description: A Secret of the same namespace, whose entry auth is an htpasswd file.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  entryPerUser:
                    description: Read each user's hash from an entry with the user's name, instead of from auth.
                    type: boolean
                  realm:
                    description: The name under which browsers remember the password.
                    type: string
                    maxLength: 256
                    pattern: ^(?:[ !#-\[\]-~]*)$
                    default: Restricted
                  userHeader:
                    description: A request header to set to the user's name. The client's own copies are removed.
                    type: string
                    minLength: 1
                    maxLength: 256
                    pattern: ^(?:[-_A-Za-z0-9]+)$
                  forwardPassword:
                    description: Pass the Authorization header on to the backend.
                    type: boolean
                  exemptClients:
                    description: Addresses and networks that need no password.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 64
                    maxItems: 1024
              oidcPolicy:
                description: Requires users to log in at an OpenID Connect provider. Register https://HOST/.isoline/login/NAMESPACE/POLICY/callback
                  there as the redirect URI.
                type: object
                required:
                - issuer
                - clientID
                - secretName
                properties:
                  issuer:
                    description: The provider's URL, exactly as its tokens have it. Envoy discovers the endpoints
                      from it.
                    type: string
                    minLength: 1
                    maxLength: 1024
                    pattern: ^(?:https?://[!"$->@-~]+)$
                  clientID:
                    description: The ID that the provider has given this application.
                    type: string
                    minLength: 1
                    maxLength: 256
                    pattern: ^(?:[!-~]+)$
                  secretName:
                    description: A Secret of the same namespace, whose entry client-secret has the application's
                      secret.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  scopes:
                    description: The scopes to ask for besides openid, by default email and profile. Some providers
                      give a refresh token only for offline_access.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 256
                      pattern: ^(?:[!-~]+)$
                    maxItems: 32
                    x-kubernetes-list-type: set
                  claimHeaders:
                    description: Claims to pass on to the backend.
                    type: array
                    items:
                      description: A request header that tells the backend a claim. The client's own copies are
                        removed.
                      type: object
                      required:
                      - claim
                      - header
                      properties:
                        claim:
                          description: The claim's name. Dots select nested claims, unless the name has a slash.
                          type: string
                          minLength: 1
                          maxLength: 256
                          pattern: ^(?:[!-~]*/[!-~]*|[!-\-0-~]+(?:\.[!-\-0-~]+)*)$
                        header:
                          description: The request header to set.
                          type: string
                          minLength: 1
                          maxLength: 256
                          pattern: ^(?:[-_A-Za-z0-9]+)$
                    maxItems: 32
                  forwardAccessToken:
                    description: Pass the access token on to the backend, in the Authorization header.
                    type: boolean
                  additionalOrigins:
                    description: Other origins that Envoy may call, if the token or UserInfo endpoint is not at
                      the issuer's.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 300
                      pattern: ^(?:https?://[!"$-.0->@-~]+)$
                    maxItems: 4
                    x-kubernetes-list-type: set
                  validation:
                    description: Verifies the provider's certificate against a private CA.
                    type: object
                    required:
                    - caSecret
                    - subjectName
                    properties:
                      caSecret:
                        description: The Secret whose ca.crt holds the CA certificates, as name or namespace/name.
                        type: string
                        minLength: 1
                        maxLength: 317
                      subjectName:
                        description: A DNS name that the certificate must have.
                        type: string
                        minLength: 1
                        maxLength: 250
                      subjectNames:
                        description: The certificate must have one of these names. The first must equal subjectName.
                        type: array
                        items:
                          type: string
                        minItems: 1
                        maxItems: 8
              jwtProviders:
                description: The issuers of JSON Web Tokens. If there is only one, every request needs its token.
                type: array
                items:
                  description: An issuer of JSON Web Tokens. Set exactly one source of keys.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The name by which routes require this provider.
                      type: string
                      minLength: 1
                    default:
                      description: Require this provider's token unless the route names another provider.
                      type: boolean
                    issuer:
                      description: The iss claim that a token must have.
                      type: string
                    audiences:
                      description: A token's aud claim must hold one of these.
                      type: array
                      items:
                        type: string
                    remoteJWKS:
                      description: Keys that Envoy fetches.
                      type: object
                      required:
                      - uri
                      properties:
                        uri:
                          description: An http or https URL.
                          type: string
                          minLength: 1
                        validation:
                          description: How a server's certificate is verified.
                          type: object
                          required:
                          - caSecret
                          - subjectName
                          properties:
                            caSecret:
                              description: The Secret whose ca.crt holds the CA certificates, as name or namespace/name.
                              type: string
                              minLength: 1
                              maxLength: 317
                            subjectName:
                              description: A DNS name that the certificate must have.
                              type: string
                              minLength: 1
                              maxLength: 250
                            subjectNames:
                              description: The certificate must have one of these names. The first must equal subjectName.
                              type: array
                              items:
                                type: string
                              minItems: 1
                              maxItems: 8
                        timeout:
                          description: The time limit of a fetch. The default is 1s.
                          type: string
                          pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+)$"
                        cacheDuration:
                          description: How long fetched keys are kept. The default is 10m.
                          type: string
                          pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+)$"
                        dnsLookupFamily:
                          description: The IP family that the URL's host is resolved to.
                          type: string
                          enum:
                          - auto
                          - v4
                          - v6
                    localJWKS:
                      description: Keys in a Secret of the same namespace.
                      type: object
                      required:
                      - secretName
                      - key
                      properties:
                        secretName:
                          description: The Secret's name.
                          type: string
                          minLength: 1
                        key:
                          description: The entry that holds the key set.
                          type: string
                          minLength: 1
                    forwardJWT:
                      description: Pass the token on to the backend.
                      type: boolean
                    claimHeaders:
                      description: Claims to pass on to the backend.
                      type: array
                      items:
                        description: A request header that tells the backend a claim. The client's own copies are
                          removed.
                        type: object
                        required:
                        - claim
                        - header
                        properties:
                          claim:
                            description: The claim's name. Dots select nested claims, unless the name has a slash.
                            type: string
                            minLength: 1
                            maxLength: 256
                            pattern: ^(?:[!-~]*/[!-~]*|[!-\-0-~]+(?:\.[!-\-0-~]+)*)$
                          header:
                            description: The request header to set.
                            type: string
                            minLength: 1
                            maxLength: 256
                            pattern: ^(?:[-_A-Za-z0-9]+)$
                      maxItems: 32
              jwtVerificationPolicy:
                description: Chooses which provider's token is required, instead of the default provider's.
                type: object
                properties:
                  require:
                    description: The name of a provider.
                    type: string
                  disabled:
                    description: Require no token.
                    type: boolean
              authorization:
                description: An external server that must allow each request.
                type: object
                properties:
                  extensionRef:
                    description: Names an ExtensionService.
                    type: object
                    properties:
                      apiVersion:
                        description: If set, this must be projectcontour.io/v1alpha1.
                        type: string
                        minLength: 1
                      namespace:
                        description: The ExtensionService's namespace. The default is this object's.
                        type: string
                        minLength: 1
                      name:
                        description: The ExtensionService's name.
                        type: string
                        minLength: 1
                  serviceType:
                    description: The server's protocol.
                    type: string
                    enum:
                    - http
                    - grpc
                    default: grpc
                  httpSettings:
                    description: Settings for a server whose serviceType is http.
                    type: object
                    properties:
                      pathPrefix:
                        description: A prefix for the path that the server gets.
                        type: string
                      allowedAuthorizationHeaders:
                        description: Request headers that the server sees.
                        type: array
                        items:
                          description: Picks headers by name. Set exactly one form.
                          type: object
                          properties:
                            exact:
                              description: Matches the whole name.
                              type: string
                            prefix:
                              description: Matches the start of the name.
                              type: string
                            suffix:
                              description: Matches the end of the name.
                              type: string
                            contains:
                              description: Matches any part of the name.
                              type: string
                            ignoreCase:
                              description: Compare without regard to case.
                              type: boolean
                      allowedUpstreamHeaders:
                        description: Headers of the server's answer that the backend sees.
                        type: array
                        items:
                          description: Picks headers by name. Set exactly one form.
                          type: object
                          properties:
                            exact:
                              description: Matches the whole name.
                              type: string
                            prefix:
                              description: Matches the start of the name.
                              type: string
                            suffix:
                              description: Matches the end of the name.
                              type: string
                            contains:
                              description: Matches any part of the name.
                              type: string
                            ignoreCase:
                              description: Compare without regard to case.
                              type: boolean
                  authPolicy:
                    description: How external authorization applies.
                    type: object
                    properties:
                      disabled:
                        description: Skip the check.
                        type: boolean
                      context:
                        description: Entries that a gRPC server gets with each check.
                        type: object
                        additionalProperties:
                          type: string
                  responseTimeout:
                    description: The time limit of a check. The default is the ExtensionService's, or else 200ms.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
                  failOpen:
                    description: Let requests through when the server fails.
                    type: boolean
                  withRequestBody:
                    description: Sends the request's body with the check.
                    type: object
                    properties:
                      maxRequestBytes:
                        description: The most bytes of the body to send.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 2147483647
                        default: 1024
                      allowPartialMessage:
                        description: Send the start of a longer body, rather than answer 413.
                        type: boolean
                      packAsBytes:
                        description: Send the body as bytes rather than text.
                        type: boolean
              forwardAuthPolicy:
                description: Asks a server such as oauth2-proxy or Authelia about each request, with its headers
                  and no body. A 2xx answer lets the request in. The client gets a 401 or a 403 as it is, and 500
                  for anything else. The variables are ${scheme}, ${host}, ${hostname}, ${path} (with the query),
                  ${escapedPath}, ${method}, ${clientAddress} and ${header.NAME}.
                type: object
                required:
                - url
                properties:
                  url:
                    description: The server's URL. Its path and query may hold variables. Write a Service as NAME.NAMESPACE.svc.
                    type: string
                    minLength: 1
                    maxLength: 2048
                    pattern: ^(?:https?://[!"$-~]+)$
                  method:
                    description: The method to ask with.
                    type: string
                    enum:
                    - GET
                    - HEAD
                    - POST
                    - PUT
                    - PATCH
                    - DELETE
                    - OPTIONS
                    default: GET
                  signInURL:
                    description: Where to redirect the client in place of a 401. It may hold variables.
                    type: string
                    minLength: 1
                    maxLength: 2048
                    pattern: ^(?:[!-~]+)$
                  requestHeaders:
                    description: Headers to send the server. They replace any others of the same name.
                    type: array
                    items:
                      description: A header for a server that the proxy calls.
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The header's name.
                          type: string
                          minLength: 1
                          maxLength: 256
                          pattern: ^(?:[-_A-Za-z0-9]+)$
                        value:
                          description: The value, which may hold variables such as ${host}. An empty value removes
                            the header.
                          type: string
                          maxLength: 4096
                          pattern: ^(?:[ -~]*)$
                    maxItems: 64
                  identityHeaders:
                    description: Headers of the server's answer that the backend gets. The client's own copies are
                      removed.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 256
                      pattern: ^(?:[-_A-Za-z0-9]+)$
                    maxItems: 64
                  cookiesOnErrors:
                    description: Whether the cookies that the server sets also go with responses of 400 and above.
                    type: boolean
                    default: true
                  exemptClients:
                    description: Addresses and networks that skip this check.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 64
                    maxItems: 1024
                  timeout:
                    description: How long to wait for the server.
                    type: string
                    pattern: ^(?:(?:[0-9]{1,5}(?:h|ms|m|s)){1,4})$
                    default: 10s
                  validation:
                    description: Verifies the server's certificate against a private CA.
                    type: object
                    required:
                    - caSecret
                    - subjectName
                    properties:
                      caSecret:
                        description: The Secret whose ca.crt holds the CA certificates, as name or namespace/name.
                        type: string
                        minLength: 1
                        maxLength: 317
                      subjectName:
                        description: A DNS name that the certificate must have.
                        type: string
                        minLength: 1
                        maxLength: 250
                      subjectNames:
                        description: The certificate must have one of these names. The first must equal subjectName.
                        type: array
                        items:
                          type: string
                        minItems: 1
                        maxItems: 8
                  skipVerification:
                    description: Accept any certificate. This is allowed only for a Service.
                    type: boolean
              accessPolicy:
                description: Allows requests by their method, and by the token that jwtProviders or oidcPolicy has
                  verified.
                type: object
                required:
                - allow
                properties:
                  allow:
                    description: A request must meet one of these rules, or it gets 403.
                    type: array
                    items:
                      description: Requests that meet all that is set here.
                      type: object
                      properties:
                        methods:
                          description: The request must have one of these methods.
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 32
                            pattern: ^(?:[A-Z][-A-Z]*)$
                          maxItems: 16
                          x-kubernetes-list-type: set
                        scopes:
                          description: The token must have all of these scopes, in its scope or scp claim.
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 256
                            pattern: ^(?:[!-~]+)$
                          maxItems: 16
                          x-kubernetes-list-type: set
                        claims:
                          description: The token must match all of these claims.
                          type: array
                          items:
                            description: A claim that must be one of some values, or be a list that has one.
                            type: object
                            required:
                            - claim
                            - values
                            properties:
                              claim:
                                description: The claim's name. Dots select nested claims, unless the name has a
                                  slash.
                                type: string
                                minLength: 1
                                maxLength: 256
                                pattern: ^(?:[!-~]*/[!-~]*|[!-\-0-~]+(?:\.[!-\-0-~]+)*)$
                              values:
                                description: The claim must have one of these values. Put numbers and booleans in
                                  quotes.
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 1024
                                minItems: 1
                                maxItems: 64
                          maxItems: 16
                    minItems: 1
                    maxItems: 32
              csrfPolicy:
                description: Refuses POST, PUT, PATCH and DELETE requests that a page of another origin makes.
                type: object
                properties:
                  additionalOrigins:
                    description: Other origins that may send such requests. With several policies, each must list
                      the origin.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 300
                      pattern: ^(?:https?://[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*(?::[0-9]{1,5})?)$
                    maxItems: 64
                    x-kubernetes-list-type: set
              rateLimitPolicy:
                description: Limits the rate of requests.
                type: object
                properties:
                  local:
                    description: A limit that each Envoy counts by itself.
                    type: object
                    required:
                    - requests
                    - unit
                    properties:
                      requests:
                        description: How many requests are allowed in each unit of time.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 2147483647
                      unit:
                        description: The unit of time.
                        type: string
                        enum:
                        - second
                        - minute
                        - hour
                      burst:
                        description: How many extra requests may come at once.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 2147483647
                      responseStatusCode:
                        description: The status of a refusal. The default is 429.
                        type: integer
                        format: int32
                        minimum: 400
                        maximum: 599
                      responseHeadersToAdd:
                        description: Headers to set on a refusal.
                        type: array
                        items:
                          description: A header to set.
                          type: object
                          required:
                          - name
                          - value
                          properties:
                            name:
                              description: The header's name.
                              type: string
                              minLength: 1
                            value:
                              description: The value, which may hold variables such as %REQ(x-id)%.
                              type: string
                              minLength: 1
                      per:
                        description: Gives each client its own limit. Set exactly one field.
                        type: object
                        properties:
                          clientAddress:
                            description: Counts each IPv4 address or IPv6 /64. It honours PROXY protocol and trusted
                              hops.
                            type: object
                            properties:
                              exemptClients:
                                description: Addresses and networks that have no limit.
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 64
                                maxItems: 1024
                          header:
                            description: Counts each value of a request header, as the client sent it.
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                description: The header's name.
                                type: string
                                minLength: 1
                                maxLength: 256
                                pattern: ^(?:[-_A-Za-z0-9]+)$
                          credential:
                            description: Counts each API key's client, basic auth user or token subject. It uses
                              this policy's own check of credentials, or else the outermost namespace's.
                            type: object
                            properties: {}
                  global:
                    description: A limit that the rate-limit service counts across all Envoys.
                    type: object
                    properties:
                      disabled:
                        description: Do not use the descriptors that would be inherited.
                        type: boolean
                      descriptors:
                        description: What the service counts each request under.
                        type: array
                        items:
                          description: What the rate-limit service counts a request under.
                          type: object
                          required:
                          - entries
                          properties:
                            entries:
                              description: The descriptor's entries, in order. Each sets exactly one field.
                              type: array
                              items:
                                description: One key and value. Set exactly one kind.
                                type: object
                                properties:
                                  genericKey:
                                    description: A fixed entry.
                                    type: object
                                    required:
                                    - value
                                    properties:
                                      key:
                                        description: The entry's key. The default is generic_key.
                                        type: string
                                      value:
                                        description: The entry's value.
                                        type: string
                                        minLength: 1
                                  requestHeader:
                                    description: An entry with a header's value. Without that header, the descriptor
                                      is not sent.
                                    type: object
                                    required:
                                    - headerName
                                    - descriptorKey
                                    properties:
                                      headerName:
                                        description: The header's name.
                                        type: string
                                        minLength: 1
                                      descriptorKey:
                                        description: The entry's key.
                                        type: string
                                        minLength: 1
                                  requestHeaderValueMatch:
                                    description: An entry with the key header_match, for requests whose headers
                                      pass a test.
                                    type: object
                                    required:
                                    - value
                                    properties:
                                      headers:
                                        description: The tests, which must all pass.
                                        type: array
                                        items:
                                          description: A test of one request header. The first of its forms that
                                            is set counts.
                                          type: object
                                          required:
                                          - name
                                          properties:
                                            name:
                                              description: The header's name, in any case.
                                              type: string
                                              minLength: 1
                                            present:
                                              description: The header must be there.
                                              type: boolean
                                            notpresent:
                                              description: The header must be absent.
                                              type: boolean
                                            contains:
                                              description: The value must contain this.
                                              type: string
                                            notcontains:
                                              description: The header must be there, with a value that does not
                                                contain this.
                                              type: string
                                            exact:
                                              description: The value must be this.
                                              type: string
                                            notexact:
                                              description: The header must be there, with another value than this.
                                              type: string
                                            regex:
                                              description: An RE2 expression that the whole value must match.
                                              type: string
                                            ignoreCase:
                                              description: Compare without regard to case. It does not apply to
                                                regex.
                                              type: boolean
                                            treatMissingAsEmpty:
                                              description: 'For notexact and notcontains: an absent header counts
                                                as an empty one.'
                                              type: boolean
                                        minItems: 1
                                      expectMatch:
                                        description: If false, the entry is for the requests that fail the test.
                                        type: boolean
                                        default: true
                                      value:
                                        description: The entry's value.
                                        type: string
                                        minLength: 1
                                  remoteAddress:
                                    description: An entry with the key remote_address and the client's address.
                                    type: object
                                    properties: {}
                              minItems: 1
                        minItems: 1
              requestBodyPolicy:
                description: Limits the upload size, without buffering.
                type: object
                required:
                - maxBytes
                properties:
                  maxBytes:
                    description: The largest body allowed, in bytes. A larger request gets 413.
                    type: integer
                    format: int64
                    minimum: 1
                    maximum: 9007199254740991
              externalProcessingPolicy:
                description: Sends each request to a server that may refuse or change it. If it fails, so does the
                  request.
                type: object
                required:
                - extensionRef
                properties:
                  extensionRef:
                    description: An ExtensionService that speaks Envoy's ext_proc protocol. Its response timeout
                      is for each message.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The ExtensionService's name.
                        type: string
                        minLength: 1
                        maxLength: 253
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      namespace:
                        description: Its namespace, by default the policy's. Another namespace needs a ReferenceGrant.
                        type: string
                        minLength: 1
                        maxLength: 63
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                  request:
                    description: What the server gets of a request.
                    type: string
                    enum:
                    - Headers
                    - BufferedBody
                    - StreamedBody
                    default: Headers
                  response:
                    description: What the server gets of a response.
                    type: string
                    enum:
                    - None
                    - Headers
                    - BufferedBody
                    - StreamedBody
                    default: None
              corsPolicy:
                description: Lets pages of other origins call this host.
                type: object
                required:
                - allowOrigin
                - allowMethods
                properties:
                  allowOrigin:
                    description: The allowed origins. Each is *, an origin, or an RE2 expression.
                    type: array
                    items:
                      type: string
                    minItems: 1
                  allowMethods:
                    description: The methods that allowed origins may use.
                    type: array
                    items:
                      type: string
                      pattern: ^(?:[-a-zA-Z0-9!#$%&'*+.^_`|~]+(?:[, ]+[-a-zA-Z0-9!#$%&'*+.^_`|~]+)*)$
                    minItems: 1
                  allowHeaders:
                    description: The request headers that allowed origins may send.
                    type: array
                    items:
                      type: string
                      pattern: ^(?:[-a-zA-Z0-9!#$%&'*+.^_`|~]+(?:[, ]+[-a-zA-Z0-9!#$%&'*+.^_`|~]+)*)$
                    minItems: 1
                  exposeHeaders:
                    description: The response headers that allowed origins may read.
                    type: array
                    items:
                      type: string
                      pattern: ^(?:[-a-zA-Z0-9!#$%&'*+.^_`|~]+(?:[, ]+[-a-zA-Z0-9!#$%&'*+.^_`|~]+)*)$
                    minItems: 1
                  allowCredentials:
                    description: Whether allowed origins may send cookies and other credentials.
                    type: boolean
                  allowPrivateNetwork:
                    description: Whether pages on public networks may call a private address.
                    type: boolean
                  maxAge:
                    description: How long a browser may keep a preflight's answer.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|0)$"
                  everyResponse:
                    description: Put all the headers on every response to an allowed origin, and answer its every
                      OPTIONS with 204. An allowed origin of * is then sent as it is, also for a request that has
                      no Origin.
                    type: boolean
              cookieRewritePolicies:
                description: Changes the attributes of cookies that the backend sets.
                type: array
                items:
                  description: Changes to the attributes of one cookie that responses set.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The cookie's name.
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^(?:[^()<>@,;:\\"/\[\]?={} \x00-\x1f\x7f]+)$
                    pathRewrite:
                      description: Sets the Path attribute.
                      type: object
                      required:
                      - value
                      properties:
                        value:
                          description: The new path.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^(?:[^;\x00-\x1f\x7f]+)$
                    domainRewrite:
                      description: Sets the Domain attribute.
                      type: object
                      required:
                      - value
                      properties:
                        value:
                          description: The new domain.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    secure:
                      description: Adds or removes the Secure attribute.
                      type: boolean
                    sameSite:
                      description: Sets the SameSite attribute.
                      type: string
                      enum:
                      - Strict
                      - Lax
                      - None
              directResponsePolicy:
                description: Answers without a backend.
                type: object
                required:
                - statusCode
                properties:
                  statusCode:
                    description: The status to answer with.
                    type: integer
                    format: int32
                    minimum: 200
                    maximum: 599
                  body:
                    description: The response's body, of up to 4096 bytes.
                    type: string
              redirectPolicy:
                description: 'Answers with a redirect: to url, or else to the request''s own URL with the parts
                  that are set here.'
                type: object
                properties:
                  statusCode:
                    description: The status. Without url, it must be 301, 302, 303, 307 or 308.
                    type: integer
                    format: int32
                    minimum: 300
                    maximum: 308
                    default: 302
                  url:
                    description: The exact value of the Location header.
                    type: string
                    minLength: 1
                    maxLength: 4096
                    pattern: ^(?:[!-~]*)$
                  scheme:
                    description: The new scheme. The port becomes that scheme's default.
                    type: string
                    enum:
                    - http
                    - https
                  hostname:
                    description: The new host. It replaces the request's port too.
                    type: string
                    minLength: 1
                    maxLength: 253
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  port:
                    description: The new port.
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 65535
                  path:
                    description: The new path.
                    type: string
                    minLength: 1
                    maxLength: 4096
                    pattern: ^(?:[!-~]*)$
                  removeQuery:
                    description: Leave out the request's query.
                    type: boolean
                  removeTrailingSlash:
                    description: Leave out a slash that ends the request's URL.
                    type: boolean
              pathRewritePolicy:
                description: Replaces the path that the backend gets, or that of this policy's redirect. The query
                  stays.
                type: object
                required:
                - regex
                - replacement
                properties:
                  regex:
                    description: An RE2 expression. A path that it does not match as a whole is neither changed
                      nor redirected.
                    type: string
                    minLength: 1
                    maxLength: 4096
                  replacement:
                    description: The new path, with $1 to $9 for the groups. If empty, a redirect goes to / and
                      a rewrite is off.
                    type: string
                    minLength: 1
                    maxLength: 4096
                    pattern: ^(?:[!-~]*)$
              compressionPolicy:
                description: Compresses text responses of 30 bytes or more, for clients that accept the algorithm.
                type: object
                properties:
                  algorithm:
                    description: The algorithm. Use disabled to turn off compression that the rule would inherit.
                    type: string
                    enum:
                    - gzip
                    - brotli
                    - zstd
                    - disabled
                    default: gzip
              errorPagePolicy:
                description: Replaces the bodies of error responses, the backend's and the proxy's own.
                type: object
                required:
                - pages
                properties:
                  pages:
                    description: The pages. Each needs either configMap or service, and a status can have only one
                      page.
                    type: array
                    items:
                      description: The body for some statuses. Set exactly one of configMap and service.
                      type: object
                      required:
                      - statuses
                      properties:
                        statuses:
                          description: The statuses of the responses that get the page.
                          type: array
                          items:
                            type: integer
                            format: int32
                            minimum: 400
                            maximum: 599
                          minItems: 1
                          maxItems: 200
                        configMap:
                          description: A page in a ConfigMap of the same namespace.
                          type: object
                          required:
                          - name
                          - key
                          properties:
                            name:
                              description: The ConfigMap's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                              pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                            key:
                              description: 'The entry that holds the page: text of up to 256 KiB, which is sent
                                as it is.'
                              type: string
                              minLength: 1
                              maxLength: 253
                        service:
                          description: A page that a Service of the same namespace serves over plain HTTP. It is
                            fetched for each error.
                          type: object
                          required:
                          - name
                          - port
                          properties:
                            name:
                              description: The Service's name.
                              type: string
                              minLength: 1
                              maxLength: 253
                              pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                            port:
                              description: The Service's port.
                              type: integer
                              format: int32
                              minimum: 1
                              maximum: 65535
                            path:
                              description: The path to ask for.
                              type: string
                              minLength: 1
                              maxLength: 1024
                              pattern: ^(?:/[!"$-~]*)$
                              default: /
                            requestHeaders:
                              description: Headers for the Service. Values can hold ${status} and the variables
                                of forwardAuthPolicy.
                              type: array
                              items:
                                description: A header for a server that the proxy calls.
                                type: object
                                required:
                                - name
                                properties:
                                  name:
                                    description: The header's name.
                                    type: string
                                    minLength: 1
                                    maxLength: 256
                                    pattern: ^(?:[-_A-Za-z0-9]+)$
                                  value:
                                    description: The value, which may hold variables such as ${host}. An empty value
                                      removes the header.
                                    type: string
                                    maxLength: 4096
                                    pattern: ^(?:[ -~]*)$
                              maxItems: 64
                            setsStatus:
                              description: The client gets the status of the Service's answer. Otherwise an answer
                                other than 200 is ignored.
                              type: boolean
                        contentType:
                          description: The page's Content-Type. The default is the Service's own, or else HTML in
                            UTF-8.
                          type: string
                          minLength: 1
                          maxLength: 256
                          pattern: ^(?:[-+.A-Za-z0-9]+/[-+.A-Za-z0-9]+(;[ -~]*[!-~])?)$
                    minItems: 1
                    maxItems: 16
              faultInjectionPolicy:
                description: Slows or fails requests on purpose, to test their clients. Set delay, abort or both.
                type: object
                properties:
                  delay:
                    description: Holds a share of the requests before they go on.
                    type: object
                    required:
                    - duration
                    - percentage
                    properties:
                      duration:
                        description: How long to hold a request. A delay beyond the stream idle timeout ends in
                          504.
                        type: string
                        pattern: ^(?:(?:[0-9]{1,5}(?:h|ms|m|s)){1,4})$
                      percentage:
                        description: The percentage of requests to hold.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 100
                  abort:
                    description: Answers a share of the requests with an error, after any delay.
                    type: object
                    required:
                    - status
                    - percentage
                    properties:
                      status:
                        description: The HTTP status. A gRPC client gets the code that gRPC maps it to.
                        type: integer
                        format: int32
                        minimum: 400
                        maximum: 599
                      percentage:
                        description: The percentage of requests to answer.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 100
              loadBalancerPolicy:
                description: Sets how Envoy picks among one backend's endpoints.
                type: object
                properties:
                  strategy:
                    description: The strategy is RoundRobin (the default), WeightedLeastRequest, Random, Cookie
                      or RequestHash.
                    type: string
                  requestHashPolicies:
                    description: The parts of a request that RequestHash hashes.
                    type: array
                    items:
                      description: One part of a request to hash. Set exactly one source.
                      type: object
                      properties:
                        terminal:
                          description: If the request has this part, the later entries are skipped.
                          type: boolean
                        headerHashOptions:
                          description: Hash a request header.
                          type: object
                          required:
                          - headerName
                          properties:
                            headerName:
                              description: The header's name.
                              type: string
                              minLength: 1
                        queryParameterHashOptions:
                          description: Hash a query parameter.
                          type: object
                          required:
                          - parameterName
                          properties:
                            parameterName:
                              description: The parameter's name, which is read in lower case.
                              type: string
                              minLength: 1
                            keepCase:
                              description: Do not turn the name into lower case.
                              type: boolean
                        hashSourceIP:
                          description: Hash the client's address.
                          type: boolean
                        cookieHashOptions:
                          description: Hash a cookie that the client already has.
                          type: object
                          required:
                          - cookieName
                          properties:
                            cookieName:
                              description: The cookie's name.
                              type: string
                              minLength: 1
                        hashPath:
                          description: Hash the path, without the query.
                          type: boolean
              slowStartPolicy:
                description: Raises a new endpoint's traffic gradually. It works only with RoundRobin and WeightedLeastRequest.
                type: object
                required:
                - window
                properties:
                  window:
                    description: How long the endpoint takes to reach its full share.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+)$"
                  aggression:
                    description: At 1.0 the traffic grows linearly. A higher value gives the endpoint its traffic
                      sooner.
                    type: string
                    pattern: ^(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)$
                    default: '1.0'
                  minWeightPercent:
                    description: The percentage of its full share that the endpoint starts with.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 100
                    default: 10
              healthCheckPolicy:
                description: Checks each endpoint with a request. Set either path or grpc.
                type: object
                properties:
                  intervalSeconds:
                    description: The time between checks. The default is 10.
                    type: integer
                    format: int32
                  timeoutSeconds:
                    description: The time limit of a check. The default is 2.
                    type: integer
                    format: int32
                  unhealthyThresholdCount:
                    description: How many failures in a row take an endpoint out. The default is 3.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  healthyThresholdCount:
                    description: How many passes in a row bring an endpoint back. The default is 2.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  path:
                    description: The path to GET.
                    type: string
                  host:
                    description: The Host header. The default is contour-envoy-healthcheck.
                    type: string
                  expectedStatuses:
                    description: The ranges of statuses that count as healthy. The default is only 200.
                    type: array
                    items:
                      description: A range of HTTP statuses.
                      type: object
                      required:
                      - start
                      - end
                      properties:
                        start:
                          description: The first status in the range.
                          type: integer
                          format: int32
                          minimum: 100
                          maximum: 599
                        end:
                          description: The first status after the range.
                          type: integer
                          format: int32
                          minimum: 101
                          maximum: 600
                  grpc:
                    description: Calls grpc.health.v1.Health/Check. The backends then get all requests over HTTP/2.
                    type: object
                    properties:
                      service:
                        description: The service to ask about. The default is the whole server.
                        type: string
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
                  port:
                    description: The Service port to check. The default is the backend's port.
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 65535
              outlierDetectionPolicy:
                description: Ejects an endpoint for a while when its requests keep failing.
                type: object
                properties:
                  consecutiveServerErrors:
                    description: How many 5xx answers, time-outs and connection failures in a row eject an endpoint.
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 2147483647
                    default: 5
                  interval:
                    description: How often ejected endpoints are checked for return.
                    type: string
                    pattern: ^(?:(?:[0-9]{1,5}(?:h|ms|m|s)){1,4})$
                    default: 10s
                  baseEjectionTime:
                    description: How long an ejection lasts. It is multiplied by the number of ejections in a row.
                    type: string
                    pattern: ^(?:(?:[0-9]{1,5}(?:h|ms|m|s)){1,4})$
                    default: 30s
                  maxEjectionTime:
                    description: The longest that an ejection lasts.
                    type: string
                    pattern: ^(?:(?:[0-9]{1,5}(?:h|ms|m|s)){1,4})$
                    default: 5m
                  maxEjectionPercent:
                    description: The largest share of a backend's endpoints to eject. At 50, a lone endpoint is
                      never ejected.
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 100
                    default: 50
              circuitBreakerPolicy:
                description: Limits each Envoy's concurrent work for a backend. Requests over a request limit get
                  503. The defaults are 1,000,000 connections and requests, 1024 retries, and no limit for one endpoint.
                  If connections are limited, 1024 requests may wait.
                type: object
                properties:
                  maxConnections:
                    description: The most open connections. Further requests wait.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  maxPendingRequests:
                    description: The most requests that wait for a connection.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  maxRequests:
                    description: The most requests in progress.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  maxRetries:
                    description: The most retries in progress.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
                  perHostMaxConnections:
                    description: The most open connections to one endpoint.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 2147483647
              delegationPolicy:
                description: Lets other routes of the same kind name the rule as their parent, and divide its requests.
                type: object
                properties:
                  allowedRoutes:
                    description: Which routes may attach.
                    type: object
                    properties:
                      namespaces:
                        description: The namespaces whose routes may attach.
                        type: object
                        properties:
                          from:
                            description: Allows all namespaces, the namespaces that selector picks, or only the
                              same namespace.
                            type: string
                            enum:
                            - All
                            - Selector
                            - Same
                            default: Same
                          selector:
                            description: Picks objects by their labels.
                            type: object
                            properties:
                              matchLabels:
                                description: Labels that they must have.
                                type: object
                                additionalProperties:
                                  type: string
                              matchExpressions:
                                description: Tests that they must all pass.
                                type: array
                                items:
                                  type: object
                                  required:
                                  - key
                                  - operator
                                  properties:
                                    key:
                                      description: The label's key.
                                      type: string
                                    operator:
                                      description: How it is tested.
                                      type: string
                                      enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    values:
                                      description: The values for In and NotIn.
                                      type: array
                                      items:
                                        type: string
              grpcPolicy:
                description: Enables reflection, gRPC-Web or REST for a gRPC backend.
                type: object
                properties:
                  reflection:
                    description: Send the host's reflection calls to this rule's backends, which list all their
                      services.
                    type: boolean
                  web:
                    description: Accept gRPC-Web.
                    type: boolean
                  transcoding:
                    description: Turns REST requests with JSON into gRPC calls, as the methods' google.api.http
                      options say.
                    type: object
                    required:
                    - descriptorSet
                    properties:
                      descriptorSet:
                        description: A FileDescriptorSet with its imports, in a ConfigMap of the same namespace.
                        type: object
                        required:
                        - configMapName
                        - key
                        properties:
                          configMapName:
                            description: The ConfigMap's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                            pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                          key:
                            description: The entry that holds it.
                            type: string
                            minLength: 1
                      services:
                        description: Full names of the services to offer. The default is all in the set.
                        type: array
                        items:
                          type: string
                          minLength: 1
                        maxItems: 64
                        x-kubernetes-list-type: set
                      preserveFieldNames:
                        description: Answer with the names in the .proto file, rather than in camel case.
                        type: boolean
                      printDefaults:
                        description: Answer with the fields that hold zero or are empty, too.
                        type: boolean
              compatibilityPolicy:
                description: Gives a rule the behaviour of the HTTPProxy or Ingress route that it replaces.
                type: object
                properties:
                  edgeFeatures:
                    description: Compress responses, translate gRPC-Web, and send backends x-request-start.
                    type: boolean
                  refuseWebsockets:
                    description: Answer 403 to WebSocket upgrades.
                    type: boolean
                  dropInvalidHeaders:
                    description: Drop request headers whose names have anything but letters, digits and hyphens,
                      before any check.
                    type: boolean
                  backendProtocol:
                    description: The protocol to the backends, whatever their appProtocol. With tls or h2, Envoy
                      accepts any certificate unless the Service has a BackendTLSPolicy.
                    type: string
                    enum:
                    - http/1.1
                    - h2c
                    - tls
                    - h2
              requestHeadersPolicy:
                description: Changes the headers that the backend gets. Setting Host rewrites it.
                type: object
                properties:
                  set:
                    description: Headers to add or overwrite.
                    type: array
                    items:
                      description: A header to set.
                      type: object
                      required:
                      - name
                      - value
                      properties:
                        name:
                          description: The header's name.
                          type: string
                          minLength: 1
                        value:
                          description: The value, which may hold variables such as %REQ(x-id)%.
                          type: string
                          minLength: 1
                  remove:
                    description: Names of headers to remove.
                    type: array
                    items:
                      type: string
              responseHeadersPolicy:
                description: Changes the headers of responses, in the order remove, set, add.
                type: object
                properties:
                  set:
                    description: Headers to add or overwrite.
                    type: array
                    items:
                      description: A header to set.
                      type: object
                      required:
                      - name
                      - value
                      properties:
                        name:
                          description: The header's name.
                          type: string
                          minLength: 1
                        value:
                          description: The value, which may hold variables such as %REQ(x-id)%.
                          type: string
                          minLength: 1
                  remove:
                    description: Names of headers to remove.
                    type: array
                    items:
                      type: string
                  add:
                    description: Headers to send beside the backend's own.
                    type: array
                    items:
                      description: A header to send beside any of the same name.
                      type: object
                      required:
                      - name
                      - value
                      properties:
                        name:
                          description: The header's name.
                          type: string
                          minLength: 1
                        value:
                          description: The value, which may hold variables such as %REQ(x-id)%.
                          type: string
                          minLength: 1
                        exceptErrors:
                          description: Leave the header off responses with a status of 400 or more. Its value cannot
                            then hold variables.
                          type: boolean
                    maxItems: 64
              responseRewritePolicy:
                description: Corrects the URLs and cookies of a backend that does not know its public address.
                type: object
                properties:
                  location:
                    description: Rewrites the start of the Location header, and of the URL in a Refresh header.
                    type: object
                    required:
                    - match
                    - replacement
                    properties:
                      match:
                        description: What the backend wrote.
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
                      replacement:
                        description: What the client gets in its place.
                        type: string
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
                  cookieDomain:
                    description: Rewrites the Domain of every cookie, ignoring case and a leading dot.
                    type: object
                    required:
                    - match
                    - replacement
                    properties:
                      match:
                        description: What the backend wrote.
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
                      replacement:
                        description: What the client gets in its place.
                        type: string
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
                  cookiePath:
                    description: Rewrites the start of every cookie's Path.
                    type: object
                    required:
                    - match
                    - replacement
                    properties:
                      match:
                        description: What the backend wrote.
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
                      replacement:
                        description: What the client gets in its place.
                        type: string
                        maxLength: 1024
                        pattern: ^(?:[ -~]*)$
              timeoutPolicy:
                description: Sets timeouts. A timeout that is zero or unset comes from an outer layer, and infinity
                  means no limit.
                type: object
                properties:
                  response:
                    description: How long the whole response may take after the request ends. The default is 15s
                      for HTTPProxy and Ingress.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
                  idle:
                    description: How long a request may go without any data.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
                  idleConnection:
                    description: How long an unused connection to a backend is kept. The default is 1h.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
                  connect:
                    description: How long connecting to an endpoint may take. The default is timeouts.connect-timeout,
                      2s.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
              telemetryPolicy:
                description: Keeps requests out of the Gateway's access logs or traces.
                type: object
                properties:
                  disableAccessLog:
                    description: Do not log the requests. Metrics still count them.
                    type: boolean
                  disableTracing:
                    description: Do not start traces. A trace that the caller started continues.
                    type: boolean
              retryPolicy:
                description: Retries failed requests. A field that is not set comes from an outer layer.
                type: object
                properties:
                  count:
                    description: The most retries. The default is 1, 0 also means 1, and -1 turns retries off.
                    type: integer
                    format: int64
                    minimum: -1
                    maximum: 4294967295
                  perTryTimeout:
                    description: The time limit of each try.
                    type: string
                    pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
                  retryOn:
                    description: The failures to retry. The default is 5xx, which a RoutePolicy limits to idempotent
                      methods.
                    type: array
                    items:
                      type: string
                      enum:
                      - 5xx
                      - gateway-error
                      - reset
                      - reset-before-request
                      - connect-failure
                      - envoy-ratelimited
                      - retriable-4xx
                      - refused-stream
                      - retriable-status-codes
                      - retriable-headers
                      - http3-post-connect-failure
                      - cancelled
                      - deadline-exceeded
                      - internal
                      - resource-exhausted
                      - unavailable
                  retriableStatusCodes:
                    description: The statuses that retriable-status-codes stands for.
                    type: array
                    items:
                      type: integer
                      format: int32
                      minimum: 0
                      maximum: 2147483647
                  idempotentOnly:
                    description: Repeats a POST or a PATCH only if no backend can have acted on it. The default
                      is true. With false, retryOn holds for every method, as gRPC calls need.
                    type: boolean
          status:
            description: Whether the policy can be used. A rule that names an unusable policy answers 500.
            type: object
            properties:
              conditions:
                description: Accepted, ResolvedRefs and isoline.dev/Ready, for the policy as a whole.
                type: array
                items:
                  description: One aspect of the object's state.
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      description: What it is about.
                      type: string
                      maxLength: 316
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: The cause, for programs.
                      type: string
                      minLength: 1
                      maxLength: 1024
                    message:
                      description: The cause, for people.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When its status last changed.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                      format: int64
                      minimum: 0
                      maximum: 9007199254740992
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              ancestors:
                description: Its state on each Gateway where it has an effect.
                type: array
                items:
                  description: The policy's state on one Gateway.
                  type: object
                  required:
                  - ancestorRef
                  - controllerName
                  properties:
                    ancestorRef:
                      description: A Gateway, or a target that leads to none.
                      type: object
                      required:
                      - name
                      properties:
                        group:
                          description: The object's API group.
                          type: string
                          default: gateway.networking.k8s.io
                        kind:
                          description: The object's kind.
                          type: string
                          default: Gateway
                        namespace:
                          description: The object's namespace.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                    controllerName:
                      description: The controller that wrote this entry.
                      type: string
                    conditions:
                      description: Accepted, ResolvedRefs, isoline.dev/Ready, and Conflicted if an older policy
                        overrules it.
                      type: array
                      items:
                        description: One aspect of the object's state.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
                        - lastTransitionTime
                        properties:
                          type:
                            description: What it is about.
                            type: string
                            maxLength: 316
                          status:
                            description: Whether it holds.
                            type: string
                            enum:
                            - 'True'
                            - 'False'
                            - Unknown
                          reason:
                            description: The cause, for programs.
                            type: string
                            minLength: 1
                            maxLength: 1024
                          message:
                            description: The cause, for people.
                            type: string
                            maxLength: 32768
                          lastTransitionTime:
                            description: When its status last changed.
                            type: string
                          observedGeneration:
                            description: The generation that it is about.
                            type: integer
                            format: int64
                            minimum: 0
                            maximum: 9007199254740992
                      maxItems: 8
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - type
                maxItems: 16
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="isoline.dev/Ready")].status
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].message
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: isoline
      app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: isoline-built-in
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: envoy
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    admission:
      enabled: true
      port: 8443
    builtInEnvoy: true
    envoy:
      drainImage: isoline:0.1.0
      pullSecrets: []
    health:
      port: 8000
    leaderElection:
      leaseName: isoline
    mesh:
      enabled: false
      resources:
        requests:
          cpu: 10m
          memory: 80Mi
    proxyless:
      enabled: false
      port: 8002
    xds:
      host: isoline.isoline-system.svc
      port: 8001
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isoline-cluster
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  # Nodes are watched only for the addresses of a NodePort Service.
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [clustertrustbundles]
    verbs: [list, watch]
  # For a GatewayClass's SupportedVersion condition.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - backendtlspolicies.gateway.networking.k8s.io
      - gatewayclasses.gateway.networking.k8s.io
      - gateways.gateway.networking.k8s.io
      - grpcroutes.gateway.networking.k8s.io
      - httproutes.gateway.networking.k8s.io
      - listenersets.gateway.networking.k8s.io
      - referencegrants.gateway.networking.k8s.io
      - tcproutes.gateway.networking.k8s.io
      - tlsroutes.gateway.networking.k8s.io
      - udproutes.gateway.networking.k8s.io
      - xbackends.gateway.networking.x-k8s.io
      - xbackendtrafficpolicies.gateway.networking.x-k8s.io
      - xtelemetrypolicies.gateway.networking.x-k8s.io
    verbs: [list, watch]
  # To learn which ServiceAccount a proxy runs as.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # To tell API servers which certificates to trust.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [isoline]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isoline-namespaces
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [isoline.dev]
    resources: [gatewayparameters, routepolicies]
    verbs: [list, watch]
  - apiGroups: [isoline.dev]
    resources: [routepolicies/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - backendtlspolicies
      - gateways
      - grpcroutes
      - httproutes
      - listenersets
      - referencegrants
      - tcproutes
      - tlsroutes
      - udproutes
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - backendtlspolicies/status
      - gateways/status
      - grpcroutes/status
      - httproutes/status
      - listenersets/status
      - tcproutes/status
      - tlsroutes/status
      - udproutes/status
    verbs: [patch]
  - apiGroups: [gateway.networking.x-k8s.io]
    resources: [xbackends, xbackendtrafficpolicies, xtelemetrypolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.x-k8s.io]
    resources: [xbackends/status, xbackendtrafficpolicies/status, xtelemetrypolicies/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [projectcontour.io]
    resources: [extensionservices, httpproxies, tlscertificatedelegations]
    verbs: [list, watch]
  # Other products' protections, so that what they cover is closed and not served without them.
  - apiGroups: [gateway.envoyproxy.io]
    resources: [backendtrafficpolicies, clienttrafficpolicies, envoyextensionpolicies, securitypolicies]
    verbs: [list, watch]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    verbs: [list, watch]
  - apiGroups: [kuadrant.io]
    resources: [authpolicies, ratelimitpolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.kgateway.dev]
    resources: [trafficpolicies]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: [projectcontour.io]
    resources: [extensionservices/status, httpproxies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The managed Envoys, and the Services that find the pods of XBackends.
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts, services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: isoline-cluster
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: isoline-cluster
subjects:
  - kind: ServiceAccount
    name: isoline
    namespace: "isoline-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: isoline-namespaces
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: isoline-namespaces
subjects:
  - kind: ServiceAccount
    name: isoline
    namespace: "isoline-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit `create` by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [isoline-xds-authority]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["isoline"]
    verbs: [get, update]
  # The built-in Envoys. Strict clusters ask for `delete` from whoever gives an object an owner.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [isoline-built-in]
    verbs: [list, watch]
  - apiGroups: ["", apps, autoscaling, policy]
    resources: [configmaps, services, daemonsets, deployments, horizontalpodautoscalers, poddisruptionbudgets]
    resourceNames: [isoline-built-in]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: isoline
subjects:
  - kind: ServiceAccount
    name: isoline
    namespace: "isoline-system"
---
apiVersion: v1
kind: Service
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
  ports:
    - name: xds
      port: 8001
      targetPort: xds
    - name: admission
      port: 443
      targetPort: admission
    - name: metrics
      port: 8000
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: isoline
  namespace: "isoline-system"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: isoline
      app.kubernetes.io/component: controller
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: isoline
        app.kubernetes.io/version: 0.1.0
      annotations:
        isoline.dev/config-checksum: 628282d64c98afb6d82f592f022d9d7607179c6b296737b3aecd3d66e68397f7
        prometheus.io/port: "8000"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: isoline
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: isoline
          image: "isoline:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/isoline/config.yaml]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_IPS
              valueFrom:
                fieldRef:
                  fieldPath: status.podIPs
          ports:
            - name: xds
              containerPort: 8001
            - name: admission
              containerPort: 8443
            - name: metrics
              containerPort: 8000
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 10
          # Generous, since the first compile of a large cluster keeps the process busy.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: config
              mountPath: /etc/isoline
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: isoline
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: isoline
              app.kubernetes.io/component: controller
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "isoline"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  controller: isoline.dev/ingress-controller
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: isoline
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: admission.isoline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    # The controller adds caBundle and service.path, and keeps them current.
    clientConfig:
      service:
        name: isoline
        namespace: "isoline-system"
        port: 443
    matchConditions:
      # So that a finalizer can be removed even while the webhook is down.
      - name: spec-changes
        expression: >-
          oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec
      # Helm creates these before any controller runs.
      - name: not-of-this-release
        expression: >-
          object.metadata.name != "isoline" || !(object.kind == "GatewayClass" ||
          object.kind == "GatewayParameters" && object.metadata.namespace == "isoline-system")
    rules:
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources:
          - backendtlspolicies
          - gatewayclasses
          - gateways
          - grpcroutes
          - httproutes
          - listenersets
          - tcproutes
          - tlsroutes
          - udproutes
      - apiGroups: [gateway.networking.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [xbackends, xbackendtrafficpolicies, xtelemetrypolicies]
      - apiGroups: [isoline.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [gatewayparameters, routepolicies]
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [ingresses]
      - apiGroups: [projectcontour.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [extensionservices, httpproxies]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: "isoline"
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  controllerName: isoline.dev/gateway-controller
