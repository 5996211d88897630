{{- $name := include "weft.name" . -}}
# For the pods that have no business with Kubernetes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "weft.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- if .Values.kubernetes.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-discovery
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "weft.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- /* Releases of one name in two namespaces may watch the same third. */}}
{{- $role := printf "%s-discovery.%s" $name .Release.Namespace }}
{{- range include "weft.watchedNamespaces" . | fromJsonArray }}
{{- $kind := eq . "*" | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- if ne . "*" }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "weft.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [services, pods], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- if ne . "*" }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "weft.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-discovery, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
