//! In a file with a column per asset, notices the columns that matched no asset.

use std::collections::BTreeSet;

use gatecast_files::sheet::fold;

use super::layout::{Layout, PLACEHOLDER};
use crate::{
    Mapping, Plant,
    error::listed,
    ids::{IdSource, Ids},
    table::Columns,
};

pub(super) fn warning(
    layout: &Layout,
    columns: &Columns<'_>,
    mapping: &Mapping,
    ids: &Ids,
    plants: &[Plant],
) -> Option<String> {
    if let Some(tags) = &layout.tags {
        return tags.unmatched();
    }
    if mapping.asset.is_some() {
        return None;
    }
    let mut present = BTreeSet::new();
    for group in &layout.groups {
        let IdSource::Fixed(asset) = group.asset else { return None };
        present.insert(&**ids.id(asset));
    }
    let lacking: Vec<String> = plants
        .iter()
        .filter_map(|plant| {
            let (with, without): (Vec<&str>, Vec<&str>) =
                plant.asset_ids.iter().map(String::as_str).partition(|id| present.contains(id));
            (!with.is_empty() && !without.is_empty())
                .then(|| format!("; site {:?} has no column for {}", plant.site_id, listed(without)))
        })
        .collect();
    let patterns: Vec<(String, String)> = (mapping.columns.values())
        .filter_map(|header| header.split_once(PLACEHOLDER))
        .map(|(before, after)| (fold(before), fold(after)))
        .collect();
    let is_by_pattern = Layout::is_output_mapped(columns);
    let looks_like_an_assets = |&(index, header): &(usize, &str)| {
        let (name, unit) = columns.name_and_unit(index);
        let fits = |text: &String| {
            patterns.iter().any(|(before, after)| text.starts_with(before) && text.ends_with(after))
        };
        [fold(header), fold(name)].iter().any(fits)
            || (!is_by_pattern && matches!(fold(unit).as_str(), "w" | "kw" | "mw"))
    };
    let mut unused = columns.unused();
    // If an asset has no column and no unused header fits the pattern, all unused headers are listed, since the typo
    // could be anywhere.
    if lacking.is_empty() || unused.iter().any(looks_like_an_assets) {
        unused.retain(looks_like_an_assets);
    }
    (!unused.is_empty()).then(|| {
        format!(
            "not imported, as no asset matches: {}{}. Correct the header, or give --alias NAME=ID",
            listed(unused.iter().map(|(_, header)| *header)),
            lacking.concat()
        )
    })
}
