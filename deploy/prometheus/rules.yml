# Alert rules for Gatecast's metrics. The limits themselves are set in [status] in gatecast.toml.
# A server and its standby report the same lake, so the rules drop `instance`. Give each lake a `job` of its own.
groups:
  - name: gatecast
    rules:
      - alert: GatecastSilent
        # The second part is for a lake that is silent while another is not.
        expr: absent(gatecast_status_timestamp_seconds) or on () max by (job) (up{job=~"gatecast.*"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Gatecast server of a lake reports its status, so no other alert can fire for it.

      - alert: GatecastServerDown
        expr: up{job=~"gatecast.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped: it is down, cannot reach its storage, or its token has expired."

      # For metrics that come from a file, which stays when the check stops.
      - alert: GatecastStatusOld
        expr: time() - max by (job) (gatecast_status_timestamp_seconds) > 900
        labels: { severity: critical }
        annotations:
          summary: The status is over 15 minutes old. See gatecast-status.timer.

      # Counted, so that a fleet of 1,000 sites gives one alert.
      - alert: GatecastForecastStale
        expr: count by (job) (max by (job, subject) (gatecast_alert{name="forecast_stale"}))
        labels: { severity: critical }
        annotations:
          summary: "Stale forecasts: {{ $value }}. Runs have stopped, or cannot commit."

      - alert: GatecastLakeUnreadable
        expr: max by (job, name, subject) (gatecast_alert{name=~"lake_damaged|lake_unreadable"})
        labels: { severity: critical }
        annotations:
          summary: "A file of {{ $labels.subject }} cannot be read. See gatecast status."

      # No wait: some limits are broken by one run, and mended by the next.
      - alert: GatecastLimitBroken
        expr: max by (job, name, subject) (gatecast_alert{name!~"forecast_stale|lake_damaged|lake_unreadable"})
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }}: {{ $labels.subject }}. See gatecast status."

      - alert: GatecastGateMissed
        expr: max by (job) (gatecast_gates_missed) > 0
        labels: { severity: warning }
        annotations:
          summary: "Gates of the last 24 hours that closed on a stale or late forecast: {{ $value }}."

      - alert: GatecastPortfolioDegraded
        expr: max by (job, portfolio) (gatecast_portfolio_degraded_share) >= 0.05
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.portfolio }} lacks weather or telemetry."

      - alert: GatecastDeskFailing
        expr: sum by (job, instance) (rate(gatecast_http_responses_total{status=~"5.."}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps answering with errors. See its /health and its log."
