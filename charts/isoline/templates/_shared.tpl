{{/* A cluster has one isoline, since its controller name is fixed. So names ignore the release's. */}}

{{- define "isoline.selector" -}}
app.kubernetes.io/name: isoline
app.kubernetes.io/component: controller
{{- end }}

{{- define "isoline.labels" -}}
{{ include "isoline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "isoline.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The configuration file: the user's keys over those that must agree with the other templates. */}}
{{- define "isoline.config" -}}
{{- $defaults := dict
  "xds" (dict "host" (printf "isoline.%s.svc" .Release.Namespace) "port" 8001)
  "proxyless" (dict "enabled" .Values.proxyless.enabled "port" 8002)
  "mesh" (.Values.mesh | default dict | deepCopy)
  "admission" (dict "enabled" (and .Values.admission.enabled (not .Values.config.shadow)) "port" 8443)
  "health" (dict "port" 8000)
  "envoy" (dict "drainImage" (include "isoline.image" .) "pullSecrets" .Values.image.pullSecrets)
  "leaderElection" (dict "leaseName" "isoline")
  "builtInEnvoy" (and .Values.builtInEnvoy.enabled (not .Values.config.gateway))
}}
{{- with include "isoline.builtIn" .Values.builtInEnvoy | fromYaml }}{{ $_ := set $defaults "builtIn" . }}{{ end }}
{{- mergeOverwrite $defaults (deepCopy .Values.config) | toYaml }}
{{- end }}

{{/* Takes the values of builtInEnvoy. Its `parameters` outrank its short forms. */}}
{{- define "isoline.builtIn" -}}
{{- $service := .service | default dict }}
{{- $parameters := dict }}
{{- with omit $service "loadBalancerIP" }}{{ $_ := set $parameters "servicePolicy" (deepCopy .) }}{{ end }}
{{- $tolerations := list }}
{{- range .tolerations }}
{{- $toleration := dict }}
{{- range $key, $value := . }}{{ if ne (toString $value) "" }}{{ $_ := set $toleration $key $value }}{{ end }}{{ end }}
{{- $tolerations = append $tolerations $toleration }}
{{- end }}
{{- if or .nodeSelector $tolerations }}
{{- $_ := set $parameters "placementPolicy" (dict "nodeSelector" (deepCopy (.nodeSelector | default dict)) "tolerations" $tolerations) }}
{{- end }}
{{- $parameters = mergeOverwrite $parameters (deepCopy (.parameters | default dict)) }}
{{- if and (hasKey . "replicas") (not (hasKey $parameters "scalingPolicy")) }}
{{- $_ := set $parameters "scalingPolicy" (pick . "replicas") }}
{{- end }}
{{- $keys := pick . "workers" "resources" }}
{{- with $parameters }}{{ $_ := set $keys "parameters" . }}{{ end }}
{{- with $service.loadBalancerIP }}{{ $_ := set $keys "address" . }}{{ end }}
{{- toYaml $keys }}
{{- end }}

{{/* Not empty unless the cluster is known to lack Gateway API. Plain `helm template` knows of no kinds at all. */}}
{{- define "isoline.hasGatewayAPI" -}}
{{- $served := .Capabilities.APIVersions }}
{{- if or ($served.Has "gateway.networking.k8s.io/v1/GatewayClass") (not ($served.Has "apps/v1/Deployment")) }}yes{{ end }}
{{- end }}

{{/* Takes the root, a role's kind and name, and the namespace in which to bind it, or "" for all. */}}
{{- define "isoline.binding" -}}
{{- $root := index . 0 }}{{ $namespace := index . 3 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ index . 2 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "isoline.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: isoline
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}
