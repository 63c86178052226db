# Envoy's rate-limit service, and Valkey to hold its counts. Redis works in the same way.
apiVersion: v1
kind: ConfigMap
metadata: {name: ratelimit}
data:
  edge.yaml: |
    domain: edge
    descriptors:
      - key: remote_address
        rate_limit: {unit: hour, requests_per_unit: 100}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ratelimit}
spec:
  replicas: 2
  selector:
    matchLabels: {app: ratelimit}
  template:
    metadata:
      labels: {app: ratelimit}
    spec:
      containers:
        - name: ratelimit
          image: envoyproxy/ratelimit:3fb70258
          command: [/bin/ratelimit]
          env:
            - {name: REDIS_SOCKET_TYPE, value: tcp}
            - {name: REDIS_URL, value: "valkey:6379"}
            - {name: RUNTIME_ROOT, value: /data}
            - {name: RUNTIME_SUBDIRECTORY, value: ratelimit}
            - {name: RUNTIME_WATCH_ROOT, value: "false"}
            - {name: RUNTIME_IGNOREDOTFILES, value: "true"}
            - {name: USE_STATSD, value: "false"}
          readinessProbe:
            httpGet: {path: /healthcheck, port: 8080}
          volumeMounts:
            - {name: limits, mountPath: /data/ratelimit/config}
      volumes:
        - name: limits
          configMap: {name: ratelimit}
---
apiVersion: v1
kind: Service
metadata: {name: ratelimit}
spec:
  selector: {app: ratelimit}
  ports: [{name: grpc, port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: valkey}
spec:
  selector:
    matchLabels: {app: valkey}
  template:
    metadata:
      labels: {app: valkey}
    spec:
      containers:
        - name: valkey
          image: valkey/valkey:9.1.0
          # Counts expire by themselves, so nothing is saved and the oldest may go.
          args: [--save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
          readinessProbe:
            tcpSocket: {port: 6379}
---
apiVersion: v1
kind: Service
metadata: {name: valkey}
spec:
  selector: {app: valkey}
  ports: [{name: valkey, port: 6379}]
---
# Neither asks for a password, so other namespaces are kept out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ratelimit}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [ratelimit, valkey]}]
  ingress:
    - from: [{podSelector: {}}]
