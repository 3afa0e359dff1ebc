//! Decides which column holds which signal, and in what unit.

use std::collections::BTreeSet;

use gatecast_files::sheet::fold;
use gatecast_wire::signals::{self, Signal};

use super::Table;
use crate::{
    Mapping, Summary,
    error::{Cause, listed},
};

/// Something that a column can hold: a measurement, a time or an id. Flags and messages call all of these signals.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ColumnSpec {
    pub name: &'static str,
    /// Other headers that mean it, when no column has its own name.
    pub synonyms: &'static [&'static str],
    pub unit: Unit,
}

impl ColumnSpec {
    pub const fn new(name: &'static str, unit: Unit, synonyms: &'static [&'static str]) -> Self {
        Self { name, synonyms, unit }
    }

    /// The names by which to recognise a header line.
    pub fn headers(signals: &[Self], mapping: &Mapping) -> Vec<String> {
        let own = signals.iter().flat_map(|signal| signal.synonyms.iter().chain([&signal.name]));
        own.map(|&name| name.to_owned()).chain(mapping.columns.values().cloned()).collect()
    }
}

impl From<Signal> for ColumnSpec {
    fn from(signal: Signal) -> Self {
        let unit = match signal.unit() {
            signals::Unit::Kilowatts => Unit::Electric("kw", 1.0),
            signals::Unit::MetresPerSecond => Unit::Speed,
            signals::Unit::WattsPerSquareMetre => Unit::Irradiance,
            signals::Unit::Celsius => Unit::Temperature,
            signals::Unit::Fraction => Unit::Fraction,
            _ => Unit::None,
        };
        Self::new(signal.name(), unit, signal.aliases())
    }
}

/// Which units a header may state, and so how its values are converted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    /// Values are taken as they are.
    None,
    /// A power or energy unit, and its size in kW or kWh.
    Electric(&'static str, f64),
    Speed,
    Temperature,
    Pressure,
    Irradiance,
    Fraction,
    /// A percentage that is kept as a fraction.
    Percent,
    /// A percentage that is kept as one.
    Percentage,
    Bearing,
    WaterMm,
    FreshSnowCm,
    Metres,
}

impl Unit {
    /// The scale and offset to our unit from the one that the file states. `None` if they conflict.
    pub fn conversion(self, stated: &str) -> Option<(f64, f64)> {
        let scale = match (self, fold(stated).as_str()) {
            (Self::Electric(own, _), unit @ ("w" | "kw" | "mw" | "wh" | "kwh" | "mwh")) if unit != own => {
                return None;
            }
            (Self::Electric(_, size), _) => size,
            (Self::Speed, "kmh" | "kph") => 1.0 / 3.6,
            (Self::Speed, "mph") => 0.447_04,
            (Self::Speed, "kn" | "kt" | "kts" | "knots") => 1852.0 / 3600.0,
            (Self::Temperature, "k") => return Some((1.0, -273.15)),
            (Self::Temperature, "f" | "degf") => return Some((5.0 / 9.0, -160.0 / 9.0)),
            (Self::Pressure, "pa") => 0.01,
            (Self::Pressure, "kpa") => 10.0,
            (Self::Irradiance, "kwm2") => 1000.0,
            (Self::Irradiance, "jm2" | "kjm2" | "mjm2" | "jcm2") => {
                return None;
            }
            (Self::Percent, _) | (Self::Fraction, "percent" | "pct") => 0.01,
            (Self::Fraction, _) if stated == "%" => 0.01,
            _ => 1.0,
        };
        Some((scale, 0.0))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Column {
    pub index: usize,
    pub signal: &'static ColumnSpec,
    pub scale: f64,
    pub offset: f64,
}

/// Matches one file's columns to signals, and remembers which are taken.
pub(crate) struct Columns<'a> {
    table: &'a Table,
    signals: &'static [ColumnSpec],
    /// A signal that the user names has its own unit, whatever the header states.
    trust_units: bool,
    /// Signal names with the headers that the user gave them.
    mapped: Vec<(&'static str, &'a str)>,
    claimed: Vec<Column>,
    /// Columns that a row may lack, as when its empty cells at the end are left off.
    optional: Vec<Column>,
}

impl<'a> Columns<'a> {
    pub fn new(
        table: &'a Table,
        signals: &'static [ColumnSpec],
        mapping: &'a Mapping,
    ) -> Result<Self, Cause> {
        let mut mapped = Vec::new();
        for (name, header) in &mapping.columns {
            let wanted = fold(name);
            let signal = signals.iter().find(|signal| fold(signal.name) == wanted);
            let signal =
                signal.or_else(|| signals.iter().find(|s| s.synonyms.iter().any(|s| fold(s) == wanted)));
            let signal = signal.ok_or_else(|| Cause::UnknownSignal {
                signal: name.clone(),
                allowed: signals.iter().map(|signal| signal.name).collect::<Vec<_>>().join(", "),
            })?;
            mapped.push((signal.name, header.as_str()));
        }
        let trust_units = mapping.trust_units;
        Ok(Self { table, signals, trust_units, mapped, claimed: Vec::new(), optional: Vec::new() })
    }

    /// Forgets the headers that the user gave, where `keep` says so of a signal, its header and whether a column has it.
    pub fn retain_mapped(&mut self, keep: impl Fn(&str, &str, bool) -> bool) {
        self.mapped.retain(|(signal, header)| keep(signal, header, !self.table.meant_by(header).is_empty()));
    }

    /// The last resort for a file in which no column is called the time.
    pub fn find_unnamed_time(&mut self) -> Result<Option<Column>, Cause> {
        let found =
            self.table.unnamed_time().filter(|index| self.used().all(|column| column.index != *index));
        self.claim("time", found.as_slice())
    }

    pub fn mapped(&self, signal: &str) -> Option<&'a str> {
        self.mapped.iter().find(|(name, _)| *name == signal).map(|(_, header)| *header)
    }

    pub fn name(&self, column: Column) -> String {
        self.table.header.names[column.index].clone()
    }

    /// The column that the user named for a signal or, failing that, whose header says so.
    pub fn find(&mut self, signal: &str) -> Result<Option<Column>, Cause> {
        self.claim(signal, &self.candidates(signal)?)
    }

    pub fn has(&self, signal: &str) -> bool {
        self.candidates(signal).is_ok_and(|found| !found.is_empty())
    }

    /// Like [`Self::find`], for a further weather field.
    pub fn find_optional(&mut self, signal: &str) -> Result<Option<Column>, Cause> {
        let conversion = |unit: Unit, stated: &str| Some((unit.known_scale(stated)?, 0.0));
        let column = self.column(signal, &self.candidates(signal)?, conversion)?;
        self.optional.extend(column);
        Ok(column)
    }

    /// Takes a column whose values need no conversion, and which a row may lack.
    pub fn take_optional(&mut self, signal: &'static ColumnSpec, index: usize) -> Column {
        let column = Column { index, signal, scale: 1.0, offset: 0.0 };
        self.optional.push(column);
        column
    }

    fn candidates(&self, signal: &str) -> Result<Vec<usize>, Cause> {
        if let Some(header) = self.mapped(signal) {
            let found = self.table.meant_by(header);
            return if found.is_empty() { Err(self.no_such_column(header)) } else { Ok(found) };
        }
        let Some(own) = self.signals.iter().find(|own| own.name == signal) else { return Ok(Vec::new()) };
        let taken: Vec<usize> =
            self.mapped.iter().flat_map(|(_, header)| self.table.meant_by(header)).collect();
        for name in [&own.name].into_iter().chain(own.synonyms) {
            let mut found = self.table.matching(name);
            found.retain(|index| !taken.contains(index) && self.used().all(|column| column.index != *index));
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    fn used(&self) -> impl Iterator<Item = &Column> {
        self.claimed.iter().chain(&self.optional)
    }

    /// The first of several signals that has a column. Those that the user named come first.
    pub fn find_any(&mut self, signals: &[&str]) -> Result<Option<Column>, Cause> {
        let named: Vec<&str> =
            signals.iter().copied().filter(|signal| self.mapped(signal).is_some()).collect();
        for signal in if named.is_empty() { signals } else { &named } {
            if let Some(column) = self.find(signal)? {
                return Ok(Some(column));
            }
        }
        Ok(None)
    }

    pub fn find_header(&mut self, signal: &str, header: &str) -> Result<Option<Column>, Cause> {
        self.claim(signal, &self.table.matching_any_row(header))
    }

    /// The columns that the user may mean by `name`.
    pub fn matching(&self, name: &str) -> Vec<usize> {
        self.table.meant_by(name)
    }

    pub fn name_and_unit(&self, index: usize) -> (&'a str, &'a str) {
        self.table.name_and_unit(index)
    }

    fn claim(&mut self, signal: &str, found: &[usize]) -> Result<Option<Column>, Cause> {
        let column = self.column(signal, found, Unit::conversion)?;
        self.claimed.extend(column);
        Ok(column)
    }

    fn column(
        &self,
        signal: &str,
        found: &[usize],
        conversion: fn(Unit, &str) -> Option<(f64, f64)>,
    ) -> Result<Option<Column>, Cause> {
        let (Some(signal), Some(&index)) =
            (self.signals.iter().find(|own| own.name == signal), found.first())
        else {
            return Ok(None);
        };
        let header = self.table.full_name(index);
        if let Some(&other) = found.get(1) {
            return Err(Cause::TwoColumns {
                signal: signal.name,
                first: header,
                second: self.table.full_name(other),
            });
        }
        let unit = self.name_and_unit(index).1;
        let is_overruled = self.trust_units && self.mapped(signal.name).is_some();
        let converted =
            conversion(signal.unit, unit).or_else(|| conversion(signal.unit, "").filter(|_| is_overruled));
        let Some((scale, offset)) = converted else {
            return Err(Cause::WrongUnit { header, unit: unit.to_owned(), signal: signal.name });
        };
        Ok(Some(Column { index, signal, scale, offset }))
    }

    pub fn no_such_column(&self, header: &str) -> Cause {
        Cause::NoSuchColumn { header: header.to_owned(), columns: self.all_names() }
    }

    pub fn missing(&self, what: &'static str, remedy: &'static str) -> Cause {
        Cause::MissingColumn { what, remedy, columns: self.all_names() }
    }

    fn all_names(&self) -> String {
        const NAMED_IN_FULL: usize = 20;
        let names = self.table.header.names.iter().enumerate();
        let names = names.map(
            |(index, name)| if index < NAMED_IN_FULL { self.table.full_name(index) } else { name.clone() },
        );
        listed(Vec::from_iter(names).iter().map(String::as_str))
    }

    pub fn width_used(&self) -> usize {
        self.claimed.iter().map(|column| column.index + 1).max().unwrap_or(0)
    }

    pub fn describe(&self, summary: &mut Summary) {
        for signal in self.signals {
            let columns: Vec<&Column> = self.used().filter(|c| c.signal.name == signal.name).collect();
            if let Some(first) = columns.first() {
                let names =
                    listed(columns.iter().map(|column| self.table.header.names[column.index].as_str()));
                let unit = self.name_and_unit(first.index).1;
                let converted = (first.scale, first.offset) != (1.0, 0.0) && !unit.is_empty();
                summary.note(
                    signal.name,
                    if converted { format!("{names}, converted from {unit}") } else { names },
                );
            }
        }
        let unused = self.unused();
        if !unused.is_empty() {
            summary.note("not used", listed(unused.into_iter().map(|(_, name)| name)));
        }
    }

    /// The index and header of each column that holds no signal.
    pub fn unused(&self) -> Vec<(usize, &'a str)> {
        let used: BTreeSet<usize> = self.used().map(|column| column.index).collect();
        let names = self.table.header.names.iter().map(String::as_str).enumerate();
        names.filter(|(at, name)| !used.contains(at) && !name.is_empty()).collect()
    }
}
