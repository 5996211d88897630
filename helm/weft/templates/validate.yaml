{{- /* Refuses values that the schema allows but that cannot work. It renders nothing. */ -}}
{{- $sqlite := "SQLite is a file that only one pod can use" -}}
{{- if eq .Values.mode "single" -}}
  {{- $fix := "Set mode=replicated, with database.existingSecret (PostgreSQL) and redis.existingSecret" -}}
  {{- $why := ternary $sqlite "the single mode is one pod" (empty .Values.database.existingSecret) -}}
  {{- if gt (int .Values.replicas) 1 }}{{ fail (printf "replicas: %s. %s" $why $fix) }}{{ end -}}
  {{- if .Values.autoscaling.enabled }}{{ fail (printf "autoscaling: %s. %s" $why $fix) }}{{ end -}}
  {{- if .Values.roles }}{{ fail (printf "roles: the single mode runs every role in one pod. %s" $fix) }}{{ end -}}
{{- else -}}
  {{- if not .Values.database.existingSecret -}}
    {{- fail (printf "mode=replicated: %s. Set database.existingSecret to a Secret with a PostgreSQL URL" $sqlite) -}}
  {{- end -}}
  {{- if not .Values.redis.existingSecret -}}
    {{- fail "mode=replicated: without Redis each replica would grant a whole quota. Set redis.existingSecret to a Secret with a Redis URL" -}}
  {{- end -}}
  {{- if .Values.persistence.existingClaim -}}
    {{- fail "persistence.existingClaim: the replicated mode mounts no volume, and would not see that data. Move it with `weft backup` and `weft restore`" -}}
  {{- end -}}
{{- end -}}

{{- range include "weft.workloads" . | fromJsonArray -}}
  {{- if and .autoscaling.enabled (lt (int .autoscaling.maxReplicas) (int .replicas)) -}}
    {{- fail (printf "autoscaling.maxReplicas: it is below the replicas of the role %s" .component) -}}
  {{- end -}}
  {{- if and .autoscaling.enabled (not (or ((.resources).requests).cpu ((.resources).limits).cpu)) -}}
    {{- fail (printf "autoscaling: it scales by a share of resources.requests.cpu, which the role %s lacks" .component) -}}
  {{- end -}}
{{- end -}}

{{- range $key, $instead := dict "data" "persistence" "database" "database.existingSecret" "redis" "redis.existingSecret"
  "keys" "keys.existingSecret" "listen" "service.port" "shutdown" "shutdown" "kubernetes" "kubernetes" -}}
  {{- if hasKey $.Values.settings $key -}}
    {{- fail (printf "settings.%s: the chart sets this. Use the value `%s`" $key $instead) -}}
  {{- end -}}
{{- end -}}
{{- if (.Values.settings.gateway).access_log }}{{ fail "settings.gateway.access_log: the chart sets this. Use the value `logs.access`" }}{{ end -}}
{{- if (.Values.settings.tls).admin }}{{ fail "settings.tls.admin: gRPC probes speak no TLS, so no pod would get ready" }}{{ end -}}
{{- if or (.Values.settings.tls).gateway (.Values.settings.tls).mesh -}}
  {{- fail "settings.tls: the chart sets the ports' certificates. Use the values `tls.gatewaySecret` and `tls.meshSecret`" -}}
{{- end -}}

{{- if ge (int .Values.shutdown.delaySeconds) (int .Values.shutdown.deadlineSeconds) -}}
  {{- fail "shutdown.delaySeconds: it must be below deadlineSeconds, or no time is left to drain" -}}
{{- end -}}
{{- if and (has "*" .Values.kubernetes.namespaces) (gt (len .Values.kubernetes.namespaces) 1) -}}
  {{- fail "kubernetes.namespaces: \"*\" is every namespace, so it must stand alone" -}}
{{- end -}}
{{- if and .Values.service.externalTrafficPolicy (eq .Values.service.type "ClusterIP") -}}
  {{- fail "service.externalTrafficPolicy: a ClusterIP Service has no external traffic. Set service.type" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
  {{- fail "ingress.host: without one the gateway would take every host of the controller" -}}
{{- end -}}
{{- if and .Values.grpcRoute.enabled (not .Values.grpcRoute.parentRefs) -}}
  {{- fail "grpcRoute.parentRefs: a route without a Gateway gets no calls" -}}
{{- end -}}
{{- if and .Values.serviceMonitor.enabled .Values.networkPolicy.enabled (not .Values.networkPolicy.metricsFrom) -}}
  {{- fail "serviceMonitor: the network policy would block every scrape. Name Prometheus in networkPolicy.metricsFrom" -}}
{{- end -}}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) -}}
  {{- fail "prometheusRule: its alerts read what the ServiceMonitor scrapes. Set serviceMonitor.enabled, or load monitoring/alerts.yaml yourself" -}}
{{- end -}}
