{{- $config := include "isoline.config" . | fromYaml }}
{{- if $config.admission.enabled -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: isoline
  labels: {{- include "isoline.labels" . | nindent 4 }}
webhooks:
  - name: admission.isoline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.admission.failurePolicy }}
    timeoutSeconds: {{ .Values.admission.timeoutSeconds }}
    # The controller adds caBundle and service.path, and keeps them current.
    clientConfig:
      service:
        name: isoline
        namespace: {{ quote .Release.Namespace }}
        port: 443
    {{- with $config.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
    {{- end }}
    matchConditions:
      # So that a finalizer can be removed even while the webhook is down.
      - name: spec-changes
        expression: >-
          oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec
      # Helm creates these before any controller runs.
      - name: not-of-this-release
        expression: >-
          object.metadata.name != {{ quote .Values.gatewayClass.name }} || !(object.kind == "GatewayClass" ||
          object.kind == "GatewayParameters" && object.metadata.namespace == {{ quote .Release.Namespace }})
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
{{- end }}
