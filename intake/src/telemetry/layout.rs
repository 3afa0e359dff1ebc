//! Which columns give a telemetry file's times, assets and signals.

use std::sync::LazyLock;

use gatecast_files::sheet::fold;
use gatecast_wire::signals::Signal;

use crate::{
    Mapping, Plant, Stamp,
    error::Cause,
    ids::{IdSource, Ids},
    intervals::TimeColumns,
    table::{Column, ColumnSpec, Columns, Table, Unit},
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    Power,
    /// Energy in each interval.
    Energy,
    /// A running total of energy.
    Counter,
}

/// The columns of one asset. A file with a column per asset has many.
#[derive(Debug)]
pub(super) struct Group {
    pub asset: IdSource,
    /// The column of power or energy. In the first group it is `None` only for a file of a site's set point or mast.
    pub output: Option<Column>,
    pub measure: Measure,
    /// Every signal but power, which comes from `output`.
    pub others: SignalColumns,
}

pub(super) struct Layout {
    pub time: TimeColumns,
    pub groups: Vec<Group>,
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
    pub fn new(
        table: &Table,
        columns: &mut Columns<'_>,
        mapping: &Mapping,
        assets: &Ids,
        plants: &[Plant],
    ) -> Result<Self, Cause> {
        let groups = groups(table, columns, mapping, assets, plants);
        // A counter reading belongs to an instant, so a file of only counters does not need --stamp.
        let only_counters = groups
            .iter()
            .flatten()
            .all(|group| group.measure == Measure::Counter && group.others.iter().all(Option::is_none));
        let sole_name = if mapping.asset.is_some() { columns.find("asset_id")? } else { None };
        let usual_stamp = only_counters.then_some(Stamp::End);
        let time = TimeColumns::find(columns, mapping, ["interval_start", "interval_end"], usual_stamp)?;
        Ok(Self { time, groups: groups?, sole_name })
    }

    /// Whether a flag or profile, and not its header, says which column holds the output.
    pub fn is_output_mapped(&self, columns: &Columns<'_>) -> bool {
        self.groups[0].output.is_some_and(|output| columns.mapped(output.signal.name).is_some())
    }

    pub fn number_columns(&self) -> Vec<Column> {
        self.groups.iter().flat_map(|group| group.others.into_iter().flatten().chain(group.output)).collect()
    }
}

impl Group {
    /// `named` is the asset that the row names, if the file has a column for that.
    pub fn asset_or(&self, named: usize) -> usize {
        if let IdSource::Fixed(asset) = self.asset { asset } else { named }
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
    assets: &Ids,
    plants: &[Plant],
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
