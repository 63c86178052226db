{{- $config := include "isoline.config" . | fromYaml }}
{{- if and $config.mesh.enabled (not $config.shadow) -}}
{{- if not $config.admission.enabled }}
{{- fail "mesh.enabled needs admission.enabled, whose server adds the sidecars" }}
{{- end }}
{{- if semverCompare "<1.33-0" .Capabilities.KubeVersion.Version }}
{{- fail "mesh.enabled needs Kubernetes 1.33 or later" }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: isoline
  labels: {{- include "isoline.labels" . | nindent 4 }}
webhooks:
  - name: sidecar.isoline.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod without its sidecar would ignore the routes, and nothing would say so.
    failurePolicy: Fail
    # The controller adds caBundle and service.path, and keeps them current.
    clientConfig:
      service:
        name: isoline
        namespace: {{ quote .Release.Namespace }}
        port: 443
    namespaceSelector:
      matchExpressions:
        - {key: isoline.dev/mesh, operator: In, values: [enabled]}
        # The controller needs these to start.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ quote .Release.Namespace }}]
        {{- with $config.watchNamespaces }}
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
        {{- end }}
    objectSelector:
      matchExpressions:
        - {key: isoline.dev/mesh, operator: NotIn, values: [disabled]}
        # A Gateway's Envoys.
        - {key: isoline.dev/workload, operator: DoesNotExist}
    matchConditions:
      # So that a node's agents start even while the controller is away.
      - name: own-network
        expression: "!has(object.spec.hostNetwork) || !object.spec.hostNetwork"
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isoline-mesh
  labels: {{- include "isoline.labels" . | nindent 4 }}
rules:
  # The addresses whose calls go to a sidecar.
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
  # To tell API servers which certificates to trust.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [isoline]
    verbs: [get, update]
---
{{ include "isoline.binding" (list . "ClusterRole" "isoline-mesh" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isoline-mesh-namespaces
  labels: {{- include "isoline.labels" . | nindent 4 }}
rules:
  # The ConfigMap from which sidecars learn whom to trust. It is made by server-side apply, which has a name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [isoline.mesh]
    verbs: [create, patch]
{{- range $config.watchNamespaces | default (list "") }}
---
{{ include "isoline.binding" (list $ "ClusterRole" "isoline-mesh-namespaces" .) }}
{{- end }}
{{- end }}
