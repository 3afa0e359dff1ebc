//! `[[import_profile]]`, and the sites as the readers of files and weather need them.

use std::collections::HashSet;

use gatecast_files::config::Problems;
use gatecast_files::sheet::fold;
use gatecast_intake::{KnownMarkets, Mapping, Profile, SiteLocation};

use super::values::{Entry, one_of};
use super::{Config, Portfolio, Site};

pub(super) fn check(
    profiles: &[Profile],
    sites: &[Site],
    portfolios: &[Portfolio],
    markets: &KnownMarkets,
    problems: &mut Problems,
) {
    let mut ids = HashSet::new();
    for (index, profile) in profiles.iter().enumerate() {
        let mut entry = Entry { problems, path: format!("import_profile[{index}]") };
        entry.id(&profile.mapping.id, &mut ids);
        problems_of(profile, sites, portfolios, markets)
            .into_iter()
            .for_each(|(key, message)| entry.add(key, message));
    }
}

/// The error says which profiles there are.
pub(super) fn find<'a>(profiles: &'a [Profile], id: &str) -> Result<&'a Profile, String> {
    let allowed = || one_of(profiles.iter().map(|profile| &*profile.mapping.id), "import_profile");
    let alike = || profiles.iter().find(|profile| fold(&profile.mapping.id) == fold(id));
    let exact = profiles.iter().find(|profile| profile.mapping.id == id);
    exact.or_else(alike).ok_or_else(|| format!("is {id:?}; {}", allowed()))
}

fn problems_of(
    profile: &Profile,
    sites: &[Site],
    portfolios: &[Portfolio],
    markets: &KnownMarkets,
) -> Vec<(&'static str, String)> {
    let site_ids = Vec::from_iter(sites.iter().map(|site| &*site.id));
    let assets = sites.iter().flat_map(Site::telemetry_ids).map(|id| (id.to_owned(), 0.0)).collect();
    let portfolio_ids = Vec::from_iter(portfolios.iter().map(|portfolio| &*portfolio.id));
    profile.problems(&site_ids, &portfolio_ids, &assets, markets)
}

impl Site {
    fn location(&self) -> Option<SiteLocation> {
        let gatecast_forecast::Site { latitude, longitude, .. } = self.spec;
        let kind = self.kind()?;
        Some(SiteLocation { id: self.id.to_string(), latitude, longitude, kind, offshore: self.offshore })
    }
}

impl Config {
    /// The error says which profiles there are.
    pub fn profile(&self, id: &str) -> Result<&Profile, String> {
        find(&self.import_profiles, id)
    }

    /// The mapping of [`Self::profile`].
    pub fn import_profile(&self, id: &str) -> Result<&Mapping, String> {
        self.profile(id).map(|profile| &profile.mapping)
    }

    /// What is wrong with an import's settings whatever the file, as keys and messages.
    pub fn problems_of(&self, profile: &Profile) -> Vec<(&'static str, String)> {
        problems_of(profile, &self.sites, &self.portfolios, &self.currencies)
    }

    /// Where each site needs weather. Batteries need none.
    pub fn site_locations(&self) -> Vec<SiteLocation> {
        self.sites.iter().filter_map(Site::location).collect()
    }
}
