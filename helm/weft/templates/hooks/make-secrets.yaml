{{- /*
The Secrets are made in the cluster and belong to no release. So every rendering is the same,
and neither a sync nor an uninstall can part the data from its key.
*/ -}}
{{- if not (and .Values.tokens.existingSecret .Values.keys.existingSecret) }}
{{- $name := printf "%s-make-secrets" (include "weft.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weft.hookMetadata" (list . "make-secrets" 0) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "weft.hookMetadata" (list . "make-secrets" 0) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "weft.hookMetadata" (list . "make-secrets" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "weft.hookMetadata" (list . "make-secrets" 2) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "weft.taskLabels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "weft.taskPod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      containers:
        - name: make-secrets
          {{- include "weft.taskContainer" . | nindent 10 }}
          args:
            - make-secrets
            {{- if not .Values.tokens.existingSecret }}
            - --tokens={{ include "weft.tokensSecret" . }}
            {{- end }}
            {{- if not .Values.keys.existingSecret }}
            - --keys={{ include "weft.keysSecret" . }}
            {{- end }}
{{- end }}
