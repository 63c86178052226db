{{- if (include "isoline.config" . | fromYaml).builtInEnvoy -}}
# The controller makes the built-in Envoys' other objects when they are needed. They are deleted with this one.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: isoline-built-in
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: isoline
    app.kubernetes.io/component: envoy
automountServiceAccountToken: false
{{- /*
Helm deletes what a chart no longer has, unless the live object says to keep it. So objects that an earlier
chart installed appear once more, as they are and with that annotation. The controller then takes them over.
*/}}
{{- $fields := dict
  "v1 Service" (list "type" "externalTrafficPolicy" "loadBalancerIP" "selector" "ports")
  "apps/v1 Deployment" (list "replicas" "selector" "strategy" "template")
  "policy/v1 PodDisruptionBudget" (list "maxUnavailable" "unhealthyPodEvictionPolicy" "selector")
}}
{{- range $type, $names := $fields }}
{{- $live := lookup (splitList " " $type | first) (splitList " " $type | last) $.Release.Namespace "isoline-built-in" }}
{{- $annotations := dig "metadata" "annotations" dict $live }}
{{- if and (hasKey $annotations "meta.helm.sh/release-name") (not (hasKey $annotations "helm.sh/resource-policy")) }}
---
apiVersion: {{ $live.apiVersion }}
kind: {{ $live.kind }}
metadata: {{- pick $live.metadata "name" "namespace" "labels" | toYaml | nindent 2 }}
  annotations:
    {{- set (omit $annotations "deployment.kubernetes.io/revision") "helm.sh/resource-policy" "keep" | toYaml | nindent 4 }}
spec:
  {{- range $name, $value := $live.spec }}
  {{- if has $name $names }}{{ dict $name $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
