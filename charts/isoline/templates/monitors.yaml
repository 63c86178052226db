{{- if (.Values.serviceMonitor).enabled }}
{{- $labels := merge (include "isoline.labels" . | fromYaml) (.Values.serviceMonitor.labels | default dict) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "isoline.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
---
# A Gateway's Service has no metrics port, since its load balancer would publish it.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: isoline-envoys
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchExpressions:
      - {key: isoline.dev/workload, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      path: /stats/prometheus
{{- end }}
