//! `[[alert]]`.

use std::collections::HashSet;

use chrono::TimeDelta;
use gatecast_files::config::{Problems, word};
use gatecast_lake::Text;
use serde::Deserialize;
use url::Url;

use super::services::http_url;
use super::values::{Entry, Written};
use super::{Portfolio, Site};

/// Each kind, with the keys that it takes.
const KINDS: [(&str, &[&str]); 7] = [
    ("ramp", &["change_mw", "within", "ahead"]),
    ("cut_out", &["chance", "ahead"]),
    ("icing", &["share", "ahead"]),
    ("change", &["change_mw", "within", "ahead", "gate"]),
    ("short", &["share", "within"]),
    ("position", &["open_mw", "ahead", "gate"]),
    ("status", &[]),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AlertEntry {
    id: String,
    kind: Option<String>,
    site: Option<String>,
    portfolio: Option<String>,
    change_mw: Option<f64>,
    open_mw: Option<f64>,
    chance: Option<f64>,
    share: Option<f64>,
    within: Option<Written>,
    ahead: Option<Written>,
    gate: Option<String>,
    webhook_url: Option<String>,
    webhook_url_env: Option<String>,
}

#[derive(Debug)]
pub(crate) struct AlertRule {
    pub(crate) id: Text,
    pub(crate) kind: &'static str,
    /// `None` is the whole fleet.
    pub(crate) subject_id: Option<Text>,
    pub(crate) condition: Condition,
    pub(crate) webhook: Option<Webhook>,
}

#[derive(Debug)]
pub(crate) enum Condition {
    Ramp { change_mw: f64, within: TimeDelta, ahead: TimeDelta },
    CutOut { chance: f64, ahead: TimeDelta },
    Icing { share: f64, ahead: TimeDelta },
    Change { change_mw: f64, within: TimeDelta, gates: GatesAhead },
    Short { share: f64, within: TimeDelta },
    Position { open_mw: f64, gates: GatesAhead },
    Status,
}

/// The gates that close within `ahead`: those with this name, or any.
#[derive(Debug)]
pub(crate) struct GatesAhead {
    pub(crate) name: Option<String>,
    pub(crate) ahead: TimeDelta,
}

/// Whoever knows the address can post to the channel, so it is never printed.
pub(crate) enum Webhook {
    Url(Url),
    Variable(String),
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Webhook")
    }
}

impl Webhook {
    pub(crate) fn url(&self) -> Result<Url, String> {
        match self {
            Self::Url(url) => Ok(url.clone()),
            Self::Variable(name) => {
                let text = std::env::var(name).map_err(|_| format!("the variable {name} is not set"))?;
                http_url(&text).map_err(|allowed| format!("the variable {name} is not an address; {allowed}"))
            }
        }
    }
}

pub(super) fn check(
    entries: Vec<AlertEntry>,
    sites: &[Site],
    portfolios: &[Portfolio],
    problems: &mut Problems,
) -> Vec<AlertRule> {
    let mut ids = HashSet::new();
    let check = |(index, alert): (usize, AlertEntry)| {
        let entry = &mut Entry { problems, path: format!("alert[{index}]") };
        entry.id(&alert.id, &mut ids);
        let webhook = alert.webhook(entry);
        let name = entry.required("kind", alert.kind.as_deref())?;
        let kinds = KINDS.map(|kind| (kind.0, kind));
        let (kind, keys) = entry.read("kind", word(name, &kinds).map_err(|error| error.to_string()))?;
        for key in alert.given().filter(|key| !keys.contains(key)) {
            entry.add(key, format!("does not go with the kind {kind}"));
        }
        let subject_id = alert.subject_id(kind, sites, portfolios, entry);
        Some(AlertRule {
            id: alert.id.as_str().into(),
            kind,
            subject_id,
            condition: alert.condition(kind, entry)?,
            webhook,
        })
    };
    entries.into_iter().enumerate().filter_map(check).collect()
}

impl AlertEntry {
    fn given(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("change_mw", self.change_mw.is_some()),
            ("open_mw", self.open_mw.is_some()),
            ("chance", self.chance.is_some()),
            ("share", self.share.is_some()),
            ("within", self.within.is_some()),
            ("ahead", self.ahead.is_some()),
            ("gate", self.gate.is_some()),
        ];
        keys.into_iter().filter_map(|(key, is_given)| is_given.then_some(key))
    }

    fn webhook(&self, entry: &mut Entry) -> Option<Webhook> {
        match (&self.webhook_url, &self.webhook_url_env) {
            (Some(_), Some(_)) => entry.read("webhook_url", Err("cannot go with webhook_url_env".into())),
            (Some(url), None) => entry.read("webhook_url", http_url(url)).map(Webhook::Url),
            (None, Some(name)) => {
                let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                let name = is_name.then(|| Webhook::Variable(name.clone()));
                entry.read(
                    "webhook_url_env",
                    name.ok_or("must be the name of a variable, and not the address".into()),
                )
            }
            (None, None) => None,
        }
    }

    fn subject_id(
        &self,
        kind: &str,
        sites: &[Site],
        portfolios: &[Portfolio],
        entry: &mut Entry,
    ) -> Option<Text> {
        let site = sites.iter().find(|site| Some(&*site.id) == self.site.as_deref());
        let portfolio = portfolios.iter().find(|one| Some(&*one.id) == self.portfolio.as_deref());
        match (&self.site, &self.portfolio) {
            (Some(_), Some(_)) => entry.add("site", "cannot go with portfolio"),
            (Some(_), None) if kind == "position" => entry.add("site", "has no position; give a portfolio"),
            (Some(id), None) if site.is_none() => {
                entry.add("site", format!("is {id:?}; allowed: the id of a [[site]]"))
            }
            (None, Some(id)) if portfolio.is_none() => {
                entry.add("portfolio", format!("is {id:?}; allowed: the id of a [[portfolio]]"));
            }
            _ => {}
        }
        let own = site.map(|site| &site.market).or(portfolio.map(|one| &one.market));
        let markets =
            sites.iter().map(|site| &site.market).filter(|one| own.is_none_or(|own| own.id == one.id));
        if let Some(name) = &self.gate {
            let names = std::collections::BTreeSet::from_iter(markets.flat_map(|market| market.gate_names()));
            if !names.contains(&**name) {
                entry.add("gate", format!("is {name:?}; allowed: {}", Vec::from_iter(names).join(", ")));
            }
        }
        self.site.as_deref().or(self.portfolio.as_deref()).map(Text::from)
    }

    fn condition(&self, kind: &str, entry: &mut Entry) -> Option<Condition> {
        let mut duration = |key, written: &Option<Written>, default_minutes| match written {
            None => TimeDelta::minutes(default_minutes),
            Some(written) => {
                let limited = written.duration().and_then(|duration| {
                    (duration <= TimeDelta::hours(48))
                        .then_some(duration)
                        .ok_or("is above the limit of 48h".into())
                });
                entry.read(key, limited).unwrap_or_default()
            }
        };
        let within = duration("within", &self.within, if kind == "short" { 30 } else { 60 });
        let ahead =
            duration("ahead", &self.ahead, if ["change", "position"].contains(&kind) { 30 } else { 720 });
        let share = entry.within(
            "share",
            self.share.unwrap_or(if kind == "short" { 0.25 } else { 0.05 }),
            0.001..=1.0,
        );
        let chance = entry.within("chance", self.chance.unwrap_or(0.3), 0.001..=1.0);
        let mut power = |key, mw| entry.required(key, mw).map(|mw| entry.within(key, mw, 0.001..=1e6));
        let gates = GatesAhead { name: self.gate.clone(), ahead };
        Some(match kind {
            "ramp" => Condition::Ramp { change_mw: power("change_mw", self.change_mw)?, within, ahead },
            "cut_out" => Condition::CutOut { chance, ahead },
            "icing" => Condition::Icing { share, ahead },
            "change" => Condition::Change { change_mw: power("change_mw", self.change_mw)?, within, gates },
            "short" => Condition::Short { share, within },
            "position" => Condition::Position { open_mw: power("open_mw", self.open_mw)?, gates },
            _ => Condition::Status,
        })
    }
}
