//! `[[connection]]`: sites that share a grid connection.

use std::collections::{HashMap, HashSet};

use gatecast_files::config::Problems;
use gatecast_lake::Text;
use serde::Deserialize;

use super::Site;
use super::sites::{CAPACITY_MW, SiteIndex};
use super::values::Entry;

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) id: Text,
    /// The last gives way first.
    pub(crate) sites: Vec<Text>,
    pub(crate) limit_mw: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConnectionEntry {
    id: Option<String>,
    sites: Option<Vec<String>>,
    limit_mw: Option<f64>,
}

/// Also tells each site its connection's limit, and which sites come before it.
pub(super) fn check(
    entries: Vec<ConnectionEntry>,
    sites: &mut [Site],
    problems: &mut Problems,
) -> Vec<Connection> {
    let (mut ids, mut taken) = (HashSet::new(), HashMap::<Text, usize>::new());
    let (mut connections, known) = (Vec::new(), SiteIndex::new(sites));
    for (index, written) in entries.into_iter().enumerate() {
        let entry = &mut Entry { problems, path: format!("connection[{index}]") };
        let id = entry.required("id", written.id).inspect(|id| entry.id(id, &mut ids));
        let limit_mw = entry.required("limit_mw", written.limit_mw);
        let limit_mw = limit_mw.map_or(f64::INFINITY, |mw| entry.within("limit_mw", mw, CAPACITY_MW));
        let listed = entry.required("sites", written.sites);
        let members = listed.map(|ids| known.of_one_market(&ids, entry)).unwrap_or_default();
        let member_ids: HashSet<_> = members.iter().map(|site| &site.id).collect();
        for battery in members.iter().filter(|site| site.kind().is_none()) {
            if let Some(host) = battery.behind.as_ref().filter(|host| !member_ids.contains(host)) {
                entry.add(
                    "sites",
                    format!("has {:?} but not {host:?}, whose grid meter it is behind", battery.id),
                );
            }
        }
        // A battery behind a member's meter is behind its connection too.
        let unlisted = |site: &Site| {
            Vec::from_iter(site.batteries.iter().filter(|id| !member_ids.contains(id)).cloned())
        };
        let members: Vec<_> =
            members.iter().flat_map(|site| unlisted(site).into_iter().chain([site.id.clone()])).collect();
        for id in &members {
            if let Some(other) = taken.insert(id.clone(), index) {
                entry.add(
                    "sites",
                    format!("has {id:?}, as has connection[{other}]; a site can be in only one"),
                );
            }
        }
        connections.push(Connection { id: id.unwrap_or_default().into(), sites: members, limit_mw });
    }
    for site in sites {
        let Some(connection) = taken.get(&site.id).map(|index| &connections[*index]) else { continue };
        site.detailed.connection_limit_mw = Some(connection.limit_mw);
        site.ahead_on_connection =
            connection.sites.iter().take_while(|id| **id != site.id).cloned().collect();
    }
    connections
}
