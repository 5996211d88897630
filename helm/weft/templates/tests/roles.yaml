{{- $name := include "weft.name" . -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "weft.taskLabels" . | nindent 4 }}
  annotations:
    {{- merge (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation") .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "weft.taskPod" . | nindent 2 }}
  automountServiceAccountToken: false
  activeDeadlineSeconds: 120
  containers:
    - name: test
      {{- include "weft.taskContainer" . | nindent 6 }}
      command: [sh, -exc]
      # One call to each role, through its Service. A Service leads to a pod only a moment after that is ready.
      args:
        - |
          soon() { for _ in 1 2 3 4 5 6 7 8 9; do "$@" && return; sleep 1; done; "$@"; }
          soon weft services
          soon weft config status
          soon weft users list --mail helm-test@example.invalid
          soon weft queue stats helm-test
          soon weft tokens list
          {{- if .Values.tls.gatewaySecret }}
          soon nc -w 10 {{ $name }}-gateway {{ int .Values.service.port }} -e true
          {{- else }}
          soon wget -q -O - http://{{ $name }}-gateway:{{ int .Values.service.port }}/readyz
          {{- end }}
      env:
        - name: WEFT_MESH
          value: {{ include "weft.meshAddresses" . }}
        {{- include "weft.secretVariable" (list "WEFT_TOKEN" (include "weft.tokensSecret" .) "admin") | nindent 8 }}
  {{- with .Values.tls.meshSecret }}
        - name: WEFT_TLS_CA
          value: /etc/weft/mesh-tls/ca.crt
      volumeMounts:
        - {name: mesh-tls, mountPath: /etc/weft/mesh-tls, readOnly: true}
  volumes:
    - name: mesh-tls
      secret:
        secretName: {{ quote . }}
        items: [{key: ca.crt, path: ca.crt}]
  {{- end }}
