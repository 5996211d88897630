{{/*
The groups of like pods, as a JSON list: one in the single mode, and else one for each role.
Each has a name, a component, the roles that it runs, and its pods' values.
Templates that describe one take (list $ WORKLOAD).
*/}}
{{- define "weft.workloads" -}}
{{- $name := include "weft.name" . -}}
{{- $roles := splitList " " (printf "gateway %s" (include "weft.controlRoles" .)) -}}
{{- $shared := pick .Values "replicas" "autoscaling" "resources" "topologySpreadConstraints" "env" "volumes"
  "volumeMounts" "podAnnotations" "podLabels" "nodeSelector" "tolerations" "affinity" "priorityClassName" -}}
{{- $workloads := list -}}
{{- if eq .Values.mode "single" -}}
  {{- $workloads = list (merge (dict "name" $name "component" "all" "roles" $roles) $shared) -}}
{{- else -}}
  {{- range $role := $roles -}}
    {{- $own := get $.Values.roles $role | default dict -}}
    {{- $workload := merge (dict "name" (printf "%s-%s" $name $role) "component" $role "roles" (list $role)) (deepCopy $shared) -}}
    {{- range $key, $value := omit $own "autoscaling" }}{{ $_ := set $workload $key $value }}{{ end -}}
    {{- range $key, $value := $own.autoscaling }}{{ $_ := set $workload.autoscaling $key $value }}{{ end -}}
    {{- $_ := set $workload "replicas" ($workload.replicas | default 2) -}}
    {{- $workloads = append $workloads $workload -}}
  {{- end -}}
{{- end -}}
{{- toJson $workloads -}}
{{- end -}}

{{/* What a workload is given, as a JSON object of booleans. Each role gets only what it uses. */}}
{{- define "weft.needs" -}}
{{- $ := first . }}{{ $roles := (last .).roles -}}
{{- $control := ne (last .).component "gateway" -}}
{{- $usesRedis := or (has "gateway" $roles) (has "user" $roles) (has "queue" $roles) -}}
{{- dict
  "control" $control
  "database" (and $control (not (empty $.Values.database.existingSecret)))
  "redis" (and $usesRedis (not (empty $.Values.redis.existingSecret)))
  "keys" (or (has "config" $roles) (has "user" $roles))
  "kubernetes" (and $.Values.kubernetes.enabled (has "discovery" $roles))
  "gatewayTls" (and (has "gateway" $roles) (not (empty $.Values.tls.gatewaySecret)))
  | toJson -}}
{{- end -}}

{{- define "weft.workloadSelector" -}}
{{ include "weft.selector" (first .) }}
app.kubernetes.io/component: {{ (last .).component }}
{{- end -}}

{{- define "weft.workloadMetadata" -}}
name: {{ (last .).name }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "weft.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ (last .).component }}
{{- end -}}
