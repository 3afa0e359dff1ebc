//! `gatecast.toml`: checked once here, and then passed around as types that cannot be wrong.

mod alerts;
mod blend;
mod connections;
mod feeds;
mod markets;
mod portfolios;
mod profiles;
mod ranges;
mod reload;
mod roles;
mod services;
mod settings;
mod sites;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_files::config;
use gatecast_forecast::Market;
use gatecast_intake::KnownAssets;
use gatecast_wire::BrokerConfig;
use serde::Deserialize;

pub(crate) use alerts::{AlertRule, Condition, GatesAhead, Webhook};
pub use blend::{OWN_SOURCES, source_name};
pub(crate) use connections::Connection;
pub(crate) use feeds::{Feed, Publisher, Source};
pub use gatecast_files::config::ConfigError;
pub use gatecast_intake::parse_time;
use gatecast_lake::{ByText, Lake, LakeError, Location, TableDef, Text, Time};
pub use portfolios::{Ess, Portfolio, Subject};
#[doc(hidden)]
pub use reload::ConfigWatcher;
pub use roles::{Role, Writable};
pub(crate) use services::LineageSettings;
#[doc(hidden)]
pub use services::OidcSettings;
pub use services::ServeSettings;
pub(crate) use settings::{RunSettings, StatusLimits};
pub(crate) use sites::Asset;
pub use sites::Site;
pub(crate) use sites::fleet::Sheet;

use self::settings::LakeEntry;
use crate::error::BrokerError;
use crate::tables::revised::Keyed;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    lake: LakeEntry,
    broker: Option<BrokerConfig>,
    weather: Option<gatecast_intake::WeatherSection>,
    #[serde(default)]
    import_profile: Vec<gatecast_intake::Profile>,
    #[serde(default)]
    feed: Vec<feeds::FeedEntry>,
    #[serde(default)]
    publish: Vec<feeds::FeedEntry>,
    #[serde(default)]
    run: RunSettings,
    #[serde(default)]
    status: StatusLimits,
    #[serde(default)]
    serve: ServeSettings,
    #[serde(default)]
    lineage: LineageSettings,
    #[serde(default)]
    role: Vec<roles::RoleEntry>,
    #[serde(default)]
    market: Vec<markets::MarketEntry>,
    fleet: Option<sites::fleet::FleetEntry>,
    #[serde(default)]
    site: Vec<sites::SiteEntry>,
    #[serde(default)]
    connection: Vec<connections::ConnectionEntry>,
    #[serde(default)]
    portfolio: Vec<portfolios::PortfolioEntry>,
    #[serde(default)]
    blend: blend::BlendEntry,
    #[serde(default)]
    alert: Vec<alerts::AlertEntry>,
}

#[derive(Debug)]
pub struct Config {
    /// Paths in the config are relative to this.
    pub(crate) folder: PathBuf,
    sheet_paths: Vec<PathBuf>,
    pub(crate) lake: Location,
    keep_history: Duration,
    change_feeds: Option<Vec<Keyed>>,
    retention: BTreeMap<&'static str, TimeDelta>,
    pub(crate) broker: Option<BrokerConfig>,
    pub(crate) weather: Option<gatecast_intake::WeatherSection>,
    import_profiles: Vec<gatecast_intake::Profile>,
    pub(crate) feeds: Vec<Feed>,
    pub(crate) publishers: Vec<Publisher>,
    pub(crate) run: RunSettings,
    pub(crate) status: StatusLimits,
    serve: ServeSettings,
    pub(crate) lineage: LineageSettings,
    roles: Vec<Arc<Role>>,
    /// The markets that have at least one site.
    markets: Vec<Market>,
    /// Of every market, with or without a site.
    pub(crate) currencies: gatecast_intake::KnownMarkets,
    pub(crate) sites: Vec<Site>,
    pub(crate) connections: Vec<Connection>,
    pub(crate) portfolios: Vec<Portfolio>,
    /// The sources in `bronze/forecasts` that are inputs of the forecast.
    pub(crate) blended_sources: Vec<Text>,
    pub(crate) alerts: Vec<AlertRule>,
    site_indexes: ByText<usize>,
    /// For each asset: the index of its site, and its index within that site.
    asset_indexes: ByText<(usize, usize)>,
}

impl Config {
    /// The error lists every problem, each with its file, line and key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read(path.as_ref(), None, |_| true)
    }

    /// Like [`Self::load`], but only problems of `[lake]` count. A slip elsewhere must not keep a token from being revoked.
    pub fn load_for_lake(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read(path.as_ref(), None, |key| key.starts_with("lake"))
    }

    /// Like [`Self::load`], on a machine that has the text of the `[fleet]` sheets and not their files.
    pub(crate) fn load_with(path: &Path, sheets: Vec<Sheet>) -> Result<Self, ConfigError> {
        Self::read(path, Some(sheets), |_| true)
    }

    fn read(path: &Path, sheets: Option<Vec<Sheet>>, matters: fn(&str) -> bool) -> Result<Self, ConfigError> {
        let (mut file, mut problems) = config::load_for_validation::<File>(path).map_err(|mut error| {
            if let Some(problem) = error.problems.first_mut().filter(|_| !path.exists()) {
                problem.message += "; `gatecast init` writes one";
            }
            error
        })?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let lake = file.lake.location(&folder, &mut problems);
        let (keep_history, retention) = file.lake.history(&mut problems);
        let change_feeds = file.lake.change_feeds(&mut problems);
        if let Some(Err(error)) = file.broker.as_ref().map(BrokerConfig::check) {
            problems.add(
                "broker",
                format!("is not usable: {}", error.to_string().trim_start_matches("broker: ")),
            );
        }
        file.run.check(&mut problems);
        file.serve.check(&folder, &lake, &mut problems);
        file.lineage.check(&folder, &mut problems);
        let (mut markets, currencies) = markets::check(file.market, &mut problems);
        let sheet_paths = file.fleet.iter().flat_map(|fleet| fleet.paths(&folder)).collect();
        let origins = file
            .fleet
            .as_ref()
            .map(|fleet| fleet.merge(sheets.or_else(|| fleet.read(&folder, &mut problems)), &mut file.site));
        let mut sites = sites::check(file.site, &markets, &mut problems);
        let connections = connections::check(file.connection, &mut sites, &mut problems);
        let known = sites::SiteIndex::new(&sites);
        let portfolios = portfolios::check(file.portfolio, &sites, &known, &mut problems);
        let roles = roles::check(file.role, &known, &portfolios, &mut problems);
        if file.serve.oidc.is_some() && roles.iter().all(|role| role.groups.is_empty()) {
            tracing::warn!("no [[role]] has `groups`, so nobody can sign in through [serve.oidc]");
        }
        file.weather.iter().for_each(|weather| weather.validate(&mut problems));
        profiles::check(&file.import_profile, &sites, &portfolios, &currencies, &mut problems);
        let (feeds, publishers) =
            feeds::check((file.feed, file.publish), &file.import_profile, &folder, &mut problems);
        let blended_sources = file.blend.sources(&mut problems);
        let alerts = alerts::check(file.alert, &sites, &portfolios, &mut problems);
        let error = origins.unwrap_or_default().report(path, problems.finish().err());
        if let Some(error) = error.filter(|error| error.problems.iter().any(|one| matters(&one.key))) {
            return Err(error);
        }
        markets.retain(|market| sites.iter().any(|site| site.market.id == market.id));

        let site_indexes = sites.iter().enumerate().map(|(index, site)| (site.id.clone(), index)).collect();
        let assets = sites.iter().enumerate().flat_map(|(site_index, site)| {
            site.telemetry_ids().enumerate().map(move |(index, id)| (Text::from(id), (site_index, index)))
        });
        let asset_indexes = assets.collect();
        let File { broker, weather, import_profile: import_profiles, run, status, serve, lineage, .. } = file;
        Ok(Self {
            folder,
            sheet_paths,
            lake,
            keep_history,
            change_feeds,
            retention,
            broker,
            weather,
            import_profiles,
            feeds,
            publishers,
            run,
            status,
            serve,
            lineage,
            roles,
            markets,
            currencies,
            sites,
            connections,
            portfolios,
            blended_sources,
            alerts,
            site_indexes,
            asset_indexes,
        })
    }

    pub fn open_lake(&self) -> Result<Lake, LakeError> {
        let lake = Lake::open(&self.lake, self.keep_history)?;
        Ok(match &self.change_feeds {
            Some(tables) => lake.with_change_feeds(tables),
            None => lake,
        })
    }

    pub fn has_broker(&self) -> bool {
        self.broker.is_some()
    }

    #[doc(hidden)]
    pub fn has_weather_source(&self) -> bool {
        self.weather.is_some()
    }

    pub fn has_feeds(&self) -> bool {
        !self.feeds.is_empty()
    }

    pub fn has_alerts(&self) -> bool {
        !self.alerts.is_empty()
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub fn site(&self, id: &str) -> Option<&Site> {
        self.site_indexes.get(id).map(|index| &self.sites[*index])
    }

    pub fn portfolios(&self) -> &[Portfolio] {
        &self.portfolios
    }

    pub fn portfolio(&self, id: &str) -> Option<&Portfolio> {
        self.portfolios.iter().find(|portfolio| *portfolio.id == *id)
    }

    /// The site or portfolio with this id.
    pub fn subject(&self, id: &str) -> Option<Subject<'_>> {
        self.site(id).map(Subject::Site).or_else(|| self.portfolio(id).map(Subject::Portfolio))
    }

    /// Every site, and then every portfolio.
    pub fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        self.sites.iter().map(Subject::Site).chain(self.portfolios.iter().map(Subject::Portfolio))
    }

    /// What the config says that a market's money is in.
    pub fn currency(&self, market: &Market) -> Option<&str> {
        self.currencies.get(&market.id)?.as_deref()
    }

    pub fn sites_of<'a>(&'a self, ids: &'a [Text]) -> impl Iterator<Item = &'a Site> + Clone {
        ids.iter().filter_map(|id| self.site(id))
    }

    /// The greatest capacity of each of its sites, added up.
    pub(crate) fn peak_mw(&self, subject: Subject) -> f64 {
        self.sites_of(subject.site_ids()).map(|site| site.peak_capacity_mw).sum()
    }

    /// The batteries' part of [`Self::peak_mw`]: the most that it can draw.
    pub(crate) fn battery_mw(&self, subject: Subject) -> f64 {
        let batteries = self.sites_of(subject.site_ids()).filter(|site| site.kind().is_none());
        batteries.map(|site| site.peak_capacity_mw).sum()
    }

    /// The markets that have a site.
    pub fn markets(&self) -> &[Market] {
        &self.markets
    }

    /// The access policy. With no role there is none.
    pub fn roles(&self) -> &[Arc<Role>] {
        &self.roles
    }

    pub fn role(&self, id: &str) -> Option<&Arc<Role>> {
        self.roles.iter().find(|role| *role.id == *id)
    }

    /// Where the lake is, in words.
    pub fn lake_location(&self) -> String {
        self.lake.to_string()
    }

    pub fn serve(&self) -> &ServeSettings {
        &self.serve
    }

    pub(crate) fn asset(&self, id: &str) -> Option<Asset<'_>> {
        self.asset_indexes.get(id).map(|(site, index)| self.sites[*site].asset(*index))
    }

    pub(crate) fn telemetry_ids(&self) -> impl Iterator<Item = &Text> {
        self.asset_indexes.keys()
    }

    /// The capacity of every asset and site, for reading files that name them.
    pub fn known_assets(&self) -> KnownAssets {
        self.telemetry_ids().filter_map(|id| Some((id.to_string(), self.asset(id)?.capacity_kw))).collect()
    }

    /// The first gate to close after `time`, in any market with a site.
    pub fn next_gate(&self, time: Time) -> Option<Time> {
        self.markets.iter().filter_map(|market| market.next_gate(time)).map(|gate| gate.closes_at).min()
    }

    pub(crate) fn retention(&self, table: &TableDef) -> Option<TimeDelta> {
        self.retention.get(table.name).copied()
    }

    /// Reads the certificates and the password, so a command that needs no broker needs none of them.
    pub(crate) fn mqtt_options(&self) -> Result<Option<rumqttc::v5::MqttOptions>, BrokerError> {
        Ok(self
            .broker
            .as_ref()
            .map(|broker| broker.mqtt_options(&self.folder, &self.run.client_id))
            .transpose()?)
    }
}
