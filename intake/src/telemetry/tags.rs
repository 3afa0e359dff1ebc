//! A historian's long layout, in which each row has a tag and one value.
//!
//! A tag does what a header does in other files: `--column power_kw={asset}.P` maps it, and `T1.wind_speed` needs no
//! flag.

use std::{cell::RefCell, collections::HashMap};

use gatecast_files::sheet::fold;

use super::layout::{COLUMNS, Group, Layout, PLACEHOLDER, is_value};
use crate::{
    Mapping,
    error::{Cause, Fault, listed},
    ids::{IdSource, Ids},
    table::{Column, ColumnSpec, Columns, Row, name_and_unit},
};

const TAGS_KEPT: usize = 100_000;

/// Tags of one signal, folded: the text before the asset's name, and after it.
struct Pattern {
    before: String,
    /// `None` if the tag has no asset in it.
    after: Option<String>,
    signal: &'static ColumnSpec,
    is_mapped: bool,
}

/// What a tag is of.
#[derive(Clone, Copy)]
struct Meaning {
    asset: IdSource,
    signal: &'static ColumnSpec,
    is_mapped: bool,
}

pub(super) struct Tags {
    tag: Column,
    pub value: Column,
    unit: Option<Column>,
    /// Where the asset is not in the tag.
    asset: Option<IdSource>,
    patterns: Vec<Pattern>,
    trust_units: bool,
    /// By tag and unit. `None` for a tag that is not imported.
    meanings: RefCell<HashMap<String, Option<Meaning>>>,
}

impl Tags {
    pub fn new(columns: &mut Columns<'_>, mapping: &Mapping, ids: &Ids) -> Result<Option<Self>, Cause> {
        let Some((tag, value)) = columns.find("tag")?.zip(columns.find("value")?) else { return Ok(None) };
        let asset = match &mapping.asset {
            Some(id) => Some(IdSource::Fixed(ids.find(id)?)),
            None => columns.find("asset_id")?.map(|column| IdSource::Column(column.index)),
        };
        let has_mapped_output = Layout::is_output_mapped(columns);
        let mut patterns = Vec::new();
        for signal in COLUMNS.iter().filter(|spec| is_value(spec.name)) {
            if let Some(text) = columns.mapped(signal.name) {
                let (before, after) = text
                    .split_once(PLACEHOLDER)
                    .map_or((text, None), |(before, after)| (before, Some(after)));
                patterns.push(Pattern {
                    before: fold(before),
                    after: after.map(fold),
                    signal,
                    is_mapped: true,
                });
            } else if !(has_mapped_output && super::is_output(signal.name)) {
                for name in signal.synonyms.iter().chain([&signal.name]) {
                    patterns.push(Pattern { before: fold(name), after: None, signal, is_mapped: false });
                    patterns.push(Pattern {
                        before: String::new(),
                        after: Some(fold(name)),
                        signal,
                        is_mapped: false,
                    });
                }
            }
        }
        patterns.sort_by_key(|pattern| !pattern.is_mapped);
        let (unit, trust_units) = (columns.find("unit")?, mapping.trust_units);
        Ok(Some(Self { tag, value, unit, asset, patterns, trust_units, meanings: RefCell::default() }))
    }

    /// The row as one asset's one column. `None` if its tag is not imported.
    pub fn group(&self, row: &Row<'_>, ids: &Ids) -> Result<Option<Group>, Fault> {
        let tag = row.cell(self.tag.index).text();
        let (bare, in_brackets) = name_and_unit(&tag);
        let stated = self.unit.map(|column| row.cell(column.index).text()).filter(|unit| !unit.is_empty());
        let (unit, key) = stated
            .as_deref()
            .map_or((in_brackets, tag.clone()), |unit| (unit, format!("{tag} ({unit})").into()));
        let known = self.meanings.borrow().get(&*key).copied();
        let meaning = known.unwrap_or_else(|| {
            let meaning = [&tag, &*key, bare].into_iter().find_map(|name| self.meaning(&fold(name), ids));
            let mut meanings = self.meanings.borrow_mut();
            if meanings.len() < TAGS_KEPT {
                meanings.insert(key.to_string(), meaning);
            }
            meaning
        });
        let Some(Meaning { asset, signal, is_mapped }) = meaning else { return Ok(None) };
        let overruled = || signal.unit.conversion("").filter(|_| is_mapped && self.trust_units);
        let (scale, offset) = signal.unit.conversion(unit).or_else(overruled).ok_or_else(|| {
            Cause::WrongUnit { header: tag.to_string(), unit: unit.into(), signal: signal.name }
        })?;
        let asset = IdSource::Fixed(asset.of(row, ids)?);
        Ok(Some(Group::of_one(asset, Column { index: self.value.index, signal, scale, offset })))
    }

    fn meaning(&self, folded: &str, ids: &Ids) -> Option<Meaning> {
        self.patterns.iter().find_map(|Pattern { before, after, signal, is_mapped }| {
            let rest = folded.strip_prefix(before)?;
            let asset = match after {
                None => self.asset.filter(|_| rest.is_empty())?,
                Some(after) => IdSource::Fixed(ids.get(rest.strip_suffix(after)?)?),
            };
            let is_wanted = !matches!(self.asset, Some(only @ IdSource::Fixed(_)) if only != asset);
            is_wanted.then_some(Meaning { asset, signal, is_mapped: *is_mapped })
        })
    }

    /// What to say of the tags that were not imported.
    pub fn unmatched(&self) -> Option<String> {
        let meanings = self.meanings.borrow();
        let mut tags = Vec::from_iter(
            meanings.iter().filter(|(_, meaning)| meaning.is_none()).map(|(tag, _)| tag.as_str()),
        );
        tags.sort_unstable();
        (!tags.is_empty()).then(|| {
            format!(
                "not imported, as no asset and signal match: the tags {}. Map a tag as in --column \
                 'power_kw={PLACEHOLDER}.ActivePower', with --alias NAME=ID for an asset's other name",
                listed(tags)
            )
        })
    }
}
