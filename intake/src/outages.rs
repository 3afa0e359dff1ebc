//! Planned outages and export limits.

use std::path::Path;

use gatecast_files::config::word;

use crate::{
    Error, KnownAssets, Mapping, Outage, OutageKind, Plant, Sink, Summary,
    cancelled::{CANCELLED, is_cancelled, refuse_unused_cancellations},
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
    time::{OPEN_END, is_open_end, utc},
};

const SIGNALS: &[ColumnSpec] = &[
    ColumnSpec::new("outage_id", Unit::None, &["id", "reference", "event_id"]),
    ColumnSpec::new("site_id", Unit::None, &["site"]),
    ColumnSpec::new("asset_id", Unit::None, &["asset", "turbine"]),
    ColumnSpec::new("kind", Unit::None, &["type"]),
    ColumnSpec::new("start", Unit::None, &["start_at", "starts_at", "start_time", "from", "interval_start"]),
    ColumnSpec::new("end", Unit::None, &["end_at", "ends_at", "end_time", "to", "until", "interval_end"]),
    ColumnSpec::new("available_mw", Unit::Electric("mw", 1e3), &["available_capacity_mw", "limit_mw"]),
    ColumnSpec::new("available_kw", Unit::Electric("kw", 1.0), &["available_capacity_kw", "limit_kw"]),
    ColumnSpec::new("known_at", Unit::None, &["published_at", "announced_at", "updated_at", "known"]),
    CANCELLED,
];
const KINDS: &[(&str, OutageKind)] = &[
    ("outage", OutageKind::Outage),
    ("limit", OutageKind::Limit),
    ("planned", OutageKind::Outage),
    ("unplanned", OutageKind::Outage),
    ("forced", OutageKind::Outage),
    ("maintenance", OutageKind::Outage),
    ("export limit", OutageKind::Limit),
    ("curtailment", OutageKind::Limit),
];

/// Streams a CSV or Parquet file of outages into `sink`. A file with only a header holds none.
pub fn read_outages(
    path: &Path,
    mapping: &Mapping,
    plants: &[Plant],
    assets: &KnownAssets,
    sink: &mut dyn Sink<Outage>,
) -> Result<Summary, Error> {
    let sites = Ids::new("a site", plants.iter().map(|plant| plant.site_id.as_str()), mapping);
    let asset_ids = Ids::new("an asset", assets.keys().map(String::as_str), mapping);
    let table = Table::open(path, mapping, ColumnSpec::headers(SIGNALS, mapping))?;
    let mut columns = Columns::new(&table, SIGNALS, mapping).map_err(|cause| table.refuse(cause))?;
    let layout = Layout::new(&mut columns, mapping, sites, asset_ids).map_err(|cause| table.refuse(cause))?;
    if layout.cancelled.is_none() {
        refuse_unused_cancellations(&table, &columns)?;
    }
    let times: Vec<Column> = [layout.start, layout.end].into_iter().chain(layout.known_at).collect();
    let cells = Cells::survey(&table, mapping, None, &times, &[layout.available])?;
    let mut summary = Summary::default();
    summary.note("format", table.describe());
    columns.describe(&mut summary);
    cells.describe(&mut summary);
    let mut open_ended = 0;
    table.read(&columns, sink, &mut summary, |row, sink, summary| {
        let outage = layout.outage(row, &cells, mapping)?;
        check_capacity(&outage, plants, assets).map_err(|problem| cells.fault(layout.available, problem))?;
        let is_open = outage.end == OPEN_END;
        open_ended += u64::from(is_open && !outage.cancelled);
        summary.count(outage.start, if is_open { outage.start } else { outage.end });
        summary.ids.extend(outage.asset_id.clone().or(outage.site_id.clone()));
        sink.record(outage).map_err(Fault::Sink)
    })?;
    if summary.bad_rows > 0 {
        table.require_records(&summary)?;
    }
    // Warn, because a mistyped year cannot be told from a placeholder such as 9999.
    if open_ended > 0 {
        summary.warnings.push(format!(
            "rows with no end, or one after 2099, hold until further notice: {open_ended} of {}",
            summary.records
        ));
    }
    Ok(summary)
}

/// Rejects a row whose available power exceeds the capacity. It would restrict nothing, so its unit or its target
/// must be wrong.
fn check_capacity(outage: &Outage, plants: &[Plant], assets: &KnownAssets) -> Result<(), String> {
    let target = match outage.asset_id.as_deref() {
        Some(id) => assets.get(id).map(|&kw| (id, kw)),
        None => (plants.iter().map(|plant| (plant.site_id.as_str(), plant.capacity_kw)))
            .find(|(id, _)| outage.site_id.as_deref() == Some(*id)),
    };
    match target {
        // Full capacity may have been rounded up.
        Some((id, kw)) if !outage.cancelled && outage.available_mw * 1e3 > 1.01 * kw => Err(format!(
            "{} MW is more than the {} MW that {id} has; if the column is in kW, give --column available_kw=HEADER",
            outage.available_mw,
            kw.round() / 1e3
        )),
        _ => Ok(()),
    }
}

struct Layout {
    sites: Ids,
    assets: Ids,
    site: Option<IdSource>,
    asset: Option<IdSource>,
    id: Option<Column>,
    kind: Option<Column>,
    start: Column,
    end: Column,
    available: Column,
    known_at: Option<Column>,
    cancelled: Option<Column>,
}

impl Layout {
    fn new(columns: &mut Columns<'_>, mapping: &Mapping, sites: Ids, assets: Ids) -> Result<Self, Cause> {
        let site = IdSource::new(columns, "site_id", "--site", mapping.site.as_deref(), &sites)?;
        let asset = IdSource::new(columns, "asset_id", "--asset", mapping.asset.as_deref(), &assets)?;
        if site.is_none() && asset.is_none() {
            return Err(
                columns.missing("the site or asset", "--site ID, --asset ID or --column site_id=HEADER")
            );
        }
        let known_at = columns.find("known_at")?;
        match (known_at, mapping.known_at) {
            (None, None) => {
                return Err(
                    columns.missing("when it became known", "--known-at TIME or --column known_at=HEADER")
                );
            }
            (Some(column), Some(_)) => {
                return Err(Cause::FlagAndColumn { flag: "--known-at", header: columns.name(column) });
            }
            _ => {}
        }
        Ok(Self {
            id: columns.find("outage_id")?,
            kind: columns.find("kind")?,
            start: columns
                .find("start")?
                .ok_or_else(|| columns.missing("the start", "--column start=HEADER"))?,
            end: columns.find("end")?.ok_or_else(|| columns.missing("the end", "--column end=HEADER"))?,
            available: columns
                .find_any(&["available_mw", "available_kw"])?
                .ok_or_else(|| columns.missing("the power left available", "--column available_mw=HEADER"))?,
            cancelled: columns.find("cancelled")?,
            sites,
            assets,
            site,
            asset,
            known_at,
        })
    }

    fn outage(&self, row: &Row<'_>, cells: &Cells<'_>, mapping: &Mapping) -> Result<Outage, Fault> {
        let filled = |column: Option<Column>| column.filter(|column| !row.cell(column.index).is_empty());
        let text = |column: Column| row.cell(column.index).text();
        let id_from = |source: Option<IdSource>, ids: &Ids| {
            let source =
                source.filter(|source| !matches!(source, IdSource::Column(at) if row.cell(*at).is_empty()));
            source.map(|source| source.of(row, ids).map(|index| ids.id(index).clone())).transpose()
        };
        let (site_id, asset_id) = (id_from(self.site, &self.sites)?, id_from(self.asset, &self.assets)?);
        let Some(target) = asset_id.clone().or(site_id.clone()) else {
            return Err(Fault::Row("the row names neither a site nor an asset".to_owned()));
        };
        let kind = match filled(self.kind) {
            Some(column) => word(&text(column), KINDS).map_err(|error| cells.fault(column, error))?,
            None => OutageKind::Outage,
        };
        let cancelled = is_cancelled(row, cells, self.cancelled)?;
        // A time in the hour that repeats when clocks go back is read cautiously: the earlier start, the later end
        // and the later `known_at`.
        let instants = |column| cells.written(row, column).map(|time| cells.instants(time));
        let known_at = match self.known_at {
            Some(column) => utc(instants(column)?.latest()?),
            None => mapping.known_at.unwrap_or_default(),
        };
        let given_id = filled(self.id).map(|column| text(column).into_owned());
        let (start, end) = if cancelled && given_id.is_some() && filled(Some(self.start)).is_none() {
            (known_at, known_at)
        } else {
            let start = instants(self.start)?.earliest()?;
            let end = match instants(self.end) {
                Err(Fault::Row(_)) if is_open_end(row.cell(self.end.index)) => OPEN_END.timestamp(),
                end => end?.latest()?,
            };
            if end <= start {
                return Err(
                    cells.fault(self.end, "is not after the start; leave it empty if there is no end yet")
                );
            }
            (utc(start), utc(end))
        };
        let available_mw = match cells.number(row, Some(self.available))? {
            Some(kw) if kw >= 0.0 => kw.round() / 1e3,
            None if cancelled => 0.0,
            _ => return Err(cells.fault(self.available, "must be a number from 0 up")),
        };
        let outage_id = given_id.unwrap_or_else(|| format!("{target}/{}/{start:?}", kind.as_str()));
        Ok(Outage { outage_id, site_id, asset_id, kind, start, end, available_mw, known_at, cancelled })
    }
}
