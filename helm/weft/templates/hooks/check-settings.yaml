{{- /* A running pod keeps its last good settings, so without this a wrong route would show only at the next restart. */ -}}
{{- if .Values.checkSettings }}
{{- $workloads := include "weft.workloads" . | fromJsonArray }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.hookMetadata" (list . "check" 3) | nindent 2 }}
data:
  {{- range $workloads }}
  {{ .component }}.yaml: |
    {{- include "weft.settings" (list $ .) | nindent 4 }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "weft.hookMetadata" (list . "check" 4) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "weft.taskLabels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "weft.taskPod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        {{- range $workloads }}
        - name: {{ .component }}
          {{- include "weft.taskContainer" $ | nindent 10 }}
          args: [check, /etc/weft/settings/{{ .component }}.yaml]
          env:
            {{- include "weft.settingsEnv" (list $ .) | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/weft/settings, readOnly: true}
            {{- /* The check reads the routes' descriptor files. */}}
            {{- if and (has "gateway" .roles) .volumeMounts }}
            {{- toYaml .volumeMounts | nindent 12 }}
            {{- end }}
        {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "weft.name" . }}-check}
        {{- range $workloads }}
        {{- if and (has "gateway" .roles) .volumes }}
        {{- toYaml .volumes | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
