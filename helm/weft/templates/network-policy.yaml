{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "weft.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "weft.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "weft.selector" . | nindent 6 }}
  # Backends, stores and git remotes can be anywhere, so egress is left open.
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080, protocol: TCP}]
      {{- with .Values.networkPolicy.gatewayFrom }}
      from:
        # For `helm test`.
        - podSelector:
            matchLabels:
              {{- include "weft.taskLabels" $ | nindent 14 }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: 7400, protocol: TCP}]
      from:
        - podSelector: {}
        {{- if has "*" .Values.kubernetes.namespaces }}
        - namespaceSelector: {}
        {{- else if .Values.kubernetes.namespaces }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.kubernetes.namespaces }}}
        {{- end }}
        {{- with .Values.networkPolicy.meshFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: 7401, protocol: TCP}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
