//! The body of a table's query. Its hints let the server skip files; the client filters the rows again.

use chrono::TimeDelta;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::{Span, TableDef, Time};
use serde_json::{Map, Value};

use crate::refusal::Refusal;

const HISTORY_KEYS: [&str; 4] = ["version", "timestamp", "startingVersion", "endingVersion"];

pub(crate) struct Hints {
    pub(super) limit_rows: Option<u64>,
    predicate: Value,
}

impl Hints {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let body: Map<String, Value> = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
            .map_err(|error| Refusal::bad_request(format!("the body is not a JSON object: {error}")))?;
        if let Some(key) =
            HISTORY_KEYS.iter().find(|key| body.get(**key).is_some_and(|value| !value.is_null()))
        {
            let advice = "only a table's current version is shared; gold/forecast holds every vintage";
            return Err(Refusal::bad_request(format!("{key} is not supported: {advice}")));
        }
        let predicate =
            body.get("jsonPredicateHints").and_then(|json| serde_json::from_str(json.as_str()?).ok());
        Ok(Self {
            limit_rows: body.get("limitHint").and_then(Value::as_u64),
            predicate: predicate.unwrap_or_default(),
        })
    }

    /// With a predicate the client drops some rows, so its limit does not say how many to send.
    pub(super) fn has_predicate(&self) -> bool {
        !self.predicate.is_null()
    }

    /// A span that holds every delivery that the predicate wants.
    pub(super) fn deliveries(&self, def: &TableDef) -> Span {
        let is_timed_by_delivery = def.has_column("delivery_start") && def.has_column("market_day");
        if is_timed_by_delivery { span(&self.predicate).unwrap_or(Span::ALWAYS) } else { Span::ALWAYS }
    }
}

fn span(node: &Value) -> Option<Span> {
    let (operation, children) = (node["op"].as_str()?, node["children"].as_array()?);
    if operation == "and" {
        return children.iter().filter_map(span).try_fold(Span::ALWAYS, Span::intersect);
    }
    let [column, literal] = &children[..] else { return None };
    // A market day begins up to 14 hours from midnight UTC.
    let (before, after) = match column["name"].as_str()? {
        "delivery_start" | "delivery_end" => (TimeDelta::hours(2), TimeDelta::hours(2)),
        "market_day" => (TimeDelta::days(1), TimeDelta::days(2)),
        _ => return None,
    };
    let time = parse_time(literal["value"].as_str()?).ok()?;
    match operation {
        "equal" => Some(Span::new(time - before, time + after)),
        "greaterThan" | "greaterThanOrEqual" => Some(Span::since(time - before)),
        "lessThan" | "lessThanOrEqual" => Some(Span::new(Time::MIN_UTC, time + after)),
        _ => None,
    }
}
