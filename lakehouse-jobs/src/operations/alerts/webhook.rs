//! One rule's events as one message for Slack, Teams or a program.

use std::time::Duration;

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::config::Webhook;
use crate::tables::AlertEvent;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Long enough to send and to commit the outcome.
pub(super) const CLAIMED_FOR: TimeDelta = TimeDelta::seconds(20);
/// Teams refuses a message of more than 28 KB.
const EVENTS_NAMED: usize = 15;
const LINE_CHARS: usize = 300;

/// The error never holds the address.
pub(super) fn send(webhook: &Webhook, events: &[&AlertEvent]) -> Result<(), String> {
    let url = webhook.url()?;
    let is_slack = url.host_str().is_some_and(|host| host.ends_with(".slack.com"));
    let settings = ureq::Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0)
        .http_status_as_error(false);
    let request = settings.build().new_agent().post(url.as_str()).content_type("application/json");
    match request.send(message(events, is_slack).to_string()) {
        Ok(answer) if answer.status().is_success() => Ok(()),
        Ok(answer) => Err(format!("the webhook answered {}", answer.status())),
        Err(ureq::Error::Timeout(_)) => Err(format!("the webhook did not answer within {TIMEOUT:?}")),
        Err(ureq::Error::Io(error)) => Err(format!("the webhook cannot be reached: {}", error.kind())),
        Err(_) => Err("the webhook cannot be reached: check its host name and certificate".into()),
    }
}

/// Slack reads `text`, and Teams the card. Slack has another meaning for `attachments`, and so gets none.
fn message(events: &[&AlertEvent], is_slack: bool) -> Value {
    let unsent = events.iter().flat_map(|event| {
        let raised = event.raised_sent_at.is_none().then_some((*event, "raised", event.raised_at));
        raised.into_iter().chain(event.cleared_at.map(|at| (*event, "cleared", at)))
    });
    let mut unsent = Vec::from_iter(unsent);
    unsent.sort_by_key(|(_, _, at)| *at);
    // After a long failure, the newest matter most.
    let (older, named) = unsent.split_at(unsent.len().saturating_sub(EVENTS_NAMED));
    let line = |(event, state, _): &(&AlertEvent, &str, _)| {
        let word = if *state == "raised" { "ALERT" } else { "CLEARED" };
        let replay = if event.replayed { " (replay)" } else { "" };
        format!("{word} {}{replay}: {}", event.rule_id, event.message).chars().take(LINE_CHARS).collect()
    };
    let mut lines: Vec<String> = named.iter().map(line).collect();
    if !older.is_empty() {
        let cleared = older.iter().filter(|(_, state, _)| *state == "cleared").count();
        lines.push(format!("And {} more raised and {cleared} cleared: see the page.", older.len() - cleared));
    }
    let facts = named.iter().map(|(event, state, at)| {
        let AlertEvent { alert_id, rule_id, kind, subject_id, .. } = event;
        json!({"alert_id": alert_id, "rule_id": rule_id, "kind": kind, "subject_id": subject_id, "state": state, "at": at})
    });
    // Slack reads `<!channel>` as a command.
    let text = lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    if is_slack {
        return json!({"text": text, "mrkdwn": false});
    }
    // Unlike a TextBlock, a TextRun is not read as Markdown.
    let blocks = lines
        .iter()
        .map(|line| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}));
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": Vec::from_iter(blocks)});
    json!({
        "text": text,
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card}],
        "alerts": Vec::from_iter(facts),
    })
}
