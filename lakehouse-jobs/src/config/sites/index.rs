//! Finds the sites that other sections name, by id or by attributes, without a walk over the whole fleet.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Site;
use crate::config::values::{Entry, one_of};

pub(in crate::config) struct SiteIndex<'a> {
    sites: &'a [Site],
    by_id: HashMap<&'a str, &'a Site>,
    by_attribute: HashMap<(&'a str, &'a str), Vec<&'a Site>>,
}

impl<'a> SiteIndex<'a> {
    pub(in crate::config) fn new(sites: &'a [Site]) -> Self {
        let mut by_attribute = HashMap::<_, Vec<_>>::new();
        for site in sites {
            for (key, value) in &site.attributes {
                by_attribute.entry((key.as_str(), value.as_str())).or_default().push(site);
            }
        }
        Self { sites, by_id: sites.iter().map(|site| (&*site.id, site)).collect(), by_attribute }
    }

    pub(in crate::config) fn site(&self, id: &str) -> Option<&'a Site> {
        self.by_id.get(id).copied()
    }

    /// The sites that have all of an entry's `attributes`, in the config's order.
    pub(in crate::config) fn with_attributes(
        &self,
        wanted: &BTreeMap<String, String>,
        entry: &mut Entry,
    ) -> Vec<&'a Site> {
        if wanted.is_empty() {
            entry.add(
                "attributes",
                "is empty; allowed: one or more of the sites' attributes, such as { owner = \"acme\" }",
            );
        }
        let with_one = wanted.iter().map(|(key, value)| {
            self.by_attribute.get(&(key.as_str(), value.as_str())).cloned().unwrap_or_default()
        });
        let mut found = with_one.min_by_key(Vec::len).unwrap_or_default();
        found.retain(|site| wanted.iter().all(|(key, value)| site.attributes.get(key) == Some(value)));
        found
    }

    /// The sites that an entry's `sites` lists.
    pub(in crate::config) fn of_one_market(&self, ids: &[String], entry: &mut Entry) -> Vec<&'a Site> {
        let (mut members, mut seen) = (Vec::<&Site>::new(), HashSet::new());
        for id in ids {
            let problem = match self.site(id) {
                None => format!("has {id:?}; {}", one_of(self.sites.iter().map(|site| &*site.id), "site")),
                Some(_) if !seen.insert(id) => format!("has {id:?} twice"),
                Some(site) if members.first().is_some_and(|first| first.is_in_another_market_than(site)) => {
                    format!("has {id:?} of market {}; allowed: sites of one market", site.market_id)
                }
                Some(site) => {
                    members.push(site);
                    continue;
                }
            };
            entry.add("sites", problem);
        }
        if ids.is_empty() {
            entry.add("sites", "is empty; allowed: one or more site ids");
        }
        members
    }
}
