{{- if eq .Values.mode "replicated" }}
{{- range include "weft.workloads" . | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weft.workloadMetadata" (list $ .) | nindent 2 }}
spec:
  {{- if not .autoscaling.enabled }}
  replicas: {{ int .replicas }}
  {{- end }}
  # An old pod goes only once every node has had time to learn of its successor.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "weft.workloadSelector" (list $ .) | nindent 6 }}
  template:
    {{- include "weft.pod" (list $ .) | nindent 4 }}
{{- end }}
{{- end }}
