{{- if .Values.grpcRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: {{ include "weft.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "weft.labels" . | nindent 4 }}
spec:
  parentRefs:
    {{- toYaml .Values.grpcRoute.parentRefs | nindent 4 }}
  {{- with .Values.grpcRoute.hostnames }}
  hostnames:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    - backendRefs:
        - {name: {{ include "weft.name" . }}-gateway, port: {{ int .Values.service.port }}}
{{- end }}
