{{/* A workload's weft.yaml. */}}
{{- define "weft.settings" -}}
{{- $ := first . }}{{ $workload := last . -}}
{{- $needs := include "weft.needs" . | fromJson -}}
{{- $settings := deepCopy $.Values.settings -}}

{{/* A section goes only to its role, so no other needs its variables or restarts for it. */}}
{{- range $section, $role := dict "gateway" "gateway" "services" "discovery" "config" "config" "user" "user" "queue" "queue" -}}
  {{- if not (has $role $workload.roles) }}{{ $_ := unset $settings $section }}{{ end -}}
{{- end -}}

{{- $_ := set $settings "data" "/var/lib/weft" -}}
{{- $_ := set $settings "listen" (dict "gateway" "0.0.0.0:8080" "mesh" "0.0.0.0:7400" "admin" "0.0.0.0:7401") -}}
{{- $_ := set $settings "shutdown" (dict
  "delay" (printf "%ds" (int $.Values.shutdown.delaySeconds))
  "deadline" (printf "%ds" (int $.Values.shutdown.deadlineSeconds))) -}}
{{- if $needs.database }}{{ $_ := set $settings "database" "${WEFT_DATABASE_URL}" }}{{ end -}}
{{- if $needs.redis }}{{ $_ := set $settings "redis" "${WEFT_REDIS_URL}" }}{{ end -}}
{{- if $needs.keys }}{{ $_ := set $settings "keys" "/etc/weft/keys/keys.json" }}{{ end -}}
{{- if and $.Values.logs.access (has "gateway" $workload.roles) -}}
  {{- $_ := set $settings "gateway" (set ($settings.gateway | default dict) "access_log" "stdout") -}}
{{- end -}}

{{- if $needs.kubernetes -}}
  {{- $kubernetes := dict "enabled" true "namespaces" (include "weft.watchedNamespaces" $ | fromJsonArray) -}}
  {{- with $.Values.kubernetes.owners }}{{ $_ := set $kubernetes "owners" . }}{{ end -}}
  {{- $_ := set $settings "kubernetes" $kubernetes -}}
{{- end -}}

{{- $reader := dict "name" "reader" "kind" "reader" "secret" "${WEFT_READER_TOKEN}" -}}
{{- if $needs.control -}}
  {{- $admin := dict "name" "admin" "kind" "admin" "secret" "${WEFT_ADMIN_TOKEN}" -}}
  {{- $gateway := dict "name" "gateway" "kind" "gateway" "secret" "${WEFT_GATEWAY_TOKEN}" -}}
  {{- $_ := set $settings "tokens" (concat (list $admin $gateway $reader) ($settings.tokens | default list)) -}}
{{- else -}}
  {{/* An admin port needs an admin. The gateway's own token is that here, so the real one stays off the edge. */}}
  {{- $_ := set $settings "tokens" (list (dict "name" "gateway" "kind" "admin" "secret" "${WEFT_GATEWAY_TOKEN}") $reader) -}}
{{- end -}}

{{- $tls := $settings.tls | default dict -}}
{{- range $port, $isOn := dict "gateway" $needs.gatewayTls "mesh" (and $needs.control $.Values.tls.meshSecret) -}}
  {{- if $isOn -}}
    {{- $_ := set $tls $port (dict "cert" (printf "/etc/weft/%s-tls/tls.crt" $port) "key" (printf "/etc/weft/%s-tls/tls.key" $port)) -}}
  {{- end -}}
{{- end -}}
{{- with $tls }}{{ $_ := set $settings "tls" . }}{{ end -}}

{{- toYaml $settings -}}
{{- end -}}

{{/* Changes when a setting does that a running process cannot reload. */}}
{{- define "weft.settingsChecksum" -}}
{{- $fixed := omit (include "weft.settings" . | fromYaml) "services" -}}
{{- $_ := set $fixed "gateway" (omit ($fixed.gateway | default dict) "routes" "defaults" "never_route") -}}
{{- toJson $fixed | sha256sum -}}
{{- end -}}
