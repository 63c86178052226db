# Generated from the records in isoline.api by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httpproxies.projectcontour.io
spec:
  group: projectcontour.io
  names:
    kind: HTTPProxy
    plural: httpproxies
    singular: httpproxy
    categories:
    - isoline
    shortNames:
    - proxy
    - proxies
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Routes for a hostname, which can be spread over objects in many namespaces.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A host, or a part of one.
            type: object
            properties:
              virtualhost:
                description: Makes this object the root for a hostname.
                type: object
                required:
                - fqdn
                properties:
                  fqdn:
                    description: The hostname. A leading *. stands for one label.
                    type: string
                    minLength: 1
                    pattern: ^(?:(?:\*\.)?[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  tls:
                    description: Serves the host over TLS. Set either secretName or passthrough.
                    type: object
                    properties:
                      secretName:
                        description: The Secret with the certificate and key, as name or namespace/name.
                        type: string
                      passthrough:
                        description: Leave TLS to the backends of tcpproxy.
                        type: boolean
                      minimumProtocolVersion:
                        description: 1.2 (the default) or 1.3.
                        type: string
                      maximumProtocolVersion:
                        description: 1.2 or 1.3 (the default).
                        type: string
                      enableFallbackCertificate:
                        description: Also serve clients that send no server name, with the configured fallback certificate.
                        type: boolean
                      clientValidation:
                        description: Asks clients for a certificate.
                        type: object
                        properties:
                          caSecret:
                            description: The Secret whose ca.crt holds the authorities, as name or namespace/name.
                            type: string
                            minLength: 1
                          skipClientCertValidation:
                            description: Do not verify the certificate. One is then required only if caSecret is
                              set.
                            type: boolean
                          optionalClientCertificate:
                            description: Admit clients that present no certificate.
                            type: boolean
                          crlSecret:
                            description: The Secret whose crl.pem holds revocation lists, as name or namespace/name.
                            type: string
                            minLength: 1
                          crlOnlyVerifyLeafCert:
                            description: Check only the client's own certificate against the lists.
                            type: boolean
                          forwardClientCertificate:
                            description: What backends learn of a client's certificate, in x-forwarded-client-cert.
                            type: object
                            properties:
                              subject:
                                description: Its subject.
                                type: boolean
                              cert:
                                description: The whole certificate.
                                type: boolean
                              chain:
                                description: The whole chain.
                                type: boolean
                              dns:
                                description: Its DNS names.
                                type: boolean
                              uri:
                                description: Its URI.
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
                          pattern: ^(?:[-a-zA-Z0-9!#$%&'*+.^_`|~]+)$
                        minItems: 1
                      allowHeaders:
                        description: The request headers that allowed origins may send.
                        type: array
                        items:
                          type: string
                          pattern: ^(?:[-a-zA-Z0-9!#$%&'*+.^_`|~]+)$
                        minItems: 1
                      exposeHeaders:
                        description: The response headers that allowed origins may read.
                        type: array
                        items:
                          type: string
                          pattern: ^(?:[-a-zA-Z0-9!#$%&'*+.^_`|~]+)$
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
                  rateLimitPolicy:
                    description: Limits on the rate of requests.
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
                                              description: A test of one request header. The first of its forms
                                                that is set counts.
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
                                                  description: The header must be there, with a value that does
                                                    not contain this.
                                                  type: string
                                                exact:
                                                  description: The value must be this.
                                                  type: string
                                                notexact:
                                                  description: The header must be there, with another value than
                                                    this.
                                                  type: string
                                                regex:
                                                  description: An RE2 expression that the whole value must match.
                                                  type: string
                                                ignoreCase:
                                                  description: Compare without regard to case. It does not apply
                                                    to regex.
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
                  jwtProviders:
                    description: Issuers whose tokens routes can require.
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
                                  description: The certificate must have one of these names. The first must equal
                                    subjectName.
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
                  ipAllowPolicy:
                    description: The only clients let in.
                    type: array
                    items:
                      description: A range of client addresses.
                      type: object
                      required:
                      - source
                      - cidr
                      properties:
                        source:
                          description: Peer tests the other end of the connection. Remote honours PROXY protocol
                            and trusted hops.
                          type: string
                          enum:
                          - Peer
                          - Remote
                        cidr:
                          description: A network, or one address.
                          type: string
                  ipDenyPolicy:
                    description: Clients to keep out.
                    type: array
                    items:
                      description: A range of client addresses.
                      type: object
                      required:
                      - source
                      - cidr
                      properties:
                        source:
                          description: Peer tests the other end of the connection. Remote honours PROXY protocol
                            and trusted hops.
                          type: string
                          enum:
                          - Peer
                          - Remote
                        cidr:
                          description: A network, or one address.
                          type: string
              routes:
                description: The most specific one that matches a request takes it, whatever their order.
                type: array
                items:
                  description: Needs exactly one of services, requestRedirectPolicy and directResponsePolicy.
                  type: object
                  properties:
                    conditions:
                      description: All must hold, with those of the includes that lead here.
                      type: array
                      items:
                        description: Something that must hold of a request. A list may have one path condition.
                        type: object
                        properties:
                          prefix:
                            description: The path must start with these characters.
                            type: string
                          exact:
                            description: The path must be this. Not on an include.
                            type: string
                          regex:
                            description: An RE2 expression that the whole path must match. Not on an include.
                            type: string
                          header:
                            description: A test of one request header. The first of its forms that is set counts.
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
                                description: The header must be there, with a value that does not contain this.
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
                                description: Compare without regard to case. It does not apply to regex.
                                type: boolean
                              treatMissingAsEmpty:
                                description: 'For notexact and notcontains: an absent header counts as an empty
                                  one.'
                                type: boolean
                          queryParameter:
                            description: A test of one query parameter. Set exactly one form.
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                description: The parameter's name, whose case matters.
                                type: string
                              exact:
                                description: The value must be this.
                                type: string
                              prefix:
                                description: The value must start with this.
                                type: string
                              suffix:
                                description: The value must end with this.
                                type: string
                              regex:
                                description: An RE2 expression that the whole value must match.
                                type: string
                              contains:
                                description: The value must contain this.
                                type: string
                              present:
                                description: The parameter must be there.
                                type: boolean
                              ignoreCase:
                                description: Compare values without regard to case. It does not apply to regex.
                                type: boolean
                    services:
                      description: Where requests go.
                      type: array
                      items:
                        description: A Service of the same namespace.
                        type: object
                        required:
                        - name
                        - port
                        properties:
                          name:
                            description: Its name.
                            type: string
                          port:
                            description: One of its TCP ports.
                            type: integer
                            format: int32
                            minimum: 1
                            maximum: 65535
                          healthPort:
                            description: Another of its ports, for health checks.
                            type: integer
                            format: int32
                            minimum: 1
                            maximum: 65535
                          protocol:
                            description: HTTP/2 over TLS, HTTP/2 in the clear, or HTTP/1.1 over TLS, whatever the
                              Service says.
                            type: string
                            enum:
                            - h2
                            - h2c
                            - tls
                          weight:
                            description: Its share of the traffic. With no weights the split is even. For a mirror,
                              a percentage.
                            type: integer
                            format: int64
                            minimum: 0
                            maximum: 4294967295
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
                                description: The certificate must have one of these names. The first must equal
                                  subjectName.
                                type: array
                                items:
                                  type: string
                                minItems: 1
                                maxItems: 8
                          mirror:
                            description: Send the Service copies of requests, and drop its responses.
                            type: boolean
                          requestHeadersPolicy:
                            description: Changes to headers.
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
                            description: Changes to headers.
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
                          cookieRewritePolicies:
                            description: These override the route's cookie rewrites, attribute by attribute.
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
                          slowStartPolicy:
                            description: Raises a new endpoint's traffic gradually. It works only with RoundRobin
                              and WeightedLeastRequest.
                            type: object
                            required:
                            - window
                            properties:
                              window:
                                description: How long the endpoint takes to reach its full share.
                                type: string
                                pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+)$"
                              aggression:
                                description: At 1.0 the traffic grows linearly. A higher value gives the endpoint
                                  its traffic sooner.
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
                    enableWebsockets:
                      description: Allow WebSocket upgrades.
                      type: boolean
                    permitInsecure:
                      description: On a host with TLS, serve plain HTTP too instead of redirecting it.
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
                    timeoutPolicy:
                      description: Time limits. In each, zero means the default and infinity none.
                      type: object
                      properties:
                        response:
                          description: How long the whole response may take after the request ends. The default
                            is 15s for HTTPProxy and Ingress.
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
                    retryPolicy:
                      description: When a failed request is sent again.
                      type: object
                      properties:
                        count:
                          description: The most retries. 0 means 1, and -1 none.
                          type: integer
                          format: int64
                          minimum: -1
                          maximum: 4294967295
                          default: 1
                        perTryTimeout:
                          description: The time limit of each try.
                          type: string
                          pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+|infinity|infinite)$"
                        retryOn:
                          description: The failures to retry. The default is 5xx, which a RoutePolicy limits to
                            idempotent methods.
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
                    healthCheckPolicy:
                      description: Checks each endpoint with a request.
                      type: object
                      required:
                      - path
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
                          description: The path to ask for.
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
                    loadBalancerPolicy:
                      description: How an endpoint is picked.
                      type: object
                      properties:
                        strategy:
                          description: The strategy is RoundRobin (the default), WeightedLeastRequest, Random, Cookie
                            or RequestHash.
                          type: string
                        requestHashPolicies:
                          description: What RequestHash hashes.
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
                              hashSourceIP:
                                description: Hash the client's address.
                                type: boolean
                    pathRewritePolicy:
                      description: Changes the path that the backend sees.
                      type: object
                      properties:
                        replacePrefix:
                          description: The entry for the route's prefix is used, or else the one without a prefix.
                          type: array
                          items:
                            description: One replacement for the matched prefix.
                            type: object
                            required:
                            - replacement
                            properties:
                              prefix:
                                description: Use it only where the route's whole prefix, with those of its includes,
                                  is this.
                                type: string
                                minLength: 1
                              replacement:
                                description: What takes the prefix's place.
                                type: string
                                minLength: 1
                    requestHeadersPolicy:
                      description: Changes to headers.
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
                      description: Changes to headers.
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
                    cookieRewritePolicies:
                      description: Changes to cookies that responses set.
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
                    rateLimitPolicy:
                      description: Limits on the rate of requests.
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
                                          description: An entry with a header's value. Without that header, the
                                            descriptor is not sent.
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
                                                description: A test of one request header. The first of its forms
                                                  that is set counts.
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
                                                    description: The header must be there, with a value that does
                                                      not contain this.
                                                    type: string
                                                  exact:
                                                    description: The value must be this.
                                                    type: string
                                                  notexact:
                                                    description: The header must be there, with another value than
                                                      this.
                                                    type: string
                                                  regex:
                                                    description: An RE2 expression that the whole value must match.
                                                    type: string
                                                  ignoreCase:
                                                    description: Compare without regard to case. It does not apply
                                                      to regex.
                                                    type: boolean
                                                  treatMissingAsEmpty:
                                                    description: 'For notexact and notcontains: an absent header
                                                      counts as an empty one.'
                                                    type: boolean
                                              minItems: 1
                                            expectMatch:
                                              description: If false, the entry is for the requests that fail the
                                                test.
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
                    requestRedirectPolicy:
                      description: Answers with a redirect. What is not set stays as in the request.
                      type: object
                      properties:
                        scheme:
                          description: The new scheme.
                          type: string
                          enum:
                          - http
                          - https
                        hostname:
                          description: The new host.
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
                        statusCode:
                          description: The status to answer with.
                          type: integer
                          format: int32
                          enum:
                          - 301
                          - 302
                          - 303
                          - 307
                          - 308
                          default: 302
                        path:
                          description: Replaces the whole path.
                          type: string
                          pattern: ^(?:/.*)$
                        prefix:
                          description: Replaces the matched part of the path.
                          type: string
                          pattern: ^(?:/.*)$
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
                    internalRedirectPolicy:
                      description: Makes Envoy follow a backend's redirects itself.
                      type: object
                      properties:
                        maxInternalRedirects:
                          description: The most for one request. The default is 1.
                          type: integer
                          format: int32
                          minimum: 0
                          maximum: 2147483647
                        redirectResponseCodes:
                          description: The statuses to follow. The default is 302.
                          type: array
                          items:
                            type: integer
                            format: int32
                            enum:
                            - 301
                            - 302
                            - 303
                            - 307
                            - 308
                        allowCrossSchemeRedirect:
                          description: Whether the scheme may change. SafeOnly refuses a change from http to https.
                          type: string
                          enum:
                          - Always
                          - Never
                          - SafeOnly
                          default: Never
                        denyRepeatedRouteRedirect:
                          description: Do not follow a redirect to a route that the request was redirected to before.
                          type: boolean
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
                    ipAllowPolicy:
                      description: The only clients let in. It replaces the host's list.
                      type: array
                      items:
                        description: A range of client addresses.
                        type: object
                        required:
                        - source
                        - cidr
                        properties:
                          source:
                            description: Peer tests the other end of the connection. Remote honours PROXY protocol
                              and trusted hops.
                            type: string
                            enum:
                            - Peer
                            - Remote
                          cidr:
                            description: A network, or one address.
                            type: string
                    ipDenyPolicy:
                      description: Clients to keep out. It replaces the host's list.
                      type: array
                      items:
                        description: A range of client addresses.
                        type: object
                        required:
                        - source
                        - cidr
                        properties:
                          source:
                            description: Peer tests the other end of the connection. Remote honours PROXY protocol
                              and trusted hops.
                            type: string
                            enum:
                            - Peer
                            - Remote
                          cidr:
                            description: A network, or one address.
                            type: string
              includes:
                description: Other HTTPProxies whose routes belong here.
                type: array
                items:
                  description: Hands some requests to another HTTPProxy, which must not be a root.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: Its name.
                      type: string
                      minLength: 1
                    namespace:
                      description: The default is this object's.
                      type: string
                    conditions:
                      description: Added to each of its routes.
                      type: array
                      items:
                        description: Something that must hold of a request. A list may have one path condition.
                        type: object
                        properties:
                          prefix:
                            description: The path must start with these characters.
                            type: string
                          exact:
                            description: The path must be this. Not on an include.
                            type: string
                          regex:
                            description: An RE2 expression that the whole path must match. Not on an include.
                            type: string
                          header:
                            description: A test of one request header. The first of its forms that is set counts.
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
                                description: The header must be there, with a value that does not contain this.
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
                                description: Compare without regard to case. It does not apply to regex.
                                type: boolean
                              treatMissingAsEmpty:
                                description: 'For notexact and notcontains: an absent header counts as an empty
                                  one.'
                                type: boolean
                          queryParameter:
                            description: A test of one query parameter. Set exactly one form.
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                description: The parameter's name, whose case matters.
                                type: string
                              exact:
                                description: The value must be this.
                                type: string
                              prefix:
                                description: The value must start with this.
                                type: string
                              suffix:
                                description: The value must end with this.
                                type: string
                              regex:
                                description: An RE2 expression that the whole value must match.
                                type: string
                              contains:
                                description: The value must contain this.
                                type: string
                              present:
                                description: The parameter must be there.
                                type: boolean
                              ignoreCase:
                                description: Compare values without regard to case. It does not apply to regex.
                                type: boolean
              tcpproxy:
                description: Forwards the host's TLS connections as TCP. Set either services or include.
                type: object
                properties:
                  services:
                    description: Where connections go.
                    type: array
                    items:
                      description: A Service of the same namespace.
                      type: object
                      required:
                      - name
                      - port
                      properties:
                        name:
                          description: Its name.
                          type: string
                        port:
                          description: One of its TCP ports.
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 65535
                        healthPort:
                          description: Another of its ports, for health checks.
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 65535
                        protocol:
                          description: HTTP/2 over TLS, HTTP/2 in the clear, or HTTP/1.1 over TLS, whatever the
                            Service says.
                          type: string
                          enum:
                          - h2
                          - h2c
                          - tls
                        weight:
                          description: Its share of the traffic. With no weights the split is even. For a mirror,
                            a percentage.
                          type: integer
                          format: int64
                          minimum: 0
                          maximum: 4294967295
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
                        mirror:
                          description: Send the Service copies of requests, and drop its responses.
                          type: boolean
                        requestHeadersPolicy:
                          description: Changes to headers.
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
                          description: Changes to headers.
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
                        cookieRewritePolicies:
                          description: These override the route's cookie rewrites, attribute by attribute.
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
                        slowStartPolicy:
                          description: Raises a new endpoint's traffic gradually. It works only with RoundRobin
                            and WeightedLeastRequest.
                          type: object
                          required:
                          - window
                          properties:
                            window:
                              description: How long the endpoint takes to reach its full share.
                              type: string
                              pattern: "^(?:(?:[0-9]*(?:\\.[0-9]*)?(?:h|m|s|us|\xB5s|ns))+)$"
                            aggression:
                              description: At 1.0 the traffic grows linearly. A higher value gives the endpoint
                                its traffic sooner.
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
                  include:
                    description: Another HTTPProxy, which must not be a root.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: Its name.
                        type: string
                      namespace:
                        description: The default is this object's.
                        type: string
                  includes:
                    description: An old name for include.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: Its name.
                        type: string
                      namespace:
                        description: The default is this object's.
                        type: string
                  loadBalancerPolicy:
                    description: How an endpoint is picked.
                    type: object
                    properties:
                      strategy:
                        description: The strategy is RoundRobin (the default), WeightedLeastRequest, Random, Cookie
                          or RequestHash.
                        type: string
                      requestHashPolicies:
                        description: What RequestHash hashes.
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
                            hashSourceIP:
                              description: Hash the client's address.
                              type: boolean
                  healthCheckPolicy:
                    description: Checks that each endpoint accepts connections.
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
              ingressClassName:
                description: The class of the controller that should serve it.
                type: string
          status:
            description: Whether the HTTPProxy is served, and where.
            type: object
            properties:
              conditions:
                description: One for each type.
                type: array
                items:
                  description: A condition with errors and warnings. isoline writes the type Valid.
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
                    errors:
                      description: What makes the object invalid.
                      type: array
                      items:
                        description: One thing that is wrong.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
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
                    warnings:
                      description: Problems that do not make the object invalid.
                      type: array
                      items:
                        description: One thing that is wrong.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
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
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              currentStatus:
                description: valid, invalid or orphaned. An invalid one may still be served in part.
                type: string
              description:
                description: The same in a sentence.
                type: string
              loadBalancer:
                description: Where clients reach Envoy.
                type: object
                properties:
                  ingress:
                    description: What DNS records should point at.
                    type: array
                    items:
                      description: An address of the load balancer.
                      type: object
                      properties:
                        ip:
                          description: An IP address.
                          type: string
                        hostname:
                          description: A DNS name.
                          type: string
                        ipMode:
                          description: As in a Service's status.
                          type: string
                        ports:
                          description: As in a Service's status.
                          type: array
                          items:
                            description: A port of the load balancer.
                            type: object
                            required:
                            - port
                            - protocol
                            properties:
                              port:
                                description: Its number.
                                type: integer
                                format: int32
                              protocol:
                                description: TCP, UDP or SCTP.
                                type: string
                              error:
                                description: What is wrong with it.
                                type: string
                                maxLength: 316
            default:
              currentStatus: NotReconciled
              description: Waiting for controller
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: FQDN
      type: string
      jsonPath: .spec.virtualhost.fqdn
    - name: TLS Secret
      type: string
      jsonPath: .spec.virtualhost.tls.secretName
    - name: Status
      type: string
      jsonPath: .status.currentStatus
    - name: Status Description
      type: string
      jsonPath: .status.description
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tlscertificatedelegations.projectcontour.io
spec:
  group: projectcontour.io
  names:
    kind: TLSCertificateDelegation
    plural: tlscertificatedelegations
    singular: tlscertificatedelegation
    categories:
    - isoline
    shortNames:
    - tlscerts
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Lets HTTPProxies, Ingresses and ExtensionServices of other namespaces use Secrets of this one.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The Secrets that are shared.
            type: object
            required:
            - delegations
            properties:
              delegations:
                description: One entry for each Secret.
                type: array
                items:
                  description: Lets other namespaces use one Secret.
                  type: object
                  required:
                  - secretName
                  - targetNamespaces
                  properties:
                    secretName:
                      description: A Secret of this namespace.
                      type: string
                    targetNamespaces:
                      description: The namespaces that may use the Secret, or only * for all.
                      type: array
                      items:
                        type: string
          status:
            description: The state of the object, as controllers report it.
            type: object
            properties:
              conditions:
                description: One for each type.
                type: array
                items:
                  description: A condition with errors and warnings. isoline writes the type Valid.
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
                    errors:
                      description: What makes the object invalid.
                      type: array
                      items:
                        description: One thing that is wrong.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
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
                    warnings:
                      description: Problems that do not make the object invalid.
                      type: array
                      items:
                        description: One thing that is wrong.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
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
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: extensionservices.projectcontour.io
spec:
  group: projectcontour.io
  names:
    kind: ExtensionService
    plural: extensionservices
    singular: extensionservice
    categories:
    - isoline
    shortNames:
    - extensionservice
    - extensionservices
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: 'A server that Envoy calls: for authorization, rate limits, access logs or tracing.'
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Where the server is, and how to talk to it.
            type: object
            required:
            - services
            properties:
              services:
                description: Where calls go.
                type: array
                items:
                  description: A Service of the same namespace.
                  type: object
                  required:
                  - name
                  - port
                  properties:
                    name:
                      description: Its name.
                      type: string
                    port:
                      description: One of its TCP ports.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 65535
                    weight:
                      description: Its share of the calls. With no weights the split is even.
                      type: integer
                      format: int32
                      minimum: 0
                      maximum: 2147483647
                minItems: 1
              protocol:
                description: The default, h2, is HTTP/2 over TLS. The others are in the clear.
                type: string
                enum:
                - http/1.1
                - h2
                - h2c
              protocolVersion:
                description: The version of Envoy's protocols that it speaks.
                type: string
                enum:
                - v3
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
              timeoutPolicy:
                description: Time limits. In each, zero means the default and infinity none.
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
              loadBalancerPolicy:
                description: How an endpoint is picked.
                type: object
                properties:
                  strategy:
                    description: The strategy is RoundRobin (the default), WeightedLeastRequest, Random, Cookie
                      or RequestHash.
                    type: string
                  requestHashPolicies:
                    description: What RequestHash hashes.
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
                        hashSourceIP:
                          description: Hash the client's address.
                          type: boolean
              circuitBreakerPolicy:
                description: Limits on each Envoy's concurrent work for a backend. Zero means the default.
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
          status:
            description: The state of the object, as controllers report it.
            type: object
            properties:
              conditions:
                description: One for each type.
                type: array
                items:
                  description: A condition with errors and warnings. isoline writes the type Valid.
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
                    errors:
                      description: What makes the object invalid.
                      type: array
                      items:
                        description: One thing that is wrong.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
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
                    warnings:
                      description: Problems that do not make the object invalid.
                      type: array
                      items:
                        description: One thing that is wrong.
                        type: object
                        required:
                        - type
                        - status
                        - reason
                        - message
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
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
    subresources:
      status: {}
