{{/* Short enough for the longest suffix, "-make-secrets". */}}
{{- define "weft.name" -}}
{{- $name := ternary .Release.Name (printf "%s-weft" .Release.Name) (contains "weft" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "weft.tokensSecret" -}}
{{- .Values.tokens.existingSecret | default (printf "%s-tokens" (include "weft.name" .)) -}}
{{- end -}}

{{- define "weft.keysSecret" -}}
{{- .Values.keys.existingSecret | default (printf "%s-keys" (include "weft.name" .)) -}}
{{- end -}}

{{/* Selects every long-lived pod. */}}
{{- define "weft.selector" -}}
app.kubernetes.io/name: weft
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "weft.labels" -}}
{{ include "weft.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The roles that serve on the mesh port, between spaces. */}}
{{- define "weft.controlRoles" -}}
discovery config user queue admin
{{- end -}}

{{/* For WEFT_MESH. */}}
{{- define "weft.meshAddresses" -}}
{{- $addresses := list -}}
{{- $scheme := ternary "" "https://" (empty .Values.tls.meshSecret) -}}
{{- range splitList " " (include "weft.controlRoles" .) -}}
  {{- $addresses = append $addresses (printf "%s%s-%s.%s.svc:7400" $scheme (include "weft.name" $) . $.Release.Namespace) -}}
{{- end -}}
{{- join "," $addresses -}}
{{- end -}}

{{/* The namespaces whose Services may join, as a JSON list. */}}
{{- define "weft.watchedNamespaces" -}}
{{- .Values.kubernetes.namespaces | default (list .Release.Namespace) | toJson -}}
{{- end -}}
