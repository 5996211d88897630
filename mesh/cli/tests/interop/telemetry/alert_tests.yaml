# For `promtool test rules`. A sample is a minute. Beside each fault are series that must raise nothing.
rule_files: [../../../../../helm/weft/monitoring/alerts.yaml]
tests:
  - name: a process that cannot be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="weft", instance="down"}', values: 0x10}
      - {series: 'up{job="weft", instance="restarted"}', values: 1 0 0 1x7}
      - {series: 'up{job="other", instance="other"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: WeftDown, exp_alerts: []}
      - eval_time: 6m
        alertname: WeftDown
        exp_alerts:
          - exp_labels: {severity: critical, job: weft, instance: down}
            exp_annotations:
              summary: Prometheus cannot scrape down.
              description: &down >-
                If the process has ended, its log has the cause. If it runs, check that Prometheus
                reaches its admin port and has a reader token.

  - name: no process at all
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="other"}', values: 1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: WeftDown
        exp_alerts:
          - exp_labels: {severity: critical, job: weft}
            exp_annotations: {summary: Prometheus cannot scrape any process of Weft., description: *down}

  - name: failing routes
    interval: 1m
    input_series:
      - {series: 'weft_gateway_calls_total{job="weft", route="orders", instance="a"}', values: 0+100x15}
      - {series: 'weft_gateway_calls_total{job="weft", route="orders", instance="b"}', values: 0+100x15}
      - {series: 'weft_gateway_failed_calls_total{job="weft", route="orders", instance="a"}', values: 0+50x15}
      - {series: 'weft_gateway_errors_total{job="weft", route="orders", instance="a", code="B0210"}', values: 0+30x15}
      - {series: 'weft_gateway_errors_total{job="weft", route="orders", instance="a", code="B0220"}', values: 0+20x15}
      - {series: 'weft_gateway_calls_total{job="weft", route="down"}', values: 0+10x15}
      - {series: 'weft_gateway_failed_calls_total{job="weft", route="down"}', values: 0+10x15}
      - {series: 'weft_gateway_calls_total{job="weft", route="limited"}', values: 0+100x15}
      - {series: 'weft_gateway_failed_calls_total{job="weft", route="limited"}', values: 0+90x15}
      - {series: 'weft_gateway_errors_total{job="weft", route="limited", code="B0210"}', values: 0+90x15}
      - {series: 'weft_gateway_calls_total{job="weft", route="sound"}', values: 0+1000x15}
      - {series: 'weft_gateway_failed_calls_total{job="weft", route="sound"}', values: 0+40x15}
      - {series: 'weft_gateway_calls_total{job="weft", route="rare"}', values: 0+1x15}
      - {series: 'weft_gateway_failed_calls_total{job="weft", route="rare"}', values: 0+1x15}
      - {series: 'weft_gateway_calls_total{job="weft", route="(none)"}', values: 0+100x15}
      - {series: 'weft_gateway_failed_calls_total{job="weft", route="(none)"}', values: 0+100x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeftRouteFailing, exp_alerts: []}
      - eval_time: 12m
        alertname: WeftRouteFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: weft, route: orders}
            exp_annotations:
              summary: 10% of the calls on the route orders fail.
              description: &route Open the route in the console. Its failures name the service, instance, breaker or bulkhead.
          - exp_labels: {severity: critical, job: weft, route: down}
            exp_annotations: {summary: 100% of the calls on the route down fail., description: *route}

  - name: open breakers
    interval: 1m
    input_series:
      - {series: 'weft_gateway_open_breakers{job="weft", service="orders", instance="a"}', values: 1x12 0x3}
      - {series: 'weft_gateway_open_breakers{job="weft", service="orders", instance="b"}', values: 0x15}
      - {series: 'weft_gateway_open_breakers{job="weft", service="brief"}', values: 0x8 1x3 0x3}
    alert_rule_test:
      - eval_time: 11m
        alertname: WeftBreakerOpen
        exp_alerts:
          - exp_labels: {severity: warning, job: weft, service: orders}
            exp_annotations:
              summary: A breaker of orders stays open.
              description: >-
                Open the service in the console to see the method and why it fails. The breaker closes
                with the first probe that succeeds.
      - {eval_time: 14m, alertname: WeftBreakerOpen, exp_alerts: []}

  - name: ports at their limits
    interval: 1m
    input_series:
      - {series: 'weft_gateway_over_limit_total{job="weft", instance="a", limit="calls"}', values: 0+5x8 40x6}
      - {series: 'weft_mesh_over_limit_total{job="weft", instance="b", limit="connections"}', values: 0+5x8 40x6}
      - {series: 'weft_gateway_over_limit_total{job="weft", instance="burst", limit="calls"}', values: 0 900x14}
    alert_rule_test:
      - eval_time: 7m
        alertname: WeftOverLimit
        exp_alerts:
          - exp_labels: {severity: warning, job: weft, instance: a, limit: calls}
            exp_annotations:
              summary: a refuses callers, because of limits.calls.
              description: &limit Add replicas, or raise that setting together with the process's memory.
          - exp_labels: {severity: warning, job: weft, instance: b, limit: connections}
            exp_annotations: {summary: "b refuses callers, because of limits.connections.", description: *limit}
      - {eval_time: 13m, alertname: WeftOverLimit, exp_alerts: []}

  - name: a lost database
    interval: 1m
    input_series:
      - {series: 'weft_stale{job="weft", instance="a"}', values: 1x4 0x2}
      - {series: 'weft_stale{job="weft", instance="brief"}', values: 0 0 0 1 0 0 0}
    alert_rule_test:
      - eval_time: 3m
        alertname: WeftDatabaseLost
        exp_alerts:
          - exp_labels: {severity: critical, job: weft, instance: a}
            exp_annotations:
              summary: a has lost touch with PostgreSQL.
              description: >-
                It serves its last view, but writes, logins and jobs fail. Check PostgreSQL,
                its max_connections and the network between.
      - {eval_time: 6m, alertname: WeftDatabaseLost, exp_alerts: []}

  - name: refused settings, the first time and again
    interval: 1m
    input_series:
      - {series: 'weft_settings_reloads_total{job="weft", instance="a", result="refused"}', values: _x5 1x80 2x10}
      - {series: 'weft_settings_reloads_total{job="weft", instance="a", result="ok"}', values: 0+1x95}
    alert_rule_test:
      - eval_time: 6m
        alertname: WeftSettingsRefused
        exp_alerts:
          - &refused
            exp_labels: {severity: warning, job: weft, instance: a, result: refused}
            exp_annotations:
              summary: a refused a change to its settings in the last hour.
              description: It keeps the last good ones, but would not start again. Run `weft check` on the file, and mend it.
      - {eval_time: 70m, alertname: WeftSettingsRefused, exp_alerts: []}
      - {eval_time: 90m, alertname: WeftSettingsRefused, exp_alerts: [*refused]}

  - name: a certificate with six days left, until it is renewed
    interval: 1m
    input_series:
      - {series: 'weft_tls_certificate_expiry_seconds{job="weft", use="gateway"}', values: 518400x12 7776000x3}
      - {series: 'weft_tls_certificate_expiry_seconds{job="weft", use="mesh"}', values: 691200x15}
    alert_rule_test:
      - eval_time: 11m
        alertname: WeftCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: weft, use: gateway}
            exp_annotations:
              summary: The gateway certificate has less than a week left.
              description: Renew it. Weft reads the new files without a restart.
      - {eval_time: 14m, alertname: WeftCertificateExpiring, exp_alerts: []}

  - name: a source that one replica cannot read, and a broken file
    interval: 1m
    input_series:
      - {series: 'weft_config_source_up{job="weft", source="git", instance="a"}', values: 0x12 1x3}
      - {series: 'weft_config_source_up{job="weft", source="git", instance="b"}', values: 1x15}
      - {series: 'weft_config_source_up{job="weft", source="directory"}', values: 1x15}
      - {series: 'weft_config_broken_files{job="weft", source="directory"}', values: 2x12 0x3}
    alert_rule_test:
      - eval_time: 11m
        alertname: WeftConfigUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, job: weft, source: git}
            exp_annotations:
              summary: The config source git, or a file in it, cannot be read.
              description: &config Changes do not reach applications. Run `weft config status` for the cause.
          - exp_labels: {severity: warning, job: weft, source: directory}
            exp_annotations:
              summary: The config source directory, or a file in it, cannot be read.
              description: *config
      - {eval_time: 14m, alertname: WeftConfigUnreadable, exp_alerts: []}

  - name: a late queue, which two replicas report
    interval: 1m
    input_series:
      - {series: 'weft_queue_oldest_ready_seconds{job="weft", instance="a"}', values: 0+60x12 200x8}
      - {series: 'weft_queue_oldest_ready_seconds{job="weft", instance="b"}', values: 0+60x12 200x8}
    alert_rule_test:
      - eval_time: 12m
        alertname: WeftQueueLate
        exp_alerts:
          - exp_labels: {severity: warning, job: weft}
            exp_annotations:
              summary: A due job has waited 12m 0s for a consumer.
              description: Run `weft queue stats` to find the topic. Start or add consumers, or pause it.
      - {eval_time: 20m, alertname: WeftQueueLate, exp_alerts: []}

  - name: dead jobs, which two replicas report
    interval: 1m
    input_series:
      - {series: 'weft_queue_held_jobs{job="weft", state="dead", instance="a"}', values: 3x16 0x3}
      - {series: 'weft_queue_held_jobs{job="weft", state="dead", instance="b"}', values: 3x16 0x3}
      - {series: 'weft_queue_held_jobs{job="weft", state="delayed", instance="a"}', values: 500x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: WeftDeadJobs
        exp_alerts:
          - exp_labels: {severity: warning, job: weft}
            exp_annotations:
              summary: "Jobs have used up their retries: 3."
              description: >-
                Run `weft queue stats` to find the topic, and `weft queue dead TOPIC` for the reasons.
                Then requeue or purge them.
      - {eval_time: 19m, alertname: WeftDeadJobs, exp_alerts: []}
