{{- if eq .Values.mode "single" }}
{{- $all := list . (include "weft.workloads" . | fromJsonArray | first) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "weft.workloadMetadata" $all | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "weft.name" . }}
  # Otherwise a pod that never got ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "weft.workloadSelector" $all | nindent 6 }}
  template:
    {{- include "weft.pod" $all | nindent 4 }}
  {{- if not .Values.persistence.existingClaim }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
  {{- end }}
{{- end }}
