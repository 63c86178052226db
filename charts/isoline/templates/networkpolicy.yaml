{{- if (.Values.networkPolicy).enabled }}
{{- $config := include "isoline.config" . | fromYaml -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "isoline.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: xds}]
      {{- if not (or $config.gateway ($config.mesh).enabled) }}
      from:
        - podSelector:
            matchLabels: {{- include "isoline.selector" . | nindent 14 }}
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: isoline.dev/workload, operator: Exists}
      {{- end }}
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    # No selector can name the API server or a gRPC client.
    - ports: [{port: admission}, {port: proxyless}]
  egress: [{}]
{{- if $config.builtInEnvoy }}
---
# So that the built-in Envoys work in a namespace that denies everything by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: isoline-built-in
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      isoline.dev/workload: isoline-built-in
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 1024, endPort: 19001}
        - {port: 19003, endPort: 65535}
        - {port: 1024, endPort: 65535, protocol: UDP}
    - ports: [{port: 19002}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress: [{}]
{{- end }}
{{- end }}
