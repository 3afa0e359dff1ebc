//! A battery's `behind`: the site whose grid meter includes it.

use std::collections::HashMap;

use gatecast_files::config::Problems;

use super::Site;
use crate::config::values::{Entry, one_of};

/// `entries` has the place in the config of each of `sites`. Tells each site which batteries are behind its meter.
pub(super) fn check_behind(sites: &mut [Site], entries: &[usize], problems: &mut Problems) {
    let by_id: HashMap<_, _> =
        sites.iter().enumerate().map(|(place, site)| (site.id.clone(), place)).collect();
    for (place, index) in entries.iter().enumerate() {
        let (battery, entry) = (&sites[place], &mut Entry { problems, path: format!("site[{index}]") });
        let Some(id) = &battery.behind else { continue };
        let is_plant = |site: &&Site| site.kind().is_some();
        match by_id.get(id).copied() {
            _ if is_plant(&battery) => entry.add("behind", "is allowed for batteries only"),
            None => {
                let allowed = one_of(sites.iter().filter(is_plant).map(|site| &*site.id), "site");
                entry.add("behind", format!("is {id:?}; {allowed}"));
            }
            Some(host) if !is_plant(&&sites[host]) => {
                entry.add("behind", format!("is {id:?}, a battery; allowed: a wind or solar site"));
            }
            Some(host) if sites[host].is_in_another_market_than(battery) => {
                let market_id = &sites[host].market_id;
                entry.add(
                    "behind",
                    format!("is {id:?} of market {market_id}; allowed: a site of its own market"),
                );
            }
            Some(host) => {
                let battery_id = battery.id.clone();
                sites[host].batteries.push(battery_id);
            }
        }
    }
}
