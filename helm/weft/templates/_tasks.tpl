{{/* Hooks and tests: pods that run once. */}}

{{/* Takes (list $ SUFFIX WEIGHT). A failed Job stays, for its log. */}}
{{- define "weft.hookMetadata" -}}
{{- $ := first . -}}
name: {{ include "weft.name" $ }}-{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "weft.labels" $ | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ index . 2 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{/* A name of their own keeps them out of the Services and the network policy. */}}
{{- define "weft.taskLabels" -}}
{{- merge (dict "app.kubernetes.io/name" "weft-task" "app.kubernetes.io/instance" .Release.Name) (.Values.podLabels | default dict) | toYaml -}}
{{- end -}}

{{- define "weft.taskPod" -}}
restartPolicy: Never
{{ include "weft.podBasics" . }}
{{- include "weft.placement" .Values }}
{{- end -}}

{{- define "weft.taskContainer" -}}
{{ include "weft.containerBasics" . }}
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
{{- end -}}
