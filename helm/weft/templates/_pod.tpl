{{/* What every pod's spec has, those of hooks and tests too. */}}
{{- define "weft.podBasics" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  fsGroupChangePolicy: OnRootMismatch
  {{- range $key, $id := .Values.podSecurityContext }}
  {{- if $id }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  {{- end }}
{{- end -}}

{{/* What every container has. */}}
{{- define "weft.containerBasics" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* Takes the values, or a workload. */}}
{{- define "weft.placement" -}}
{{- range $key, $value := pick . "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "weft.secretVariable" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}
{{- end -}}

{{/* The variables that a workload's settings can name. */}}
{{- define "weft.settingsEnv" -}}
{{- $ := first . }}{{ $needs := include "weft.needs" . | fromJson -}}
{{- $tokens := include "weft.tokensSecret" $ -}}
{{ include "weft.secretVariable" (list "WEFT_GATEWAY_TOKEN" $tokens "gateway") }}
{{ include "weft.secretVariable" (list "WEFT_READER_TOKEN" $tokens "reader") }}
{{- if $needs.control }}
{{ include "weft.secretVariable" (list "WEFT_ADMIN_TOKEN" $tokens "admin") }}
{{- end }}
{{- if $needs.database }}
{{ include "weft.secretVariable" (list "WEFT_DATABASE_URL" $.Values.database.existingSecret $.Values.database.key) }}
{{- end }}
{{- if $needs.redis }}
{{ include "weft.secretVariable" (list "WEFT_REDIS_URL" $.Values.redis.existingSecret $.Values.redis.key) }}
{{- end }}
{{- with (last .).env }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The variables for logs and traces, less those that the workload's `env` sets itself. */}}
{{- define "weft.telemetryEnv" -}}
{{- $ := first . }}{{ $workload := last . }}{{ $tracing := $.Values.tracing -}}
{{- $variables := dict "WEFT_LOG_FORMAT" $.Values.logs.format -}}
{{- if $tracing.endpoint }}
- name: WEFT_POD
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
  {{- $variables = merge $variables (dict
    "OTEL_EXPORTER_OTLP_ENDPOINT" $tracing.endpoint
    "OTEL_EXPORTER_OTLP_PROTOCOL" $tracing.protocol
    "OTEL_TRACES_SAMPLER" "parentbased_traceidratio"
    "OTEL_TRACES_SAMPLER_ARG" (toString $tracing.sampleRatio)
    "OTEL_SERVICE_NAME" $workload.name
    "OTEL_RESOURCE_ATTRIBUTES" (printf "k8s.namespace.name=%s,k8s.pod.name=$(WEFT_POD)" $.Release.Namespace)) -}}
{{- end -}}
{{- range $workload.env }}{{ $_ := unset $variables .name }}{{ end -}}
{{- range $name, $value := $variables }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end -}}

{{/* A workload's pod template. */}}
{{- define "weft.pod" -}}
{{- $ := first . }}{{ $workload := last . }}{{ $needs := include "weft.needs" . | fromJson -}}
{{- $single := eq $.Values.mode "single" -}}
metadata:
  labels:
    {{- merge (include "weft.workloadSelector" . | fromYaml) ($workload.podLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/settings" (include "weft.settingsChecksum" .)) ($workload.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- include "weft.podBasics" $ | nindent 2 }}
  serviceAccountName: {{ include "weft.name" $ }}{{ if $needs.kubernetes }}-discovery{{ end }}
  automountServiceAccountToken: {{ $needs.kubernetes }}
  terminationGracePeriodSeconds: {{ add $.Values.shutdown.deadlineSeconds 5 }}
  {{- with include "weft.placement" $workload }}{{ trim . | nindent 2 }}{{ end }}
  {{- if and (not $single) $workload.topologySpreadConstraints }}
  topologySpreadConstraints:
    {{- $pods := dict "matchLabels" (include "weft.workloadSelector" . | fromYaml) }}
    {{- range $workload.topologySpreadConstraints }}
    - {{ merge (deepCopy .) (dict "labelSelector" $pods "matchLabelKeys" (list "pod-template-hash")) | toYaml | indent 6 | trim }}
    {{- end }}
  {{- end }}
  containers:
    - name: weft
      {{- include "weft.containerBasics" $ | nindent 6 }}
      args: [up, --config, /etc/weft/settings/weft.yaml{{ if not $single }}, --only, {{ $workload.component }}{{ end }}]
      env:
        {{- if or (not $single) $.Values.tls.meshSecret }}
        - name: WEFT_MESH
          value: {{ include "weft.meshAddresses" $ }}
        {{- end }}
        {{- if $.Values.tls.meshSecret }}
        - name: WEFT_TLS_CA
          value: /etc/weft/mesh-tls/ca.crt
        {{- end }}
        {{- /* The admin role's token is for commands that are run in its pod. The console passes on the operator's. */}}
        {{- $token := has "admin" $workload.roles | ternary "admin" ($needs.control | ternary "reader" "gateway") }}
        {{- include "weft.secretVariable" (list "WEFT_TOKEN" (include "weft.tokensSecret" $) $token) | nindent 8 }}
        {{- with include "weft.telemetryEnv" . }}{{ trim . | nindent 8 }}{{ end }}
        {{- include "weft.settingsEnv" . | nindent 8 }}
      ports:
        {{- if has "gateway" $workload.roles }}
        - {name: gateway, containerPort: 8080}
        {{- end }}
        {{- if $needs.control }}
        - {name: mesh, containerPort: 7400}
        {{- end }}
        - {name: admin, containerPort: 7401}
      # The port answers only after migrations and loading.
      startupProbe:
        grpc: {port: 7401, service: liveness}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 300
      readinessProbe:
        grpc: {port: 7401}
        periodSeconds: 3
        timeoutSeconds: 3
      livenessProbe:
        grpc: {port: 7401, service: liveness}
        periodSeconds: 10
        timeoutSeconds: 5
      resources:
        {{- toYaml $workload.resources | nindent 8 }}
      volumeMounts:
        - {name: settings, mountPath: /etc/weft/settings, readOnly: true}
        - {name: data, mountPath: /var/lib/weft}
        - {name: tmp, mountPath: /tmp}
        {{- if $needs.keys }}
        - {name: keys, mountPath: /etc/weft/keys, readOnly: true}
        {{- end }}
        {{- if $needs.gatewayTls }}
        - {name: gateway-tls, mountPath: /etc/weft/gateway-tls, readOnly: true}
        {{- end }}
        {{- if $.Values.tls.meshSecret }}
        - {name: mesh-tls, mountPath: /etc/weft/mesh-tls, readOnly: true}
        {{- end }}
        {{- with $workload.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: settings
      configMap: {name: {{ $workload.name }}}
    - name: tmp
      emptyDir: {}
    {{- if not $single }}
    - name: data
      emptyDir: {}
    {{- else if $.Values.persistence.existingClaim }}
    - name: data
      persistentVolumeClaim: {claimName: {{ $.Values.persistence.existingClaim | quote }}}
    {{- end }}
    {{- if $needs.keys }}
    - name: keys
      secret:
        secretName: {{ include "weft.keysSecret" $ | quote }}
        defaultMode: 0440
        items: [{key: keys.json, path: keys.json}]
    {{- end }}
    {{- if $needs.gatewayTls }}
    - name: gateway-tls
      secret:
        secretName: {{ $.Values.tls.gatewaySecret | quote }}
        defaultMode: 0440
    {{- end }}
    {{- with $.Values.tls.meshSecret }}
    - name: mesh-tls
      secret:
        secretName: {{ quote . }}
        defaultMode: 0440
        {{- if not $needs.control }}
        items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
    {{- end }}
    {{- with $workload.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
