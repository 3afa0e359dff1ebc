//! `[[role]]`: the access policy of `gatecast serve`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use gatecast_files::config::Problems;
use gatecast_lake::{Row, TableDef, Text};
use serde::{Deserialize, Serialize};

use super::Portfolio;
use super::sites::SiteIndex;
use super::values::Entry;
use crate::tables::{
    self, AlertEvent, GateError, ImbalanceCost, LatestEnergy, Outage, Override, Price, Run, SourceForecast,
    Token, Trade,
};

/// These columns cannot be masked: they say what a row is for, and whether it is stale or degraded.
const NEVER_MASKED: [&str; 10] = [
    "site_id",
    "portfolio_id",
    "delivery_start",
    "delivery_end",
    "issued_at",
    "produced_at",
    "stale_after",
    "basis",
    "degraded_share",
    "unreadable_inputs",
];

/// A mask of the first column also hides the second, which is mostly the same number.
const MASKED_WITH: &[(&str, &str)] = &[
    // First, so that it holds only where the role itself masks `potential_mw`.
    ("potential_mw", "lost_mwh"),
    ("mean_mw", "potential_mw"),
    ("base_mw", "potential_mw"),
    ("potential_mw", "price_loss_mw"),
    ("mean_mw", "model_mw"),
    ("mean_mw", "message"),
    ("power_mw", "message"),
    ("mean_mw", "firm_mw"),
    ("mean_mw", "switch_offs"),
    ("mean_mw", "mean_mwh"),
    ("mean_mw", "forecast_mwh"),
    ("energy_mwh", "mean_mwh"),
    ("energy_mwh", "measured_mwh"),
    ("mean_mwh", "forecast_mwh"),
    ("energy_mwh", "forecast_mwh"),
    ("power_mw", "stuck_power_mw"),
    ("power_mw", "estimated_mw"),
    ("power_mw", "measured_mwh"),
    ("power_mw", "change_mw"),
    ("power_mw", "traded_mw"),
    ("power_mw", "open_mw"),
    ("power_mw", "firm_mw"),
    ("power_mw", "switch_offs"),
    ("traded_mw", "open_mw"),
    ("q05_mw", "q05_mwh"),
    ("q10_mw", "q10_mwh"),
    ("q25_mw", "q25_mwh"),
    ("q50_mw", "q50_mwh"),
    ("q75_mw", "q75_mwh"),
    ("q90_mw", "q90_mwh"),
    ("q95_mw", "q95_mwh"),
];

/// The same, only in tables that have both columns. Forecasts and actuals share these names, for different numbers.
const MASKED_BESIDE: [(&str, &str); 1] = [("power_mw", "potential_mw")];

/// The first column can be worked out from the others, unless one of those is masked too.
const DERIVABLE: &[(&str, &[&str])] = &[
    ("energy_mwh", &["mean_mw"]),
    ("energy_mwh", &["power_mw"]),
    ("mean_mw", &["energy_mwh"]),
    ("power_mw", &["energy_mwh"]),
    ("mean_mw", &["base_mw", "bias_mw", "persistence_mw"]),
    ("gate_closes_at", &["delivery_start", "market_id"]),
    ("lost_mwh", &["potential_mw", "power_mw"]),
    ("open_mw", &["power_mw", "traded_mw"]),
];

/// What can be posted to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Writable {
    Telemetry,
    /// With limits.
    Outages,
    Overrides,
    Trades,
    /// Exports from the page.
    Schedules,
}

impl Writable {
    const ALL: [Self; 5] = [Self::Telemetry, Self::Outages, Self::Overrides, Self::Trades, Self::Schedules];

    pub fn name(self) -> &'static str {
        match self {
            Self::Telemetry => "telemetry",
            Self::Outages => "outages",
            Self::Overrides => "overrides",
            Self::Trades => "trades",
            Self::Schedules => "schedules",
        }
    }

    fn named(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| format!("has {name:?}; allowed: {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// What a token may read and write. What it does not grant is denied.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Role {
    pub id: Text,
    pub tables: BTreeSet<&'static str>,
    /// `None` is every row.
    pub sites: Option<BTreeSet<Text>>,
    /// Columns that are null in every table.
    pub mask: Vec<&'static str>,
    /// For its sites.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub write: BTreeSet<Writable>,
    /// The identity provider's groups whose members have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

impl Role {
    /// What a server with no policy shows on loopback.
    pub fn without_policy() -> Self {
        let names = tables::ALL.into_iter().map(|def| def.name).filter(|name| name.starts_with("gold/"));
        let others = [
            Outage::TABLE,
            Override::TABLE,
            Trade::TABLE,
            Price::TABLE,
            SourceForecast::TABLE,
            AlertEvent::TABLE,
            Run::TABLE,
        ];
        Self {
            tables: names.chain(others.map(|def| def.name)).collect(),
            write: Writable::ALL.into(),
            ..Self::default()
        }
    }

    /// The column by which a table's rows are filtered.
    pub fn owner_column(def: &TableDef) -> Option<&'static str> {
        // Models and reference sites have a `subject_id` too, but their rows name other sites.
        if [
            LatestEnergy::TABLE,
            GateError::TABLE,
            ImbalanceCost::TABLE,
            SourceForecast::TABLE,
            Override::TABLE,
            AlertEvent::TABLE,
        ]
        .contains(&def)
        {
            return Some("subject_id");
        }
        ["site_id", "portfolio_id"].into_iter().find(|name| def.has_column(name))
    }

    /// Whether the role gets only some of the table's rows. Prices are a whole market's, and no site's.
    pub fn filters(&self, def: &TableDef) -> bool {
        self.sites.is_some() && def != Price::TABLE
    }

    /// Whether the role gets null in this column of the table.
    pub fn masks(&self, def: &TableDef, column: &str) -> bool {
        let is_beside = |(masked, twin): &(&str, &str)| {
            *twin == column && self.mask.contains(masked) && def.has_column(masked)
        };
        self.mask.contains(&column) || MASKED_BESIDE.iter().any(is_beside)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleEntry {
    id: String,
    tables: Option<Vec<String>>,
    #[serde(default)]
    write: Vec<String>,
    #[serde(default)]
    groups: Vec<String>,
    sites: Option<Vec<String>>,
    portfolios: Option<Vec<String>>,
    attributes: Option<BTreeMap<String, String>>,
    #[serde(default)]
    mask: Vec<String>,
}

pub(super) fn check(
    entries: Vec<RoleEntry>,
    sites: &SiteIndex,
    portfolios: &[Portfolio],
    problems: &mut Problems,
) -> Vec<Arc<Role>> {
    let mut ids = HashSet::new();
    let check = |(index, role): (usize, RoleEntry)| {
        let entry = &mut Entry { problems, path: format!("role[{index}]") };
        entry.id(&role.id, &mut ids);
        let sites = visible_sites(&role, sites, portfolios, entry);
        let write = role.write.iter().filter_map(|name| entry.read("write", Writable::named(name))).collect();
        if role.write.is_empty() {
            entry.required("tables", role.tables.as_ref());
        }
        let granted: Vec<_> =
            role.tables.iter().flatten().flat_map(|name| grant(name, sites.is_some(), entry)).collect();
        let mut mask: Vec<_> =
            role.mask.iter().filter_map(|name| entry.read("mask", masked(name, &granted))).collect();
        for (column, twin) in MASKED_WITH.iter().copied() {
            if mask.contains(&column)
                && !mask.contains(&twin)
                && granted.iter().any(|def| def.has_column(twin))
            {
                mask.push(twin);
            }
        }
        warn_of_derivable(&role.id, &mask, &granted);
        warn_of_unseen_entries(&role.id, &write, &granted);
        Arc::new(Role {
            id: role.id.into(),
            tables: granted.iter().map(|def| def.name).collect(),
            sites,
            mask,
            write,
            groups: role.groups,
        })
    };
    entries.into_iter().enumerate().map(check).collect()
}

fn warn_of_derivable(role_id: &str, mask: &[&str], granted: &[&TableDef]) {
    for (column, others) in DERIVABLE.iter().filter(|(column, _)| mask.contains(column)) {
        let gives_all = |def: &&&TableDef| {
            def.has_column(column)
                && others.iter().all(|other| def.has_column(other) && !mask.contains(other))
        };
        if let Some(def) = granted.iter().find(gives_all) {
            let others = others.join(", ");
            tracing::warn!(
                "role {role_id:?} masks {column}, which can be worked out from {others} in {}",
                def.name
            );
        }
    }
}

/// A role with no tables only posts, and has no page.
fn warn_of_unseen_entries(role_id: &str, write: &BTreeSet<Writable>, granted: &[&TableDef]) {
    let tables = [
        (Writable::Outages, Outage::TABLE),
        (Writable::Overrides, Override::TABLE),
        (Writable::Trades, Trade::TABLE),
    ];
    for (_, def) in tables
        .iter()
        .filter(|(kind, def)| write.contains(kind) && !granted.is_empty() && !granted.contains(def))
    {
        tracing::warn!(
            "role {role_id:?} may write {} and not read it, so the page cannot amend or cancel its entries",
            def.name
        );
    }
}

fn grant(name: &str, is_filtered: bool, entry: &mut Entry) -> Vec<&'static TableDef> {
    // `ops/runs` also stands for the status, which can be cut down to some sites.
    let objection = |def: &TableDef| match def {
        _ if def == Token::TABLE => Some("which no role may read"),
        _ if is_filtered && Role::owner_column(def).is_none() && def != Run::TABLE => {
            Some("whose rows belong to no one site, and so cannot be filtered")
        }
        _ => None,
    };
    let layer = name.trim().to_lowercase().strip_suffix('*').map(str::to_owned);
    if let Some(layer) = layer.filter(|layer| ["", "bronze/", "silver/", "gold/", "ops/"].contains(&&**layer))
    {
        return tables::ALL
            .into_iter()
            .filter(|def| def.name.starts_with(&layer) && objection(def).is_none())
            .collect();
    }
    let named = tables::named(name).map_err(|error| format!("{error}, or a layer such as gold/*"));
    // Prices are often licensed, so a filtered role gets them only by name.
    let objection = |def| objection(def).filter(|_| def != Price::TABLE);
    let allowed =
        named.and_then(|def| objection(def).map_or(Ok(def), |why| Err(format!("has {}, {why}", def.name))));
    entry.read("tables", allowed).into_iter().collect()
}

fn masked(name: &str, granted: &[&TableDef]) -> Result<&'static str, String> {
    let mut columns = granted.iter().flat_map(|def| def.columns()).map(|column| column.name);
    match columns.find(|column| column.eq_ignore_ascii_case(name.trim())) {
        None => {
            Err(format!("has {name:?}; allowed: a column of one of the role's tables, such as \"q10_mw\""))
        }
        Some(column) if NEVER_MASKED.contains(&column) => {
            Err(format!("has {column}, which a reader needs to place a row and to judge it"))
        }
        Some(column) => Ok(column),
    }
}

/// The sites that any of the role's filters picks. A filter that names nothing is no error: if it were, taking
/// a site or an owner out of the config would leave a running server on the old policy, with that access on.
fn visible_sites(
    role: &RoleEntry,
    sites: &SiteIndex,
    portfolios: &[Portfolio],
    entry: &mut Entry,
) -> Option<BTreeSet<Text>> {
    let mut visible = BTreeSet::new();
    let mut add = |filter: String, picked: Vec<&Text>| {
        if picked.is_empty() {
            tracing::warn!("role {:?}: {filter} picks no site, and so grants nothing", role.id);
        }
        visible.extend(picked.into_iter().cloned());
    };
    for id in role.sites.iter().flatten() {
        add(format!("the site {id:?}"), sites.site(id).map(|site| &site.id).into_iter().collect());
    }
    for id in role.portfolios.iter().flatten() {
        add(
            format!("the portfolio {id:?}"),
            portfolios.iter().filter(|one| *one.id == **id).flat_map(|one| &one.sites).collect(),
        );
    }
    if let Some(wanted) = &role.attributes {
        add(
            format!("{wanted:?}"),
            sites.with_attributes(wanted, entry).into_iter().map(|site| &site.id).collect(),
        );
    }
    (role.sites.is_some() || role.portfolios.is_some() || role.attributes.is_some()).then_some(visible)
}
