{{- $config := include "isoline.config" . | fromYaml }}
{{- if $config.builtInEnvoy }}
{{- $values := .Values.builtInEnvoy }}
{{- $pod := .Files.Get "files/built-in-pod.yaml"
  | replace "@GATEWAY@" ($config.defaultGateway | default (printf "%s/isoline" .Release.Namespace))
  | replace "@XDS_HOST@" $config.xds.host
  | replace "@XDS_PORT@" (toString $config.xds.port)
  | replace "@DRAIN_IMAGE@" $config.envoy.drainImage
  | replace "@WORKERS@" (toString $values.workers)
  | fromYaml
}}
{{- $envoy := first $pod.spec.initContainers }}
{{- $_ := set $envoy "image" ($config.envoy.image | default $envoy.image) }}
{{- $_ = set $envoy "resources" $values.resources }}
{{- $_ = merge $pod.spec (pick $values "nodeSelector" "tolerations") }}
{{- range .Values.image.pullSecrets }}
{{- $_ = set $pod.spec "imagePullSecrets" (append ($pod.spec.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}
{{- $selector := $pod.metadata.labels }}
{{- $labels := dict "app.kubernetes.io/name" "isoline" "app.kubernetes.io/component" "envoy" }}
{{- $metadata := dict "name" "isoline-built-in" "namespace" .Release.Namespace "labels" $labels }}
{{- $_ = set $pod.metadata "labels" (merge (dict) $selector $labels) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template: {{- toYaml $pod | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
  {{- with $values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $values.service.type }}
  {{- if ne $values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $values.service.externalTrafficPolicy }}
  {{- end }}
  {{- with $values.service.loadBalancerIP }}
  loadBalancerIP: {{ quote . }}
  {{- end }}
  selector: {{- toYaml $selector | nindent 4 }}
  # Envoy runs without root, so for a port below 1024 it binds one that is 64512 higher.
  ports:
    - name: http
      port: 80
      targetPort: 64592
    - name: https
      port: 443
      targetPort: 64955
    {{- range $protocol, $ports := dict "TCP" $values.service.tcpPorts "UDP" $values.service.udpPorts }}
    {{- range $ports }}
    - name: {{ lower $protocol }}-{{ int . }}
      protocol: {{ $protocol }}
      port: {{ int . }}
      targetPort: {{ add . (ternary 64512 0 (lt (int .) 1024)) }}
    {{- end }}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
