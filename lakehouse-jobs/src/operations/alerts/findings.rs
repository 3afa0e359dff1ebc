//! What a rule finds now.

use std::collections::HashSet;

use gatecast_lake::{Text, Time};

use super::forecasts::{self, Fleet};
use super::{gates, shortfall};
use crate::config::{AlertRule, Condition, Subject};
use crate::job::Job;
use crate::operations::status::status;
use crate::{Config, Result};

pub(super) struct Finding {
    pub(super) subject_id: Option<Text>,
    pub(super) variant: Text,
    /// What was measured, as a multiple of the rule's threshold.
    pub(super) level: f64,
    pub(super) message: String,
}

impl Finding {
    /// `what` continues a sentence that begins with the subject.
    pub(super) fn new(subject: Subject, variant: &str, level: f64, what: &str) -> Self {
        let message = format!("{}: {what}", subject.id());
        Self { subject_id: Some(subject.id().clone()), variant: variant.into(), level, message }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) list: Vec<Finding>,
    /// Subjects that lack the data to tell. Their events neither begin nor clear.
    pub(super) unknown: HashSet<Text>,
}

pub(super) fn of(rule: &AlertRule, fleet: &Fleet) -> Result<Findings> {
    let mut subjects = subjects(fleet.job.config, rule);
    match &rule.condition {
        Condition::Ramp { change_mw, within, ahead } => {
            each(&subjects, |one| forecasts::ramps(fleet, one, *change_mw, (*within, *ahead)))
        }
        Condition::CutOut { chance, ahead } => {
            each(&subjects, |one| forecasts::cut_out(fleet, one, *chance, *ahead))
        }
        Condition::Icing { share, ahead } => {
            each(&subjects, |one| forecasts::icing(fleet, one, *share, *ahead))
        }
        Condition::Change { change_mw, within, gates } => {
            let earlier = gates::earlier_means(fleet, &subjects, *within)?;
            each(&subjects, |one| gates::change(fleet, one, &earlier, (*change_mw, *within), gates))
        }
        Condition::Position { open_mw, gates } => {
            subjects.retain(|one| one.is_portfolio());
            each(&subjects, |one| gates::position(fleet, one, *open_mw, gates))
        }
        Condition::Short { share, within } => {
            let ids: HashSet<_> = subjects.iter().flat_map(|one| one.site_ids()).collect();
            let sites =
                fleet.job.config.sites.iter().filter(|site| ids.contains(&site.id) && site.kind().is_some());
            let (sites, recent) =
                (Vec::from_iter(sites.map(Subject::Site)), shortfall::Recent::read(fleet, *within)?);
            each(&sites, |one| shortfall::short(fleet, one, &recent, (*share, *within)))
        }
        Condition::Status => broken_limits(fleet.job, rule),
    }
}

/// The whole fleet is each portfolio, and each site that is in none.
fn subjects<'a>(config: &'a Config, rule: &AlertRule) -> Vec<Subject<'a>> {
    if let Some(id) = &rule.subject_id {
        return Vec::from_iter(config.subject(id));
    }
    let members: HashSet<_> = config.portfolios.iter().flat_map(|portfolio| &portfolio.sites).collect();
    config.subjects().filter(|subject| !members.contains(subject.id())).collect()
}

/// `find` gives `None` where it cannot tell.
fn each(subjects: &[Subject], find: impl Fn(Subject) -> Result<Option<Vec<Finding>>>) -> Result<Findings> {
    let mut findings = Findings::default();
    for subject in subjects {
        match find(*subject)? {
            Some(found) => findings.list.extend(found),
            None => drop(findings.unknown.insert(subject.id().clone())),
        }
    }
    Ok(findings)
}

fn broken_limits(job: &Job, rule: &AlertRule) -> Result<Findings> {
    let mut status = status(job)?;
    if let Some(subject) = rule.subject_id.as_ref().and_then(|id| job.config.subject(id)) {
        status.keep_sites(job.config, |id| subject.site_ids().iter().any(|own| **own == *id));
    }
    let finding = |alert: crate::status::Alert| Finding {
        // Only these are about a site. A gateway or feed may have a site's id, and name other sites.
        subject_id: Some(alert.subject.clone())
            .filter(|id| alert.name.ends_with("_stale") && job.config.site(id).is_some()),
        variant: format!("{} {}", alert.name, alert.subject).into(),
        level: 1.0,
        message: format!("{}: {}", alert.subject, alert.message),
    };
    Ok(Findings { list: status.alerts.into_iter().map(finding).collect(), unknown: HashSet::new() })
}

/// Such as `Mon 14:00 CEST`.
pub(super) fn on_market_clock(subject: Subject, time: Time) -> String {
    time.with_timezone(&subject.market().timezone).format("%a %H:%M %Z").to_string()
}
