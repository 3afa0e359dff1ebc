//! Which columns give a telemetry file's times, assets and signals.

use std::{borrow::Cow, sync::LazyLock};

use gatecast_files::sheet::fold;
use gatecast_wire::signals::Signal;

use super::tags::Tags;
use crate::{
    Mapping, Plant, Stamp,
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    intervals::{TimeColumns, Times},
    table::{Column, ColumnSpec, Columns, Row, Table, Unit},
};

pub(super) const PLACEHOLDER: &str = "{asset}";

const ASSET_AND_TIMES: &[ColumnSpec] = &[
    ColumnSpec::new(
        "asset_id",
        Unit::None,
        &["asset", "turbine", "turbine_id", "wind_turbine_name", "inverter_id"],
    ),
    ColumnSpec::new("interval_start", Unit::None, &["start", "start_time", "period_start", "from"]),
    ColumnSpec::new("interval_end", Unit::None, &["end", "end_time", "period_end", "to"]),
    ColumnSpec::new(
        "time",
        Unit::None,
        &["timestamp", "date_time", "date and time", "time_utc", "timestamp_utc"],
    ),
    ColumnSpec::new("date", Unit::None, &[]),
];
const OF_HISTORIANS: [ColumnSpec; 4] = [
    ColumnSpec::new("tag", Unit::None, &["tag_name", "tag_path", "point", "point_name", "signal", "metric"]),
    ColumnSpec::new("value", Unit::None, &["tag_value", "val"]),
    ColumnSpec::new("unit", Unit::None, &["units", "uom", "engineering_units"]),
    ColumnSpec::new("quality", Unit::None, &["opc_quality", "quality_code", "quality_flag", "data_quality"]),
];
/// The other forms in which a file may give an asset's output. Each is converted to `power_kw`.
const OTHER_OUTPUTS: [ColumnSpec; 8] = [
    ColumnSpec::new("power_mw", Unit::Electric("mw", 1e3), &["active_power_mw", "ac_power_mw"]),
    ColumnSpec::new("power_w", Unit::Electric("w", 1e-3), &["active_power_w", "ac_power_w"]),
    ColumnSpec::new("energy_kwh", Unit::Electric("kwh", 1.0), &[]),
    ColumnSpec::new("energy_mwh", Unit::Electric("mwh", 1e3), &[]),
    ColumnSpec::new("energy_wh", Unit::Electric("wh", 1e-3), &[]),
    ColumnSpec::new("counter_kwh", Unit::Electric("kwh", 1.0), &["energy_counter_kwh"]),
    ColumnSpec::new("counter_mwh", Unit::Electric("mwh", 1e3), &["energy_counter_mwh"]),
    ColumnSpec::new("counter_wh", Unit::Electric("wh", 1e-3), &["energy_counter_wh"]),
];
const AVAILABLE_PERCENT: ColumnSpec = ColumnSpec::new("available_percent", Unit::Percent, &["available_pct"]);

/// Every column that a telemetry file may have, in the order in which messages list them.
pub(super) static COLUMNS: LazyLock<Vec<ColumnSpec>> = LazyLock::new(|| {
    let mut columns = ASSET_AND_TIMES.to_vec();
    for signal in Signal::ALL {
        columns.push(signal.into());
        match signal {
            Signal::PowerKw => columns.extend(OTHER_OUTPUTS),
            Signal::Available => columns.push(AVAILABLE_PERCENT),
            _ => {}
        }
    }
    columns.extend(OF_HISTORIANS);
    columns
});

/// A column for each signal, by [`Signal::index`].
type SignalColumns = [Option<Column>; Signal::COUNT];

fn output_names() -> impl Iterator<Item = &'static str> {
    [Signal::PowerKw.name()].into_iter().chain(OTHER_OUTPUTS.map(|output| output.name))
}

pub(crate) fn is_output(signal: &str) -> bool {
    output_names().any(|output| fold(output) == fold(signal))
}

/// Whether a column of [`COLUMNS`] holds measured values.
pub(super) fn is_value(name: &str) -> bool {
    ASSET_AND_TIMES.iter().chain(&OF_HISTORIANS).all(|other| other.name != name)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    Power,
    /// Energy in each interval.
    Energy,
    /// A running total of energy.
    Counter,
}

/// The columns of one asset. A file with a column per asset has many.
#[derive(Debug, Clone)]
pub(super) struct Group {
    pub asset: IdSource,
    /// The column of power or energy.
    pub output: Option<Column>,
    pub measure: Measure,
    /// Every signal but power, which comes from `output`.
    pub others: SignalColumns,
}

pub(super) struct Layout {
    pub time: TimeColumns,
    /// Empty if there are tags.
    pub groups: Vec<Group>,
    pub tags: Option<Tags>,
    pub quality: Option<Column>,
    /// The file has one time a row, and nothing says which end of an interval that is.
    pub lacks_stamp: bool,
    /// A column of asset names beside `--asset`. It must hold one name throughout.
    pub sole_name: Option<Column>,
}

/// The names by which to recognise the header line.
pub(super) fn headers(mapping: &Mapping, assets: &Ids) -> Vec<String> {
    let mut headers = ColumnSpec::headers(&COLUMNS, mapping);
    for pattern in mapping.columns.values().filter(|header| header.contains(PLACEHOLDER)) {
        headers.extend(assets.names().map(|(name, _)| pattern.replace(PLACEHOLDER, name)));
    }
    headers
}

impl Layout {
    /// With `is_sparse`, rows may lack any signal, even one that the mapping names.
    pub fn new(
        table: &Table,
        columns: &mut Columns<'_>,
        mapping: &Mapping,
        (assets, plants): (&Ids, &[Plant]),
        is_sparse: bool,
    ) -> Result<Self, Cause> {
        let is_long =
            columns.has("tag") && columns.has("value") && !output_names().any(|name| columns.has(name));
        let tags = if is_long { Tags::new(columns, mapping, assets)? } else { None };
        if is_sparse && !is_long {
            columns.retain_mapped(|signal, header, exists| {
                exists || header.contains(PLACEHOLDER) || !(is_value(signal) || signal == "quality")
            });
        }
        let groups = if is_long {
            Ok(Vec::new())
        } else {
            groups(table, columns, mapping, (assets, plants), is_sparse)
        };
        let sole_name = if mapping.asset.is_some() { columns.find("asset_id")? } else { None };
        let time = TimeColumns::find(columns, mapping, ["interval_start", "interval_end"], Some(Stamp::End))?;
        let quality = match columns.find("quality")? {
            // Elsewhere a status is the turbine's.
            None if is_long => columns.find_header("quality", "status")?,
            found => found,
        };
        let names_no_end =
            matches!(time.times, Times::One { time, .. } if !time.signal.name.starts_with("interval"));
        let lacks_stamp = names_no_end && mapping.stamp.is_none();
        Ok(Self { time, groups: groups?, tags, quality, lacks_stamp, sole_name })
    }

    /// A counter reading belongs to an instant, so such a file needs no `--stamp`.
    pub fn has_only_counters(&self) -> bool {
        let is_only_counter =
            |group: &Group| group.measure == Measure::Counter && group.others.iter().all(Option::is_none);
        self.tags.is_none() && self.groups.iter().all(is_only_counter)
    }

    pub fn may_have_counters(&self) -> bool {
        self.groups.first().is_none_or(|group| group.measure == Measure::Counter)
    }

    /// The columns that a row has values in. Empty if its tag is not imported.
    pub fn groups_of(&self, row: &Row<'_>, ids: &Ids) -> Result<Cow<'_, [Group]>, Fault> {
        self.tags
            .as_ref()
            .map_or(Ok(Cow::Borrowed(&self.groups)), |tags| Ok(Vec::from_iter(tags.group(row, ids)?).into()))
    }

    /// Numbers the series of times that a row is in: its asset's, or its tag's.
    pub fn series(&self, group: &Group, asset: usize) -> usize {
        let signal = group.others.iter().position(Option::is_some).filter(|_| self.tags.is_some());
        asset * Signal::COUNT + signal.unwrap_or(Signal::PowerKw.index())
    }

    pub fn series_of(&self, row: &Row<'_>, ids: &Ids) -> Result<usize, Fault> {
        let groups = self.groups_of(row, ids)?;
        let first = groups.first().ok_or(Fault::Row(String::new()))?;
        Ok(self.series(first, first.asset.of(row, ids)?))
    }

    /// Whether a flag or profile, and not a header, says where the output is.
    pub fn is_output_mapped(columns: &Columns<'_>) -> bool {
        output_names().any(|name| columns.mapped(name).is_some())
    }

    pub fn number_columns(&self) -> Vec<Column> {
        let wide =
            self.groups.iter().flat_map(|group| group.others.into_iter().flatten().chain(group.output));
        wide.chain(self.tags.as_ref().map(|tags| tags.value)).collect()
    }
}

/// Whether the user has said where a signal other than the output is.
pub(super) fn maps_other_signals(columns: &Columns<'_>) -> bool {
    COLUMNS
        .iter()
        .any(|spec| is_value(spec.name) && !is_output(spec.name) && columns.mapped(spec.name).is_some())
}

impl Group {
    /// `named` is the asset that the row names, if the file has a column for that.
    pub fn asset_or(&self, named: usize) -> usize {
        if let IdSource::Fixed(asset) = self.asset { asset } else { named }
    }

    pub fn of_one(asset: IdSource, column: Column) -> Self {
        let mut others = [None; Signal::COUNT];
        let name = if column.signal.name == AVAILABLE_PERCENT.name {
            Signal::Available.name()
        } else {
            column.signal.name
        };
        let other = Signal::named(name).filter(|signal| *signal != Signal::PowerKw);
        other.into_iter().for_each(|signal| others[signal.index()] = Some(column));
        Self::new(asset, other.is_none().then_some(column), others)
    }

    fn new(asset: IdSource, output: Option<Column>, others: SignalColumns) -> Self {
        let measure = match output.and_then(|output| output.signal.name.split('_').next()) {
            Some("energy") => Measure::Energy,
            Some("counter") => Measure::Counter,
            _ => Measure::Power,
        };
        Self { asset, output, measure, others }
    }
}

fn groups(
    table: &Table,
    columns: &mut Columns<'_>,
    mapping: &Mapping,
    (assets, plants): (&Ids, &[Plant]),
    is_sparse: bool,
) -> Result<Vec<Group>, Cause> {
    let mut named = output_names().filter_map(|signal| Some((signal, columns.mapped(signal)?)));
    let (first, second) = (named.next(), named.next());
    if let (Some((a, first)), Some((b, second))) = (first, second) {
        return Err(Cause::TwoColumns {
            signal: "the output",
            first: format!("{a}={first}"),
            second: format!("{b}={second}"),
        });
    }
    let only = mapping.asset.as_deref().map(|id| assets.find(id)).transpose()?;
    let in_percent = columns.mapped(AVAILABLE_PERCENT.name).is_some();
    let column_name = |signal: Signal| match signal {
        Signal::Available if in_percent => AVAILABLE_PERCENT.name,
        _ => signal.name(),
    };
    let others = Signal::ALL.into_iter().filter(|signal| *signal != Signal::PowerKw);
    let others: Vec<(Signal, &str)> = others.map(|signal| (signal, column_name(signal))).collect();
    let mut shared: SignalColumns = [None; Signal::COUNT];
    for &(signal, name) in &others {
        if !columns.mapped(name).is_some_and(|header| header.contains(PLACEHOLDER)) {
            shared[signal.index()] = match signal {
                Signal::Available if !in_percent => columns.find_any(&[name, AVAILABLE_PERCENT.name])?,
                _ => columns.find(name)?,
            };
        }
    }
    let outputs = match first {
        Some((signal, pattern)) if pattern.contains(PLACEHOLDER) => {
            per_asset(columns, assets, signal, pattern)?
        }
        _ => match columns.find_any(&Vec::from_iter(output_names()))? {
            Some(output) => {
                return Ok(vec![Group::new(asset_source(columns, mapping, assets)?, Some(output), shared)]);
            }
            None => headed_by_asset(table, columns, assets)?,
        },
    };
    let wanted = outputs.into_iter().filter(|(asset, _)| only.is_none_or(|only| only == *asset));
    let mut groups: Vec<Group> =
        wanted.map(|(asset, output)| Group::new(IdSource::Fixed(asset), Some(output), shared)).collect();
    let needs_no_output = |asset: usize| {
        let id = &**assets.id(asset);
        only.is_none_or(|only| only == asset)
            && plants.iter().any(|plant| plant.site_id == id && plant.asset_ids.iter().all(|own| own != id))
    };
    let is_any_shared = shared.iter().any(Option::is_some);
    if let Some(site) = only.filter(|site| groups.is_empty() && is_any_shared && needs_no_output(*site)) {
        groups.push(Group::new(IdSource::Fixed(site), None, shared));
    }
    // Rows that name their asset may be of other signals alone, if that cannot be a power column that was missed.
    let is_meant = is_sparse || shared.iter().flatten().any(|column| fold(&columns.name(*column)) == "value");
    if groups.is_empty() && is_any_shared && is_meant {
        groups.push(Group::new(asset_source(columns, mapping, assets)?, None, shared));
    }
    for (signal, name) in others {
        let Some(pattern) = columns.mapped(name).filter(|header| header.contains(PLACEHOLDER)) else {
            continue;
        };
        for (asset, column) in per_asset(columns, assets, name, pattern)? {
            if let Some(group) = groups.iter_mut().find(|group| group.asset == IdSource::Fixed(asset)) {
                group.others[signal.index()] = Some(column);
            } else if needs_no_output(asset) {
                let mut group = Group::new(IdSource::Fixed(asset), None, shared);
                group.others[signal.index()] = Some(column);
                groups.push(group);
            }
        }
    }
    if groups.is_empty() {
        let remedy = "--column power_kw=HEADER (or power_w, power_mw, energy_kwh, counter_kwh), \
                      with {asset} in HEADER if each asset has its own column";
        return Err(columns.missing("power or energy", remedy));
    }
    Ok(groups)
}

fn asset_source(columns: &mut Columns<'_>, mapping: &Mapping, assets: &Ids) -> Result<IdSource, Cause> {
    if let Some(id) = &mapping.asset {
        return assets.find(id).map(IdSource::Fixed);
    }
    let column = columns.find("asset_id")?.map(|column| IdSource::Column(column.index));
    column.ok_or_else(|| columns.missing("the asset", "--asset ID or --column asset_id=HEADER"))
}

fn per_asset(
    columns: &mut Columns<'_>,
    assets: &Ids,
    signal: &str,
    pattern: &str,
) -> Result<Vec<(usize, Column)>, Cause> {
    let mut found = Vec::new();
    for (name, asset) in assets.names() {
        found.extend(
            columns.find_header(signal, &pattern.replace(PLACEHOLDER, name))?.map(|column| (asset, column)),
        );
    }
    found.sort_by_key(|(_, column)| column.index);
    found.dedup_by_key(|(asset, column)| (*asset, column.index));
    if found.is_empty() { Err(columns.no_such_column(pattern)) } else { Ok(found) }
}

/// Columns such as `T1 (kW)`, which need no flag.
fn headed_by_asset(
    table: &Table,
    columns: &mut Columns<'_>,
    assets: &Ids,
) -> Result<Vec<(usize, Column)>, Cause> {
    let mut found = Vec::new();
    for (index, header) in table.header.names.iter().enumerate() {
        let (name, unit) = columns.name_and_unit(index);
        if let Ok(asset) = assets.find(name) {
            found.extend(
                columns.find_header(&format!("power_{}", fold(unit)), header)?.map(|column| (asset, column)),
            );
        }
    }
    Ok(found)
}
