{{- $config := include "isoline.config" . | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isoline-cluster
  labels: {{- include "isoline.labels" . | nindent 4 }}
rules:
  # Nodes are watched only for the addresses of a NodePort Service.
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [clustertrustbundles]
    verbs: [list, watch]
  # For a GatewayClass's SupportedVersion condition.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - backendtlspolicies.gateway.networking.k8s.io
      - gatewayclasses.gateway.networking.k8s.io
      - gateways.gateway.networking.k8s.io
      - grpcroutes.gateway.networking.k8s.io
      - httproutes.gateway.networking.k8s.io
      - listenersets.gateway.networking.k8s.io
      - referencegrants.gateway.networking.k8s.io
      - tcproutes.gateway.networking.k8s.io
      - tlsroutes.gateway.networking.k8s.io
      - udproutes.gateway.networking.k8s.io
      - xbackends.gateway.networking.x-k8s.io
      - xbackendtrafficpolicies.gateway.networking.x-k8s.io
      - xtelemetrypolicies.gateway.networking.x-k8s.io
    verbs: [list, watch]
  # To learn which ServiceAccount a proxy runs as.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if $config.admission.enabled }}
  # To tell API servers which certificates to trust.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [isoline]
    verbs: [get, update]
  {{- end }}
---
{{ include "isoline.binding" (list . "ClusterRole" "isoline-cluster" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isoline-namespaces
  labels: {{- include "isoline.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [isoline.dev]
    resources: [gatewayparameters, routepolicies]
    verbs: [list, watch]
  - apiGroups: [isoline.dev]
    resources: [routepolicies/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - backendtlspolicies
      - gateways
      - grpcroutes
      - httproutes
      - listenersets
      - referencegrants
      - tcproutes
      - tlsroutes
      - udproutes
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - backendtlspolicies/status
      - gateways/status
      - grpcroutes/status
      - httproutes/status
      - listenersets/status
      - tcproutes/status
      - tlsroutes/status
      - udproutes/status
    verbs: [patch]
  - apiGroups: [gateway.networking.x-k8s.io]
    resources: [xbackends, xbackendtrafficpolicies, xtelemetrypolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.x-k8s.io]
    resources: [xbackends/status, xbackendtrafficpolicies/status, xtelemetrypolicies/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [projectcontour.io]
    resources: [extensionservices, httpproxies, tlscertificatedelegations]
    verbs: [list, watch]
  # Other products' protections, so that what they cover is closed and not served without them.
  - apiGroups: [gateway.envoyproxy.io]
    resources: [backendtrafficpolicies, clienttrafficpolicies, envoyextensionpolicies, securitypolicies]
    verbs: [list, watch]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    verbs: [list, watch]
  - apiGroups: [kuadrant.io]
    resources: [authpolicies, ratelimitpolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.kgateway.dev]
    resources: [trafficpolicies]
    verbs: [list, watch]
  {{- if not $config.shadow }}
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: [projectcontour.io]
    resources: [extensionservices/status, httpproxies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- end }}
  {{- if not $config.gateway }}
  # The managed Envoys, and the Services that find the pods of XBackends.
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts, services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
{{- range $config.watchNamespaces | default (list "") }}
---
{{ include "isoline.binding" (list $ "ClusterRole" "isoline-namespaces" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit `create` by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [isoline-xds-authority]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $config.leaderElection.leaseName }}]
    verbs: [get, update]
  {{- if $config.builtInEnvoy }}
  # The built-in Envoys. Strict clusters ask for `delete` from whoever gives an object an owner.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [isoline-built-in]
    verbs: [list, watch]
  - apiGroups: ["", apps, autoscaling, policy]
    resources: [configmaps, services, daemonsets, deployments, horizontalpodautoscalers, poddisruptionbudgets]
    resourceNames: [isoline-built-in]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
---
{{ include "isoline.binding" (list . "Role" "isoline" .Release.Namespace) }}
{{- with $config.gateway }}
{{- $namespace := splitList "/" . | first }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: isoline-trust
  namespace: {{ quote $namespace }}
  labels: {{- include "isoline.labels" $ | nindent 4 }}
rules:
  # The ConfigMap from which self-managed Envoys learn whom to trust.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
---
{{ include "isoline.binding" (list $ "Role" "isoline-trust" $namespace) }}
{{- end }}
