# promtool test rules deploy/prometheus/rules-test.yml
rule_files: [rules.yml]
tests:
  - name: a sound server raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="gatecast", instance="a"}', values: 1x30 }
      - { series: 'up{job="other", instance="c"}', values: 0x30 }
      - { series: 'gatecast_status_timestamp_seconds{job="gatecast", instance="a"}', values: 0+60x30 }
      - { series: 'gatecast_gates_missed{job="gatecast", instance="a"}', values: 0x30 }
      - { series: 'gatecast_portfolio_degraded_share{job="gatecast", portfolio="north"}', values: 0.04x30 }
      - { series: 'gatecast_http_responses_total{job="gatecast", status="401"}', values: 0+9x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: losing one server is a warning, and losing both is critical
    interval: 1m
    input_series:
      - { series: 'up{job="gatecast", instance="a"}', values: 1 0x30 }
      - { series: 'up{job="gatecast", instance="b"}', values: 1x10 0x20 }
      - { series: 'gatecast_status_timestamp_seconds{job="gatecast", instance="a"}', values: 0 stale }
      - { series: 'gatecast_status_timestamp_seconds{job="gatecast", instance="b"}', values: 0+60x10 stale }
    alert_rule_test:
      - { alertname: GatecastServerDown, eval_time: 4m, exp_alerts: [] }
      - alertname: GatecastServerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: gatecast, instance: a }
            exp_annotations: { summary: "a cannot be scraped: it is down, cannot reach its storage, or its token has expired." }
      - { alertname: GatecastSilent, eval_time: 10m, exp_alerts: [] }
      - alertname: GatecastSilent
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No Gatecast server of a lake reports its status, so no other alert can fire for it." }

  - name: losing one lake of two is critical
    interval: 1m
    input_series:
      - { series: 'up{job="gatecast-north", instance="a"}', values: 0x10 }
      - { series: 'up{job="gatecast-south", instance="b"}', values: 1x10 }
      - { series: 'gatecast_status_timestamp_seconds{job="gatecast-south", instance="b"}', values: 0+60x10 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="GatecastSilent", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{job="gatecast-north"}', value: 1 }]

  - name: a metrics file that is no longer written is noticed
    interval: 1m
    input_series:
      - { series: 'gatecast_status_timestamp_seconds{job="node"}', values: 0x20 }
    alert_rule_test:
      - { alertname: GatecastStatusOld, eval_time: 15m, exp_alerts: [] }
      - alertname: GatecastStatusOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, job: node }
            exp_annotations: { summary: The status is over 15 minutes old. See gatecast-status.timer. }

  - name: each broken limit raises one alert, though two servers report it
    interval: 1m
    input_series:
      - { series: 'gatecast_alert{instance="a", name="forecast_stale", subject="hill"}', values: 1x5 }
      - { series: 'gatecast_alert{instance="b", name="forecast_stale", subject="hill"}', values: 1x5 }
      - { series: 'gatecast_alert{instance="a", name="forecast_stale", subject="meadow"}', values: 1x5 }
      - { series: 'gatecast_alert{instance="a", name="lake_damaged", subject="bronze/nwp"}', values: 1x5 }
      - { series: 'gatecast_alert{instance="b", name="lake_damaged", subject="bronze/nwp"}', values: 1x5 }
      - { series: 'gatecast_alert{instance="a", name="telemetry_stale", subject="hill"}', values: 1x5 }
      - { series: 'gatecast_alert{instance="b", name="telemetry_stale", subject="hill"}', values: 1x5 }
      - { series: 'gatecast_gates_missed{instance="a"}', values: 2x5 }
      - { series: 'gatecast_gates_missed{instance="b"}', values: 2x5 }
    alert_rule_test:
      - alertname: GatecastForecastStale
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Stale forecasts: 2. Runs have stopped, or cannot commit." }
      - alertname: GatecastLakeUnreadable
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, name: lake_damaged, subject: bronze/nwp }
            exp_annotations: { summary: A file of bronze/nwp cannot be read. See gatecast status. }
      - alertname: GatecastLimitBroken
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, name: telemetry_stale, subject: hill }
            exp_annotations: { summary: "telemetry_stale: hill. See gatecast status." }
      - alertname: GatecastGateMissed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Gates of the last 24 hours that closed on a stale or late forecast: 2." }

  - name: a portfolio that stays degraded is critical, and one that recovers is not
    interval: 1m
    input_series:
      - { series: 'gatecast_portfolio_degraded_share{portfolio="north"}', values: 0.25x20 }
      - { series: 'gatecast_portfolio_degraded_share{portfolio="south"}', values: 0.25x10 0x10 }
    alert_rule_test:
      - { alertname: GatecastPortfolioDegraded, eval_time: 10m, exp_alerts: [] }
      - alertname: GatecastPortfolioDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, portfolio: north }
            exp_annotations: { summary: 25% of north lacks weather or telemetry. }

  - name: errors that go on raise an alert, and a single one does not
    interval: 1m
    input_series:
      - { series: 'gatecast_http_responses_total{instance="a", status="503"}', values: 0+2x20 }
      - { series: 'gatecast_http_responses_total{instance="b", status="500"}', values: 1 2x20 }
    alert_rule_test:
      - alertname: GatecastDeskFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a keeps answering with errors. See its /health and its log. }
