{{- /* A budget for the single pod could only block the draining of its node. */ -}}
{{- if eq .Values.mode "replicated" }}
{{- range include "weft.workloads" . | fromJsonArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "weft.workloadMetadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "weft.workloadSelector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
