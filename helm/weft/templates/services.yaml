{{- /* Each role has its Service in both modes, so applications keep their addresses when the mode changes. */ -}}
{{- range $workload := include "weft.workloads" . | fromJsonArray }}
{{- range $role := .roles }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weft.workloadMetadata" (list $ (dict "name" (printf "%s-%s" (include "weft.name" $) $role) "component" $role)) | nindent 2 }}
  {{- if and (eq $role "gateway") $.Values.service.annotations }}
  annotations:
    {{- toYaml $.Values.service.annotations | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "weft.workloadSelector" (list $ $workload) | nindent 4 }}
  {{- if eq $role "gateway" }}
  type: {{ $.Values.service.type }}
  {{- with $.Values.service.externalTrafficPolicy }}
  externalTrafficPolicy: {{ . }}
  {{- end }}
  ports:
    - name: grpc
      port: {{ int $.Values.service.port }}
      targetPort: gateway
      appProtocol: {{ empty $.Values.tls.gatewaySecret | ternary "kubernetes.io/h2c" "https" }}
  {{- else }}
  ports:
    - name: grpc
      port: 7400
      targetPort: mesh
      appProtocol: {{ empty $.Values.tls.meshSecret | ternary "kubernetes.io/h2c" "https" }}
    {{- if eq $role "admin" }}
    - {name: console, port: 7401, targetPort: admin, appProtocol: http}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
---
# Every pod's admin port, for scraping.
apiVersion: v1
kind: Service
metadata:
  {{- include "weft.workloadMetadata" (list . (dict "name" (include "weft.name" .) "component" "metrics")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "weft.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 7401, targetPort: admin, appProtocol: http}
