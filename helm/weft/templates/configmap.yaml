{{- range include "weft.workloads" . | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.workloadMetadata" (list $ .) | nindent 2 }}
data:
  weft.yaml: |
    {{- include "weft.settings" (list $ .) | nindent 4 }}
{{- end }}
