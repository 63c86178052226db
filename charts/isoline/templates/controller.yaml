{{- $configFile := include "isoline.config" . }}
{{- $config := fromYaml $configFile -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
data:
  config.yaml: | {{- $configFile | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
spec:
  selector: {{- include "isoline.selector" . | nindent 4 }}
  ports:
    - name: xds
      port: {{ $config.xds.port }}
      targetPort: xds
    {{- if $config.proxyless.enabled }}
    - name: proxyless
      port: {{ $config.proxyless.port }}
      targetPort: proxyless
    {{- end }}
    {{- if $config.admission.enabled }}
    - name: admission
      port: 443
      targetPort: admission
    {{- end }}
    - name: metrics
      port: {{ $config.health.port }}
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "isoline.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels: {{- merge (include "isoline.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := dict
        "isoline.dev/config-checksum" (sha256sum $configFile)
        "prometheus.io/scrape" "true"
        "prometheus.io/port" (toString $config.health.port)
      }}
      annotations: {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: isoline
      enableServiceLinks: false
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- mergeOverwrite $security (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: isoline
          image: {{ include "isoline.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/isoline/config.yaml]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_IPS
              valueFrom:
                fieldRef:
                  fieldPath: status.podIPs
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - name: xds
              containerPort: {{ $config.xds.port }}
            {{- if $config.proxyless.enabled }}
            - name: proxyless
              containerPort: {{ $config.proxyless.port }}
            {{- end }}
            {{- if $config.admission.enabled }}
            - name: admission
              containerPort: {{ $config.admission.port }}
            {{- end }}
            - name: metrics
              containerPort: {{ $config.health.port }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 10
          # Generous, since the first compile of a large cluster keeps the process busy.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- $security = dict
            "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))
          }}
          securityContext: {{- mergeOverwrite $security (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          volumeMounts:
            - name: config
              mountPath: /etc/isoline
              readOnly: true
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: isoline
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "isoline.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: isoline
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "isoline.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "isoline.selector" . | nindent 6 }}
