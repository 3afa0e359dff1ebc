//! `[[import_profile]]`, and the sites as the readers of files and weather need them.

use std::collections::HashSet;

use gatecast_files::config::Problems;
use gatecast_files::sheet::fold;
use gatecast_intake::{Mapping, SiteLocation};

use super::values::{Entry, one_of};
use super::{Config, Site};

pub(super) fn check(profiles: &[Mapping], sites: &[Site], problems: &mut Problems) {
    let locations: Vec<_> = sites.iter().filter_map(Site::location).collect();
    let assets = sites.iter().flat_map(Site::telemetry_ids).map(|id| (id.to_owned(), 0.0)).collect();
    let mut ids = HashSet::new();
    for (index, profile) in profiles.iter().enumerate() {
        let mut entry = Entry { problems, path: format!("import_profile[{index}]") };
        entry.id(&profile.id, &mut ids);
        profile.problems(&locations, &assets).into_iter().for_each(|(key, message)| entry.add(key, message));
    }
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
    pub fn import_profile(&self, id: &str) -> Result<&Mapping, String> {
        let profiles = || self.import_profiles.iter();
        let allowed = || one_of(profiles().map(|profile| &*profile.id), "import_profile");
        let alike = || profiles().find(|profile| fold(&profile.id) == fold(id));
        profiles()
            .find(|profile| profile.id == id)
            .or_else(alike)
            .ok_or_else(|| format!("is {id:?}; {}", allowed()))
    }

    /// Where each site needs weather. Batteries need none.
    pub fn site_locations(&self) -> Vec<SiteLocation> {
        self.sites.iter().filter_map(Site::location).collect()
    }
}
