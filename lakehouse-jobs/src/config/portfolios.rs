//! `[[portfolio]]`, and the party codes of its schedules.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use gatecast_files::config::Problems;
use gatecast_forecast::Market;
use gatecast_lake::Text;
use serde::Deserialize;

use super::Site;
use super::sites::SiteIndex;
use super::values::Entry;

const EIC_ALPHABET: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-";
const PROCESS_TYPES: [&str; 5] = ["A01", "A02", "A17", "A18", "A19"];

#[derive(Debug)]
#[non_exhaustive]
pub struct Portfolio {
    pub id: Text,
    pub sites: Vec<Text>,
    pub market: Market,
    pub ess: Option<Ess>,
}

/// Whose forecast it is.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    Site(&'a Site),
    Portfolio(&'a Portfolio),
}

impl<'a> Subject<'a> {
    pub fn id(self) -> &'a Text {
        match self {
            Self::Site(site) => &site.id,
            Self::Portfolio(portfolio) => &portfolio.id,
        }
    }

    pub fn market(self) -> &'a Market {
        match self {
            Self::Site(site) => &site.market,
            Self::Portfolio(portfolio) => &portfolio.market,
        }
    }

    pub fn is_portfolio(self) -> bool {
        matches!(self, Self::Portfolio(_))
    }

    pub fn site_ids(self) -> &'a [Text] {
        match self {
            Self::Site(site) => std::slice::from_ref(&site.id),
            Self::Portfolio(portfolio) => &portfolio.sites,
        }
    }
}

/// The Energy Identification Codes in an ESS document.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ess {
    pub sender: String,
    pub receiver: String,
    pub area: String,
    pub in_party: Option<String>,
    pub out_party: Option<String>,
    pub process_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PortfolioEntry {
    id: String,
    sites: Option<Vec<String>>,
    attributes: Option<BTreeMap<String, String>>,
    market: Option<String>,
    ess: Option<Ess>,
}

impl Ess {
    fn checked(mut self, entry: &mut Entry) -> Self {
        let codes = [
            ("ess.sender", Some(&mut self.sender)),
            ("ess.receiver", Some(&mut self.receiver)),
            ("ess.area", Some(&mut self.area)),
            ("ess.in_party", self.in_party.as_mut()),
            ("ess.out_party", self.out_party.as_mut()),
        ];
        for (key, code) in codes.into_iter().filter_map(|(key, code)| Some((key, code?))) {
            *code = code.trim().to_uppercase();
            entry.read(key, check_eic(code));
        }
        if let Some(code) = &mut self.process_type {
            *code = code.trim().to_uppercase();
            if !PROCESS_TYPES.contains(&code.as_str()) {
                entry.add("ess.process_type", format!("is {code:?}; allowed: {}", PROCESS_TYPES.join(", ")));
            }
        }
        self
    }
}

/// The last character is a weighted sum of the others, modulo 37.
fn check_eic(code: &str) -> Result<(), String> {
    let values: Option<Vec<_>> = code.chars().map(|letter| EIC_ALPHABET.find(letter)).collect();
    let Some(values) = values.filter(|values| values.len() == 16) else {
        return Err(format!("is {code:?}; allowed: an EIC code of 16 letters, digits and hyphens"));
    };
    let sum: usize = values.iter().zip((1..=16).rev()).map(|(value, weight)| value * weight).sum();
    if !sum.is_multiple_of(EIC_ALPHABET.len()) {
        return Err(format!("is {code:?}, whose check character does not fit: look for a typing error"));
    }
    Ok(())
}

pub(super) fn check(
    entries: Vec<PortfolioEntry>,
    sites: &[Site],
    known: &SiteIndex,
    problems: &mut Problems,
) -> Vec<Portfolio> {
    let mut ids = sites.iter().map(|site| site.id.to_string()).collect();
    let mut portfolios = Vec::new();
    for (index, portfolio) in entries.into_iter().enumerate() {
        let mut entry = Entry { problems, path: format!("portfolio[{index}]") };
        entry.id(&portfolio.id, &mut ids);
        let members = members(&portfolio, known, &mut entry);
        let ess = portfolio.ess.map(|ess| ess.checked(&mut entry));
        portfolios.extend(members.first().map(|first| Portfolio {
            id: portfolio.id.into(),
            sites: members.iter().map(|site| site.id.clone()).collect(),
            market: first.market.clone(),
            ess,
        }));
    }
    portfolios
}

/// The sites that it lists, and then those that its attributes pick.
fn members<'a>(portfolio: &PortfolioEntry, known: &SiteIndex<'a>, entry: &mut Entry) -> Vec<&'a Site> {
    let PortfolioEntry { sites, attributes, market, .. } = portfolio;
    let mut members = match (sites, attributes) {
        (None, None) => {
            entry.required("sites", sites.as_ref());
            Vec::new()
        }
        (Some(ids), _) if !ids.is_empty() || attributes.is_none() => known.of_one_market(ids, entry),
        _ => Vec::new(),
    };
    let is_in_market =
        |site: &&Site| market.as_ref().is_none_or(|id| **id == *site.market_id || site.market_id.is_empty());
    if let Some(site) = members.iter().find(|site| !is_in_market(site)) {
        entry.add("market", format!("is not {}, the market of its site {:?}", site.market_id, site.id));
        return members;
    }
    let Some(wanted) = attributes else { return members };
    let matching = known.with_attributes(wanted, entry);
    let picked: Vec<_> = matching.iter().copied().filter(is_in_market).collect();
    let markets_of = |sites: &[&'a Site]| {
        Vec::from_iter(
            sites.iter().map(|site| &*site.market_id).filter(|id| !id.is_empty()).collect::<BTreeSet<_>>(),
        )
    };
    if matching.is_empty() && !wanted.is_empty() {
        entry.add("attributes", format!("picks no site: none has all of {wanted:?}"));
    } else if picked.is_empty() && !matching.is_empty() {
        let allowed = markets_of(&matching).join(", ");
        entry.add("market", format!("has none of the sites that its attributes pick; allowed: {allowed}"));
    }
    let listed: HashSet<_> = members.iter().map(|site| &site.id).collect();
    members.extend(picked.into_iter().filter(|site| !listed.contains(&site.id)));
    if let markets @ [_, _, ..] = &markets_of(&members)[..] {
        let markets = markets.join(", ");
        entry.add(
            "attributes",
            format!("gives it sites of the markets {markets}; allowed: one, which `market` can choose"),
        );
    }
    members
}
