//! Weather runs from native files and vendors' tables.

mod further;
mod restamp;

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    path::Path,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, TimeDelta, Utc};

use self::{
    further::{FurtherColumns, extra_name},
    restamp::Restamp,
};
use crate::{
    Error, Extras, Mapping, Sink, SiteLocation, Stamp, Summary,
    WeatherField::{self, WindDirectionDeg, WindSpeedMs},
    WeatherStep, WeatherValues,
    error::{Cause, Fault},
    grib,
    ids::{IdSource, Ids},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
    time::{HOUR, MINUTE, Openings, Spacing, WallClock, utc},
    wind,
};

const RUN_AND_TIMES: &[ColumnSpec] = &[
    ColumnSpec::new("site_id", Unit::None, &["site"]),
    ColumnSpec::new("model", Unit::None, &[]),
    ColumnSpec::new("init_at", Unit::None, &["init_time", "run", "run_time", "reference_time"]),
    ColumnSpec::new("available_at", Unit::None, &["published_at"]),
    ColumnSpec::new("valid_at", Unit::None, &[]),
    ColumnSpec::new("time", Unit::None, &["valid_time", "timestamp", "date_time"]),
    ColumnSpec::new("date", Unit::None, &[]),
    ColumnSpec::new("lead_hours", Unit::None, &[]),
];
/// What a file may say about the wind besides its speed and direction.
const WIND_PARTS: [ColumnSpec; 3] = [
    ColumnSpec::new("wind_u_ms", Unit::Speed, &[]),
    ColumnSpec::new("wind_v_ms", Unit::Speed, &[]),
    ColumnSpec::new("wind_height_m", Unit::None, &[]),
];

/// Every column that a weather file may have, in the order in which messages list them.
static COLUMNS: LazyLock<Vec<ColumnSpec>> = LazyLock::new(|| {
    let mut columns = RUN_AND_TIMES.to_vec();
    for field in WeatherField::ALL {
        let definition = field.definition();
        columns.push(ColumnSpec::new(definition.name, definition.unit, definition.aliases));
        if field == WindDirectionDeg {
            columns.extend(WIND_PARTS);
        }
    }
    columns
});

const MAX_LEAD_HOURS: f64 = 10_000.0;

/// Streams a CSV, Parquet or GRIB2 file into `sink`. For a run in several GRIB2 files, use [`grib::read_steps`].
pub fn read_weather(
    path: &Path,
    mapping: &Mapping,
    sites: &[SiteLocation],
    sink: &mut dyn Sink<WeatherStep>,
) -> Result<Summary, Error> {
    if grib::is_grib(path) {
        return grib::read_steps(&[path.to_owned()], mapping, sites, None, sink);
    }
    let sites = Ids::new("a wind or solar site", sites.iter().map(|site| site.id.as_str()), mapping);
    let (table, without_extras) = open(path, mapping)?;
    let mut columns = Columns::new(&table, &COLUMNS, &without_extras).map_err(|cause| table.refuse(cause))?;
    let layout = Layout::new(&mut columns, mapping, &sites).map_err(|cause| table.refuse(cause))?;
    let mut further = FurtherColumns::find(&mut columns, mapping);
    let times: Vec<Column> =
        [layout.init_at, layout.available_at, layout.valid_at].into_iter().flatten().collect();
    let fields = layout.fields.iter().map(|(_, column)| *column);
    let numbers: Vec<Column> =
        layout.wind.into_iter().flatten().chain(fields).chain(layout.lead_hours).collect();
    let cells = Cells::survey(&table, mapping, layout.date, &times, &numbers)?;
    let further_cells = cells.for_optional(&table, &further.columns())?;
    let mut reader = Reader {
        layout: &layout,
        cells: &cells,
        mapping,
        sites: &sites,
        clocks: BTreeMap::new(),
        openings: Openings::new(&table),
        model: "".into(),
    };
    let mut restamp = reader.restamp(&table, &columns, &mut further)?;
    let mut summary = Summary::default();
    summary.note("format", table.describe());
    columns.describe(&mut summary);
    cells.describe(&mut summary);
    let emit = |weather: WeatherStep, sink: &mut dyn Sink<WeatherStep>, summary: &mut Summary| {
        summary.count(weather.valid_at, weather.valid_at);
        summary.ids.insert(weather.site_id.clone());
        sink.record(weather)
    };
    let mut ready = Vec::new();
    table.read(&columns, sink, &mut summary, |row, sink, summary| {
        let mut weather = reader.weather(row)?;
        further.fill(&mut weather, row, &further_cells);
        match &mut restamp {
            Some(restamp) => restamp.add(weather, &mut ready, &mut further.left_out)?,
            None => ready.push(weather),
        }
        ready.drain(..).try_for_each(|weather| emit(weather, sink, summary)).map_err(Fault::Sink)
    })?;
    if let Some(restamp) = &mut restamp {
        for weather in restamp.drain(&mut further.left_out) {
            emit(weather, sink, &mut summary).map_err(Error::Sink)?;
        }
    }
    table.require_records(&summary)?;
    further.report(&mut summary);
    Ok(summary)
}

/// Whether a file's headers show further fields or extras. False also if it cannot be read.
pub fn has_further_weather(path: &Path, mapping: &Mapping) -> bool {
    if grib::is_grib(path) {
        return grib::has_further_fields(path);
    }
    open(path, mapping).is_ok_and(|(table, without_extras)| {
        Columns::new(&table, &COLUMNS, &without_extras)
            .is_ok_and(|mut columns| !FurtherColumns::find(&mut columns, mapping).columns().is_empty())
    })
}

/// Also gives the mapping without its extras, which are not among [`COLUMNS`].
fn open(path: &Path, mapping: &Mapping) -> Result<(Table, Mapping), Error> {
    // Further fields have no say in which line is the header, since a title may list them too.
    let is_main = |column: &ColumnSpec| WeatherField::further().all(|field| field.name() != column.name);
    let main: Vec<ColumnSpec> = COLUMNS.iter().copied().filter(is_main).collect();
    let table = Table::open(path, mapping, ColumnSpec::headers(&main, mapping))?;
    let mut without_extras = mapping.clone();
    without_extras.columns.retain(|signal, _| extra_name(signal).is_none());
    Ok((table, without_extras))
}

struct Layout {
    site: IdSource,
    model: Option<Column>,
    init_at: Option<Column>,
    available_at: Option<Column>,
    valid_at: Option<Column>,
    date: Option<Column>,
    lead_hours: Option<Column>,
    /// Speed, direction, u, v and height.
    wind: [Option<Column>; 5],
    /// The other main fields that the file has.
    fields: Vec<(WeatherField, Column)>,
    /// The column that gives a row's time: `valid_at` or `lead_hours`.
    time: Column,
    /// Which end of the step the time marks, for fields that cover a step. `None` if nothing says.
    step_stamp: Option<Stamp>,
}

impl Layout {
    fn new(columns: &mut Columns<'_>, mapping: &Mapping, sites: &Ids) -> Result<Self, Cause> {
        let site = IdSource::new(columns, "site_id", "--site", mapping.site.as_deref(), sites)?;
        let site = site.ok_or_else(|| columns.missing("the site", "--site ID or --column site_id=HEADER"))?;
        let mut column_or_flag = |signal, flag, is_given: bool, remedy| match columns.find(signal)? {
            None if !is_given => Err(columns.missing(signal, remedy)),
            Some(column) if is_given => Err(Cause::FlagAndColumn { flag, header: columns.name(column) }),
            column => Ok(column),
        };
        let model = column_or_flag("model", "--model", mapping.model.is_some(), "--model NAME")?;
        let remedy = "--init-at TIME or --column init_at=HEADER";
        let init_at = column_or_flag("init_at", "--init-at", mapping.init_at.is_some(), remedy)?;
        let remedy = "--available-after 6h (how long after its init time a run reaches you) or --column available_at=HEADER";
        let available_at =
            column_or_flag("available_at", "--available-after", mapping.available_after.is_some(), remedy)?;
        let date = columns.find("date")?;
        let valid_at = columns.find_any(&["valid_at", "time"])?;
        let lead_hours = if valid_at.is_none() { columns.find("lead_hours")? } else { None };
        let mut valid_at = valid_at.or(date.filter(|_| lead_hours.is_none()));
        if valid_at.or(lead_hours).is_none() {
            valid_at = columns.find_unnamed_time()?;
        }
        let time =
            valid_at.or(lead_hours).ok_or_else(|| columns.missing("the time", "--column time=HEADER"))?;
        let mut wind = [None; 5];
        let wind_names = [WindSpeedMs.name(), WindDirectionDeg.name()];
        for (column, name) in
            wind.iter_mut().zip(wind_names.into_iter().chain(WIND_PARTS.map(|part| part.name)))
        {
            *column = columns.find(name)?;
        }
        let mut fields = Vec::new();
        let is_other = |field: &WeatherField| !field.is_further() && !wind_names.contains(&field.name());
        for field in WeatherField::ALL.into_iter().filter(is_other) {
            fields.extend(columns.find(field.name())?.map(|column| (field, column)));
        }
        let [speed, _, u, v, height] = wind;
        let has_wind = speed.or(u.and(v)).is_some();
        if !has_wind && fields.is_empty() {
            return Err(
                columns.missing("weather", "--column wind_speed_ms=HEADER or --column ghi_wm2=HEADER")
            );
        }
        let is_native = time.signal.name == "valid_at";
        if has_wind && !is_native && height.is_none() && mapping.wind_height_m.is_none() {
            return Err(columns.missing("the wind's height", "--wind-height-m N"));
        }
        let step_stamp = mapping.stamp.or(is_native.then_some(Stamp::End));
        let layout = Self {
            site,
            model,
            init_at,
            available_at,
            valid_at,
            date,
            lead_hours,
            wind,
            fields,
            time,
            step_stamp,
        };
        if layout.has_field_over_step() && step_stamp.is_none() {
            return Err(Cause::NoStamp(columns.name(time)));
        }
        Ok(layout)
    }

    fn has_field_over_step(&self) -> bool {
        self.fields.iter().any(|(field, _)| field.is_over_step())
    }
}

struct Reader<'a> {
    layout: &'a Layout,
    cells: &'a Cells<'a>,
    mapping: &'a Mapping,
    sites: &'a Ids,
    /// By site, for the run that its last row was in.
    clocks: BTreeMap<usize, (DateTime<Utc>, WallClock)>,
    openings: Openings<'a>,
    /// The last row's model, to share its allocation.
    model: Arc<str>,
}

impl<'a> Reader<'a> {
    fn weather(&mut self, row: &Row<'_>) -> Result<WeatherStep, Fault> {
        let Self { layout, cells, mapping, sites, .. } = *self;
        let site = layout.site.of(row, self.sites)?;
        let model = layout.model.map(|column| row.cell(column.index).text());
        match model.as_deref().or(mapping.model.as_deref()).unwrap_or_default() {
            "" => return Err(Fault::Row("the model has no name".to_owned())),
            model if model != &*self.model => self.model = model.into(),
            _ => {}
        }
        // A time that occurs twice is read as the later one, so that a backtest cannot use a run too early.
        let instant = |column| Ok::<_, Fault>(utc(cells.instants(cells.written(row, column)?).latest()?));
        let init_at = layout.init_at.map(instant).transpose()?.or(mapping.init_at).unwrap_or_default();
        let available_at = match layout.available_at {
            Some(column) => Some(instant(column)?),
            None => mapping
                .available_after
                .and_then(|delay| init_at.checked_add_signed(TimeDelta::from_std(delay).ok()?)),
        };
        let available_at = available_at.filter(|&time| time >= init_at);
        let available_at =
            available_at.ok_or_else(|| Fault::Row("available_at is before init_at".to_owned()))?;
        let valid_at = match layout.valid_at {
            Some(column) => {
                let (run, clock) = self.clocks.entry(site).or_default();
                if *run != init_at {
                    (*run, *clock) = (init_at, WallClock::default());
                }
                cells.in_series(cells.written(row, column)?, clock, Stamp::Start, |zone| {
                    self.openings.take((site, init_at.timestamp()), zone, Stamp::Start, |row| {
                        let run = match layout.init_at {
                            Some(column) => cells.instants(cells.written(row, column).ok()?).latest().ok()?,
                            None => init_at.timestamp(),
                        };
                        Some(((layout.site.of(row, sites).ok()?, run), cells.written(row, column).ok()?.wall))
                    })
                })?
            }
            None => match cells.number(row, layout.lead_hours)? {
                Some(hours @ 0.0..=MAX_LEAD_HOURS) => {
                    init_at.timestamp() + (hours * HOUR as f64).round() as i64
                }
                _ => return Err(Fault::Row(format!("lead_hours must be from 0 to {MAX_LEAD_HOURS}"))),
            },
        };
        let (values, wind_height_m) = self.values(row)?;
        Ok(WeatherStep {
            site_id: self.sites.id(site).clone(),
            model: self.model.clone(),
            init_at,
            available_at,
            valid_at: utc(valid_at),
            wind_height_m,
            values,
            extras: Extras::default(),
        })
    }

    /// A row's main fields, and the height of its wind.
    fn values(&self, row: &Row<'_>) -> Result<(WeatherValues, Option<f64>), Fault> {
        let mut numbers = [None; 5];
        for (number, column) in numbers.iter_mut().zip(self.layout.wind) {
            *number = self.cells.number(row, column)?;
        }
        let [speed, direction, u, v, height] = numbers;
        let from_components = u.zip(v).map(|(u, v)| wind::speed_and_direction(u, v));
        let mut values = WeatherValues::from_fn(|_| None);
        values[WindSpeedMs] = speed.or(from_components.map(|wind| wind.0));
        values[WindDirectionDeg] = direction.or(from_components.map(|wind| wind.1));
        for &(field, column) in &self.layout.fields {
            values[field] = self.cells.number(row, Some(column))?;
        }
        // Weather has no later step that flags such values, and -999 or kelvins would go straight into a forecast.
        for field in WeatherField::ALL {
            let Some((value, allowed)) = values[field].zip(field.plausible()) else { continue };
            if !allowed.contains(&value) {
                let (name, (low, high)) = (field.name(), allowed.into_inner());
                return Err(Fault::Row(format!(
                    "{name} is {value}; allowed: {low} to {high}. State another unit in its header, in brackets"
                )));
            }
        }
        Ok((values, height.or(self.mapping.wind_height_m)))
    }

    /// `None` if no field has to move to the end of its step.
    fn restamp(
        &mut self,
        table: &'a Table,
        columns: &Columns<'_>,
        further: &mut FurtherColumns,
    ) -> Result<Option<Restamp>, Error> {
        let only_further = !self.layout.has_field_over_step();
        if only_further && !further.has_field_over_step() {
            return Ok(None);
        }
        let cause = match self.layout.step_stamp {
            Some(Stamp::End) => return Ok(None),
            Some(Stamp::Start) => match self.step(table)? {
                Some(seconds) => return Ok(Some(Restamp::new(TimeDelta::seconds(seconds), only_further))),
                None => Cause::NoInterval,
            },
            None => Cause::NoStamp(columns.name(self.layout.time)),
        };
        if !only_further {
            return Err(table.refuse(cause));
        }
        further.leave_out_fields_over_step(&cause);
        Ok(None)
    }

    /// The seconds between a run's steps, if the flags or the rows show it.
    fn step(&mut self, table: &'a Table) -> Result<Option<i64>, Error> {
        if let Some(minutes) = self.mapping.interval_minutes.filter(|&minutes| minutes > 0) {
            return Ok(Some(i64::from(minutes) * MINUTE));
        }
        let (mut spacing, mut rows) = (Spacing::default(), 0);
        table.scan(|row, _| {
            match self.weather(row) {
                Ok(weather) => {
                    spacing.add(weather.init_at.timestamp() as usize, weather.valid_at.timestamp())
                }
                Err(Fault::File(cause)) => return Err(table.refuse_line(row.line(), *cause)),
                Err(_) => {}
            }
            rows += 1;
            Ok(if rows < Spacing::SAMPLE_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        self.clocks.clear();
        self.openings = Openings::new(table);
        Ok(spacing.usual_step())
    }
}
