//! Checks the `[[alert]]` rules, keeps what they find in `ops/alerts`, and sends it to their webhooks.
//!
//! An event is committed before it is sent, and marked once the webhook has taken it. So it is sent at least once,
//! and twice only if a process dies between the two or the webhook's answer is lost.

mod findings;
mod forecasts;
mod gates;
mod shortfall;
mod webhook;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use gatecast_intake::OPEN_END;
use gatecast_lake::{Filter, Lake, LakeError, Lane, PassOver, Region, Row, Span, Table, Text, Time, joined};

use self::findings::{Finding, Findings};
use self::forecasts::Fleet;
pub use self::shortfall::expected_mw;
use crate::background::{Extent, Round, Task};
use crate::clock::wall_time;
use crate::config::{AlertRule, Condition};
use crate::job::Job;
use crate::tables::AlertEvent;
use crate::{Config, Result};

const RETRY_EVERY: Duration = Duration::from_secs(30);
/// An event clears below this share of its rule's threshold, so that one near it does not come and go.
const CLEARS_BELOW: f64 = 0.8;

/// Which rules are checked before sending.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    All,
    /// Those that can find something while no run does.
    OfStatus,
    None,
}

/// The events that hold, or have a message to send, oldest first.
pub fn unsettled(lake: &Lake) -> Result<Vec<AlertEvent>, LakeError> {
    let mut rows = lake.rows::<AlertEvent>(&Filter::during(Span::since(OPEN_END)))?;
    rows.sort_by_key(|row| row.raised_at);
    Ok(rows)
}

/// A rule that cannot be checked is one of the job's problems, and its events stay as they are.
pub fn check_and_send(job: &Job, rules: Rules) -> Result<()> {
    let is_due = |rule: &&AlertRule| match rules {
        Rules::OfStatus => matches!(rule.condition, Condition::Status),
        _ => rules == Rules::All,
    };
    let fleet = Fleet::new(job);
    let check = |rule: &AlertRule| {
        let found =
            findings::of(rule, &fleet).map_err(|error| job.problem(format!("alert {}: {error}", rule.id)));
        Some((rule.id.clone(), found.ok()?))
    };
    let found: HashMap<_, _> = job.config.alerts.iter().filter(is_due).filter_map(check).collect();
    let sending_until = wall_time() + webhook::CLAIMED_FOR;
    let claimed = revise(job, |rows| {
        for rule in &job.config.alerts {
            found.get(&rule.id).into_iter().for_each(|found| record(job, rule, found, rows));
        }
        // A server may have another config than the runs, and so leaves the rules that it does not know.
        let removed = rows.iter_mut().filter(|row| rules == Rules::All && rule_of(job.config, row).is_none());
        removed.for_each(|row| _ = row.cleared_at.get_or_insert(job.clock.now()));
        claim(job.config, rows, sending_until)
    })?;
    if !claimed.is_empty() {
        send(job, &claimed)?;
    }
    job.lake.checkpoint_where_due();
    Ok(())
}

fn rule_of<'a>(config: &'a Config, row: &AlertEvent) -> Option<&'a AlertRule> {
    config.alerts.iter().find(|rule| rule.id == row.rule_id)
}

fn is_unsent(config: &Config, row: &AlertEvent) -> bool {
    rule_of(config, row).is_some_and(|rule| rule.webhook.is_some())
        && (row.raised_sent_at.is_none() || row.cleared_at.is_some() && row.cleared_sent_at.is_none())
}

fn record(job: &Job, rule: &AlertRule, found: &Findings, rows: &mut Vec<AlertEvent>) {
    let now = job.clock.now();
    let mut new: HashMap<_, _> =
        found.list.iter().map(|one| ((one.subject_id.clone(), one.variant.clone()), one)).collect();
    for row in rows.iter_mut().filter(|row| row.rule_id == rule.id && row.cleared_at.is_none()) {
        let holding = new
            .remove(&(row.subject_id.clone(), row.variant.clone()))
            .filter(|one| one.level >= CLEARS_BELOW);
        if let Some(one) = holding {
            // Below the threshold, a message may have nothing to name.
            row.message = if one.level >= 1.0 { one.message.as_str().into() } else { row.message.clone() };
        } else if !row.subject_id.as_ref().is_some_and(|id| found.unknown.contains(id)) {
            row.cleared_at = Some(now);
        }
    }
    let is_new =
        |one: &&Finding| one.level >= 1.0 && new.contains_key(&(one.subject_id.clone(), one.variant.clone()));
    rows.extend(found.list.iter().filter(is_new).map(|one| AlertEvent {
        rule_id: rule.id.clone(),
        alert_id: uuid::Uuid::new_v4().to_string().into(),
        kind: rule.kind.into(),
        subject_id: one.subject_id.clone(),
        variant: one.variant.clone(),
        message: one.message.as_str().into(),
        raised_at: now,
        cleared_at: None,
        replayed: job.clock.is_replayed(),
        raised_sent_at: None,
        cleared_sent_at: None,
        sending_until: None,
        send_error: None,
        settled_at: OPEN_END,
    }));
}

/// Marks the unsent events as this process's to send, and returns them.
fn claim(config: &Config, rows: &mut [AlertEvent], until: Time) -> Vec<AlertEvent> {
    // A claim that ends later than a new one would was made by a wrong clock.
    let is_claimed = |row: &AlertEvent| {
        row.sending_until.is_some_and(|end| (wall_time()..=wall_time() + webhook::CLAIMED_FOR).contains(&end))
    };
    let free = rows.iter_mut().filter(|row| is_unsent(config, row) && !is_claimed(row));
    let claim = |row: &mut AlertEvent| {
        row.sending_until = Some(until);
        row.clone()
    };
    free.map(claim).collect()
}

/// One message for each rule, side by side, so that a dead webhook holds up no other.
fn send(job: &Job, claimed: &[AlertEvent]) -> Result<()> {
    let outcomes: HashMap<_, _> = std::thread::scope(|scope| {
        let sending = job.config.alerts.iter().filter_map(|rule| {
            let own = Vec::from_iter(claimed.iter().filter(|row| row.rule_id == rule.id));
            let webhook = rule.webhook.as_ref().filter(|_| !own.is_empty())?;
            Some((&rule.id, scope.spawn(move || webhook::send(webhook, &own))))
        });
        Vec::from_iter(sending).into_iter().map(|(id, thread)| (id, joined(thread))).collect()
    });
    for (id, error) in outcomes.iter().filter_map(|(id, outcome)| Some((id, outcome.as_ref().err()?))) {
        tracing::warn!("alert {id} was not sent, and will be tried again: {error}");
    }
    let sent: HashMap<_, _> = claimed.iter().map(|row| (&row.alert_id, row)).collect();
    revise(job, |rows| {
        for row in rows {
            let Some((sent, outcome)) = sent.get(&row.alert_id).zip(outcomes.get(&row.rule_id)) else {
                continue;
            };
            (row.sending_until, row.send_error) =
                (None, outcome.as_ref().err().map(|error| error.as_str().into()));
            if outcome.is_ok() {
                row.raised_sent_at.get_or_insert(wall_time());
                row.cleared_sent_at = sent.cleared_at.map(|_| wall_time());
            }
        }
    })
}

/// Commits what `change` makes of the unsettled events, if that is anything new.
fn revise<T>(job: &Job, change: impl Fn(&mut Vec<AlertEvent>) -> T) -> Result<T> {
    job.retrying(|| {
        // An event in a damaged file is raised again, which is better than no alerts until the repair.
        let table =
            Table::<AlertEvent>::new(job.lake.current(AlertEvent::TABLE)?).passing_over(PassOver::Damaged);
        let mut before = table.read(&Filter::during(Span::since(OPEN_END)))?;
        before.sort_by_key(|row| row.raised_at);
        let mut rows = before.clone();
        let changed = change(&mut rows);
        for row in rows.iter_mut().filter(|row| row.cleared_at.is_some() && !is_unsent(job.config, row)) {
            row.settled_at = job.clock.now();
        }
        if rows != before {
            let ids: BTreeSet<&Text> = rows.iter().map(|row| &row.rule_id).collect();
            let region: Region = ids.into_iter().map(|id| (id, Span::since(OPEN_END))).collect();
            let mut write = table.write(job.lake, Lane::Jobs)?;
            write.replace(&region, &rows)?;
            write.commit()?;
        }
        Ok(changed)
    })
}

/// Checks the rules when a run asks for one batch. Its own rounds only send what is left.
pub(crate) struct Watch;

impl Task for Watch {
    fn poll_every(&self) -> Duration {
        RETRY_EVERY
    }

    fn work(&mut self, job: &Job, round: &mut Round) {
        let rules = if matches!(round.extent, Extent::OneBatch) { Rules::All } else { Rules::None };
        check_and_send(job, rules).unwrap_or_else(|error| job.problem(format!("alerts: {error}")));
    }
}
