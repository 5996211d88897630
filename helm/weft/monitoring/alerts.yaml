# Prometheus alert rules for Weft, scraped as the job `weft`. The chart's PrometheusRule puts in its own job and namespace.
groups:
  - name: weft
    rules:
      - alert: WeftDown
        expr: up{job="weft"} == 0 or absent(up{job="weft"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any process of Weft" }}.
          description: >-
            If the process has ended, its log has the cause. If it runs, check that Prometheus
            reaches its admin port and has a reader token.

      # Calls that match no route or are over a quota (B0210) are no outage, and ten failures are no trend.
      - alert: WeftRouteFailing
        expr: |
          (
            sum by (namespace, job, route) (
              increase(weft_gateway_failed_calls_total{job="weft", route!="(none)"}[5m])
              or -increase(weft_gateway_errors_total{job="weft", code="B0210"}[5m])
            ) > 10
          ) / sum by (namespace, job, route) (increase(weft_gateway_calls_total{job="weft"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls on the route {{ $labels.route }} fail."
          description: Open the route in the console. Its failures name the service, instance, breaker or bulkhead.

      # A fallback can hide this from the route's callers.
      - alert: WeftBreakerOpen
        expr: max by (namespace, job, service) (weft_gateway_open_breakers{job="weft"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A breaker of {{ $labels.service }} stays open.
          description: >-
            Open the service in the console to see the method and why it fails. The breaker closes
            with the first probe that succeeds.

      - alert: WeftOverLimit
        expr: |
          rate(weft_gateway_over_limit_total{job="weft"}[2m]) > 0
          or rate(weft_mesh_over_limit_total{job="weft"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses callers, because of limits.{{ $labels.limit }}."
          description: Add replicas, or raise that setting together with the process's memory.

      - alert: WeftDatabaseLost
        expr: weft_stale{job="weft"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost touch with PostgreSQL."
          description: >-
            It serves its last view, but writes, logins and jobs fail. Check PostgreSQL,
            its max_connections and the network between.

      # The counter starts at its first event, which increase() would miss.
      - alert: WeftSettingsRefused
        expr: |
          weft_settings_reloads_total{job="weft", result="refused"} > 0
          unless weft_settings_reloads_total{job="weft"} == weft_settings_reloads_total{job="weft"} offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a change to its settings in the last hour."
          description: It keeps the last good ones, but would not start again. Run `weft check` on the file, and mend it.

      - alert: WeftCertificateExpiring
        expr: min by (namespace, job, use) (weft_tls_certificate_expiry_seconds{job="weft"}) - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.use }} certificate has less than a week left.
          description: Renew it. Weft reads the new files without a restart.

      - alert: WeftConfigUnreadable
        expr: |
          min by (namespace, job, source) (weft_config_source_up{job="weft"}) == 0
          or max by (namespace, job, source) (weft_config_broken_files{job="weft"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The config source {{ $labels.source }}, or a file in it, cannot be read.
          description: Changes do not reach applications. Run `weft config status` for the cause.

      # Every replica reports the whole queue.
      - alert: WeftQueueLate
        expr: max by (namespace, job) (weft_queue_oldest_ready_seconds{job="weft"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A due job has waited {{ $value | humanizeDuration }} for a consumer.
          description: Run `weft queue stats` to find the topic. Start or add consumers, or pause it.

      - alert: WeftDeadJobs
        expr: max by (namespace, job) (weft_queue_held_jobs{job="weft", state="dead"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Jobs have used up their retries: {{ $value }}."
          description: >-
            Run `weft queue stats` to find the topic, and `weft queue dead TOPIC` for the reasons.
            Then requeue or purge them.
