//! What batteries are planned to do.

use std::{
    collections::BTreeMap,
    fmt,
    path::Path,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, Utc};

use crate::{
    Error, Mapping, Sink, Summary,
    deliveries::{Delivery, DeliveryFile, TIMES},
    ids::{IdSource, Ids},
    table::{ColumnSpec, Columns, Table, Unit},
};

static COLUMNS: LazyLock<Vec<ColumnSpec>> = LazyLock::new(|| {
    let own = [
        ColumnSpec::new("site_id", Unit::None, &["site", "battery"]),
        ColumnSpec::new("power_mw", Unit::Electric("mw", 1e3), &["plan_mw"]),
        ColumnSpec::new("power_kw", Unit::Electric("kw", 1.0), &["plan_kw"]),
    ];
    own.into_iter().chain(TIMES).collect()
});

/// Full power may have been rounded up.
const GREATEST_SHARE: f64 = 1.01;

/// A battery's planned mean power over `[delivery_start, delivery_end)`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PlannedPower {
    pub site_id: Arc<str>,
    pub delivery_start: DateTime<Utc>,
    pub delivery_end: DateTime<Utc>,
    /// Export is positive, and charging negative.
    pub power_mw: f64,
    pub known_at: Option<DateTime<Utc>>,
    /// The line of a CSV file or the row of a Parquet file, from 1.
    pub line: u64,
}

impl fmt::Display for PlannedPower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { site_id, delivery_start, delivery_end, power_mw, .. } = self;
        write!(f, "{site_id} {delivery_start:?} to {delivery_end:?} power_mw={power_mw}")?;
        self.known_at.map_or(Ok(()), |known_at| write!(f, " known_at={known_at:?}"))
    }
}

/// Streams a CSV or Parquet file of plans into `sink`. `batteries` has each battery's capacity in kW.
pub fn read_plans(
    path: &Path,
    mapping: &Mapping,
    batteries: &BTreeMap<String, f64>,
    sink: &mut dyn Sink<PlannedPower>,
) -> Result<Summary, Error> {
    let ids = Ids::new("a battery", batteries.keys().map(String::as_str), mapping);
    let capacities_kw = Vec::from_iter(batteries.values().copied());
    let table = Table::open(path, mapping, ColumnSpec::headers(&COLUMNS, mapping))?;
    let refuse = |cause| table.refuse(cause);
    let mut columns = Columns::new(&table, &COLUMNS, mapping).map_err(refuse)?;
    let owner = IdSource::new(&mut columns, "site_id", "--site", mapping.site.as_deref(), &ids)
        .map_err(refuse)?
        .ok_or_else(|| refuse(columns.missing("the battery", "--site ID or --column site_id=HEADER")))?;
    let power = (columns.find_any(&["power_mw", "power_kw"]).map_err(refuse)?)
        .ok_or_else(|| refuse(columns.missing("the power", "--column power_mw=HEADER (or power_kw)")))?;
    let file =
        DeliveryFile { table: &table, columns, mapping, owner, ids: &ids, numbers: vec![power], issue: None };
    file.read(sink, |row, cells, Delivery { owner, start, end, known_at }| {
        let kw = cells.number(row, Some(power))?;
        let kw = kw.ok_or_else(|| cells.fault(power, "is empty; write 0 for a battery that rests"))?;
        let (site_id, power_mw) = (ids.id(owner).clone(), (kw * 1e3).round() / 1e6);
        if kw.abs() > GREATEST_SHARE * capacities_kw[owner] {
            let capacity_mw = capacities_kw[owner].round() / 1e3;
            let problem = format!(
                "{power_mw} MW is beyond the {capacity_mw} MW that {site_id} has; if the column is in kW, give \
                 --column power_kw=HEADER"
            );
            return Err(cells.fault(power, problem));
        }
        Ok(PlannedPower { site_id, delivery_start: start, delivery_end: end, power_mw, known_at, line: row.line() })
    })
}
