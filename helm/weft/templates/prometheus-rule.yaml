{{- if .Values.prometheusRule.enabled }}
{{- /* The operator names a job after the Service that it scrapes. Another release has alerts of its own. */}}
{{- $own := printf "namespace=%q, job=%q" .Release.Namespace (include "weft.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weft.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "weft.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | replace `job="weft"` $own | fromYaml | toYaml | nindent 2 }}
{{- end }}
