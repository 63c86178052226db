# Generated from isoline.provision.pod by `make manifests`.
metadata:
  labels:
    isoline.dev/workload: isoline-built-in
  annotations:
    kubectl.kubernetes.io/default-container: envoy
    prometheus.io/scrape: 'true'
    prometheus.io/port: '19002'
    prometheus.io/path: /stats/prometheus
spec:
  serviceAccountName: isoline-built-in
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  initContainers:
  - name: envoy
    image: docker.io/envoyproxy/envoy:distroless-v1.40.2
    command:
    - /usr/local/bin/envoy
    args:
    - --service-node
    - $(POD_NAME)
    - --concurrency
    - '@WORKERS@'
    - --disable-hot-restart
    - --log-level
    - warn
    - --file-flush-interval-msec
    - '1000'
    - --config-yaml
    - '{"node":{"id":"built-in","cluster":"@GATEWAY@","locality":{"zone":"$(ZONE)"}},"admin":{"address":{"pipe":{"path":"/var/run/isoline/admin/envoy.sock","mode":384}}},"dynamic_resources":{"ads_config":{"api_type":"DELTA_GRPC","transport_api_version":"V3","set_node_on_first_message_only":true,"grpc_services":[{"envoy_grpc":{"cluster_name":"isoline-xds","retry_policy":{"retry_back_off":{"base_interval":"0.1s","max_interval":"1s"}}},"initial_metadata":[{"key":"isoline-gateway-2","value":"@GATEWAY@"}]}]},"cds_config":{"ads":{},"resource_api_version":"V3","initial_fetch_timeout":"0s"},"lds_config":{"ads":{},"resource_api_version":"V3","initial_fetch_timeout":"0s"}},"static_resources":{"clusters":[{"name":"isoline-xds","connect_timeout":"5s","load_assignment":{"cluster_name":"isoline-xds","endpoints":[{"lb_endpoints":[{"endpoint":{"address":{"socket_address":{"address":"@XDS_HOST@","port_value":@XDS_PORT@}}}}]}]},"cluster_type":{"name":"envoy.cluster.dns","typed_config":{"@type":"type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster","dns_lookup_family":"V4_PREFERRED","dns_refresh_rate":"30s","dns_failure_refresh_rate":{"base_interval":"0.5s","max_interval":"5s"}}},"typed_extension_protocol_options":{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions":{"@type":"type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions","explicit_http_config":{"http2_protocol_options":{"connection_keepalive":{"interval":"30s","timeout":"20s"}}},"http_filters":[{"name":"token","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.credential_injector.v3.CredentialInjector","overwrite":true,"credential":{"name":"token","typed_config":{"@type":"type.googleapis.com/envoy.extensions.http.injected_credentials.generic.v3.Generic","credential":{"name":"xds-token","sds_config":{"resource_api_version":"V3","path_config_source":{"path":"/var/run/isoline/credentials/xds-token.json","watched_directory":{"path":"/var/run/isoline/credentials"}}}},"header_value_prefix":"Bearer "}}}},{"name":"codec","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec"}}]}},"transport_socket":{"name":"tls","typed_config":{"@type":"type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext","common_tls_context":{"alpn_protocols":["h2"],"tls_params":{"tls_minimum_protocol_version":"TLSv1_3","tls_maximum_protocol_version":"TLSv1_3"},"combined_validation_context":{"default_validation_context":{"match_typed_subject_alt_names":[{"san_type":"DNS","matcher":{"exact":"xds.isoline.dev"}}]},"validation_context_sds_secret_config":{"name":"xds-authority","sds_config":{"resource_api_version":"V3","path_config_source":{"path":"/var/run/isoline/credentials/xds-authority.json","watched_directory":{"path":"/var/run/isoline/credentials"}}}}}}}}},{"name":"isoline-verifier","connect_timeout":"5s","load_assignment":{"cluster_name":"isoline-verifier","endpoints":[{"lb_endpoints":[{"endpoint":{"address":{"pipe":{"path":"/var/run/isoline/admin/verify.sock"}}}}]}]},"circuit_breakers":{"thresholds":[{"max_connections":2048,"max_pending_requests":2048,"max_retries":2048}]}},{"name":"isoline-admin","connect_timeout":"5s","load_assignment":{"cluster_name":"isoline-admin","endpoints":[{"lb_endpoints":[{"endpoint":{"address":{"pipe":{"path":"/var/run/isoline/admin/envoy.sock"}}}}]}]}}],"listeners":[{"name":"isoline-readiness","stat_prefix":"isoline-readiness","address":{"socket_address":{"address":"$(POD_IP)","port_value":19001}},"filter_chains":[{"filters":[{"name":"http","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager","stat_prefix":"isoline-readiness","http_filters":[{"name":"readiness","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.health_check.v3.HealthCheck","pass_through_mode":false,"headers":[{"name":":method","string_match":{"exact":"GET"}},{"name":":path","string_match":{"exact":"/ready"}}]}},{"name":"router","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}}],"route_config":{"virtual_hosts":[{"name":"isoline-readiness","domains":["*"],"routes":[]}]},"request_headers_timeout":"10s","common_http_protocol_options":{"idle_timeout":"120s"}}}]}],"ignore_global_conn_limit":true,"bypass_overload_manager":true},{"name":"isoline-metrics","stat_prefix":"isoline-metrics","address":{"socket_address":{"address":"$(POD_IP)","port_value":19002}},"filter_chains":[{"filters":[{"name":"http","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager","stat_prefix":"isoline-metrics","http_filters":[{"name":"router","typed_config":{"@type":"type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}}],"route_config":{"virtual_hosts":[{"name":"isoline-metrics","domains":["*"],"routes":[{"match":{"prefix":"/stats/prometheus","headers":[{"name":":method","string_match":{"exact":"GET"}},{"name":":path","string_match":{"exact":"/stats/prometheus"}}]},"route":{"cluster":"isoline-admin","timeout":"60s","prefix_rewrite":"/stats/prometheus?filter=%5E%28cluster_manager%7Ccontrol_plane%7Chttp%5C.tcp-%5Cd%2B%7Clistener%5C.%28tcp%7Cudp%29-%5Cd%2B%7Clistener_manager%7Clocal%5C.http_local_rate_limit%7Coverload%7Cserver%7Cssl%7Ctcp%7Cudp%7Cvhost%29%5C.%7C%5Ecluster%5C.%5B%5E.%5D%2B%5C.%28membership_%28healthy%7Ctotal%29%7Cupstream_cx_%28active%7Cconnect_fail%7Cnone_healthy%7Coverflow%7Ctotal%29%7Cupstream_rq_%28%5Cdxx%7Cactive%7Cpending_overflow%7Cretry%7Ctime%7Ctimeout%7Ctotal%29%7C%28ext_authz%7Cratelimit%29%5C.%5Cw%2B%7Chealth_check%5C.failure%7Coutlier_detection%5C.ejections_active%7Cssl%5C.%28connection_error%7Cfail_verify_error%7Cfail_verify_san%29%29%24"}},{"match":{"prefix":"/stats/prometheus","headers":[{"name":":method","string_match":{"exact":"GET"}},{"name":":path","string_match":{"exact":"/stats/prometheus?usedonly"}}]},"route":{"cluster":"isoline-admin","timeout":"60s","prefix_rewrite":"/stats/prometheus"}}]}]},"request_headers_timeout":"10s","common_http_protocol_options":{"idle_timeout":"120s"}}}]}],"bypass_overload_manager":true}]},"bootstrap_extensions":[{"name":"internal","typed_config":{"@type":"type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener"}}],"cluster_manager":{"enable_deferred_cluster_creation":true},"deferred_stat_options":{"enable_deferred_creation_stats":true},"stats_flush_on_admin":true,"stats_config":{"stats_matcher":{"exclusion_list":{"patterns":[{"safe_regex":{"regex":"cluster\\.[^.]+\\.(assignment_|circuit_breakers\\.high\\.|lb_(local|recalculate|subsets|zone)_|max_host_weight|membership_(degraded|excluded)|update_(duration|time)|version).*|cluster\\.[^.]+\\.ext_authz\\.(local_limit|credentials)\\..*|http\\..*\\.rds\\.(bucket|credentials)-.*|cluster\\.isoline-(limits|key-sets|credentials)\\.(upstream|membership)_.*"}},{"prefix":"filter_chain."},{"prefix":"filter_chain_manager."},{"prefix":"sds."}]}},"stats_tags":[{"tag_name":"isoline_gateway","fixed_value":"@GATEWAY@"}]},"layered_runtime":{"layers":[{"name":"isoline","static_layer":{"re2.max_program_size.error_level":1048576,"re2.max_program_size.warn_level":1048576}},{"name":"limits","rtds_layer":{"name":"limits","rtds_config":{"ads":{},"resource_api_version":"V3","initial_fetch_timeout":"0s"}}}]},"overload_manager":{"refresh_interval":"0.25s","resource_monitors":[{"name":"envoy.resource_monitors.global_downstream_max_connections","typed_config":{"@type":"type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig","max_active_downstream_connections":1000000}},{"name":"envoy.resource_monitors.fixed_heap","typed_config":{"@type":"type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig","max_heap_size_bytes":"$(MEMORY_LIMIT)"}}],"actions":[{"name":"envoy.overload_actions.shrink_heap","triggers":[{"name":"envoy.resource_monitors.fixed_heap","threshold":{"value":0.72}}]},{"name":"envoy.overload_actions.stop_accepting_requests","triggers":[{"name":"envoy.resource_monitors.fixed_heap","threshold":{"value":0.784}}]}]}}'
    env:
    - name: POD_NAME
      valueFrom:
        fieldRef:
          fieldPath: metadata.name
    - name: POD_IP
      valueFrom:
        fieldRef:
          fieldPath: status.podIP
    - name: ZONE
      valueFrom:
        fieldRef:
          fieldPath: metadata.labels['topology.kubernetes.io/zone']
    - name: MEMORY_LIMIT
      valueFrom:
        resourceFieldRef:
          resource: limits.memory
    ports:
    - name: readiness
      containerPort: 19001
      protocol: TCP
    - name: metrics
      containerPort: 19002
      protocol: TCP
    readinessProbe:
      httpGet:
        path: /ready
        port: 19001
      periodSeconds: 1
      timeoutSeconds: 2
      failureThreshold: 5
    resources:
      requests:
        cpu: 50m
        memory: 64Mi
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop:
        - ALL
    volumeMounts:
    - name: admin
      mountPath: /var/run/isoline/admin
    - name: credentials
      mountPath: /var/run/isoline/credentials
      readOnly: true
    restartPolicy: Always
  containers:
  - name: drain
    image: '@DRAIN_IMAGE@'
    command:
    - python
    - -m
    - isoline.provision.drain
    args:
    - /var/run/isoline/admin/envoy.sock
    - '10'
    - '60'
    resources:
      requests:
        cpu: 5m
        memory: 16Mi
      limits:
        memory: 64Mi
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop:
        - ALL
    volumeMounts:
    - name: admin
      mountPath: /var/run/isoline/admin
  terminationGracePeriodSeconds: 80
  volumes:
  - name: admin
    emptyDir:
      medium: Memory
  - name: credentials
    projected:
      sources:
      - configMap:
          name: isoline-built-in
      - serviceAccountToken:
          path: token
          audience: isoline.dev/xds
          expirationSeconds: 3600
  topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        isoline.dev/workload: isoline-built-in
