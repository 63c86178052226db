{{- $class := .Values.gatewayClass }}
{{- if and $class.create (include "isoline.hasGatewayAPI" .) -}}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ quote $class.name }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
spec:
  controllerName: isoline.dev/gateway-controller
{{- with $class.parameters }}
{{- $watched := $.Values.config.watchNamespaces }}
{{- if and $watched (not (has $.Release.Namespace $watched)) }}
{{- fail (printf "gatewayClass.parameters are kept in %s: add it to config.watchNamespaces" $.Release.Namespace) }}
{{- end }}
  parametersRef:
    group: isoline.dev
    kind: GatewayParameters
    namespace: {{ quote $.Release.Namespace }}
    name: {{ quote $class.name }}
---
apiVersion: isoline.dev/v1alpha1
kind: GatewayParameters
metadata:
  name: {{ quote $class.name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "isoline.labels" $ | nindent 4 }}
spec: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
