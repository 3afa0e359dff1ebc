//! The status in Prometheus's text format.

use super::{FeedStatus, GatewayStatus, SiteStatus, Status};

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> String {
    let sample = |(labels, value): (String, f64)| match labels.as_str() {
        "" => format!("gatecast_{name} {value}\n"),
        _ => format!("gatecast_{name}{{{labels}}} {value}\n"),
    };
    let samples: String = samples.into_iter().map(sample).collect();
    format!("# HELP gatecast_{name} {help}\n# TYPE gatecast_{name} gauge\n{samples}")
}

impl Status {
    /// What does not exist has no sample; `gatecast_alert` then has one.
    pub fn to_prometheus(&self) -> String {
        let plain = |value: Option<f64>| value.map(|value| (String::new(), value));
        let by_site = |value: fn(&SiteStatus) -> Option<i64>| {
            self.sites
                .iter()
                .filter_map(move |site| Some((label("site", &site.site_id), value(site)? as f64)))
        };
        let by_gateway = |value: fn(&GatewayStatus) -> Option<f64>| {
            self.gateways
                .iter()
                .filter_map(move |gateway| Some((label("gateway", &gateway.gateway_id), value(gateway)?)))
        };
        let by_feed = |value: fn(&FeedStatus) -> Option<i64>| {
            self.feeds
                .iter()
                .filter_map(move |feed| Some((label("feed", &feed.feed_id), value(feed)? as f64)))
        };
        let alerts = self
            .alerts
            .iter()
            .map(|alert| ([label("name", alert.name), label("subject", &alert.subject)].join(","), 1.0));
        let run = self.last_run.as_ref();
        [
            gauge(
                "status_timestamp_seconds",
                "When this was written.",
                plain(Some(self.checked_at.timestamp() as f64)),
            ),
            gauge("limits_broken", "How many limits are broken.", plain(Some(self.alerts.len() as f64))),
            gauge(
                "gates_missed",
                "Gates of the last 24 hours that closed on a stale or late forecast.",
                plain(Some(self.gates_missed as f64)),
            ),
            gauge("alert", "A broken limit.", alerts),
            gauge(
                "telemetry_age_seconds",
                "Since the newest measured interval ended.",
                by_site(|site| site.telemetry_age_seconds),
            ),
            gauge(
                "telemetry_delay_seconds",
                "How late the site's data normally comes, if it is not live.",
                by_site(|site| Some(site.telemetry_delay_seconds).filter(|seconds| *seconds > 0)),
            ),
            gauge(
                "weather_age_seconds",
                "Since the newest weather run became available.",
                by_site(|site| site.weather_age_seconds),
            ),
            gauge(
                "forecast_age_seconds",
                "Since the forecast was produced.",
                by_site(|site| site.forecast_age_seconds),
            ),
            gauge(
                "portfolio_degraded_share",
                "Share of capacity that lacks weather or has overdue telemetry.",
                self.portfolios
                    .iter()
                    .filter_map(|one| Some((label("portfolio", &one.portfolio_id), one.degraded_share?))),
            ),
            gauge(
                "gateway_backlog_batches",
                "Batches without a receipt.",
                by_gateway(|g| Some(g.backlog_batches as f64)),
            ),
            gauge(
                "gateway_heartbeat_age_seconds",
                "Since the last heartbeat.",
                by_gateway(|g| Some(g.heartbeat_age_seconds as f64)),
            ),
            gauge(
                "gateway_days_of_room",
                "How long an outage the spool can still hold.",
                by_gateway(|g| g.days_of_room),
            ),
            gauge(
                "feed_lag_seconds",
                "Since the newest interval that a feed landed, or vintage that it published.",
                by_feed(|feed| feed.lag_seconds),
            ),
            gauge(
                "feed_waiting",
                "Files, records or vintages that a feed had left.",
                by_feed(|feed| feed.waiting),
            ),
            gauge(
                "run_duration_seconds",
                "How long the last run took.",
                plain(run.map(|run| run.duration_seconds)),
            ),
            gauge(
                "gate_margin_seconds",
                "From the last run's gold commit to the next gate.",
                plain(run.and_then(|run| run.margin_seconds)),
            ),
        ]
        .concat()
    }
}
