use chrono::{DateTime, Utc};
use gatecast_intake::*;
use tempfile::NamedTempFile;

pub fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// A mapping from profile keys, separated by semicolons.
pub fn mapping(keys: &str) -> Mapping {
    gatecast_files::config::parse(&keys.replace(';', "\n"), "profile").unwrap()
}

pub fn assets() -> KnownAssets {
    [("T1".to_owned(), 2000.0), ("T2".to_owned(), 2000.0)].into()
}

pub fn plants() -> [Plant; 1] {
    [Plant { site_id: "hill".to_owned(), capacity_kw: 4000.0, asset_ids: assets().into_keys().collect() }]
}

pub fn site(id: &str, kind: SiteKind, latitude: f64, longitude: f64) -> SiteLocation {
    SiteLocation { id: id.to_owned(), latitude, longitude, kind, offshore: false }
}

pub fn telemetry(content: impl AsRef<[u8]>, keys: &str) -> Result<Collected<Telemetry>, Error> {
    let mut rows = Collected::default();
    read_telemetry(file(content).path(), &mapping(keys), &assets(), &mut rows)?;
    Ok(rows)
}

/// Each record as `asset start minutes kW`, sorted. No row may be bad.
#[track_caller]
pub fn power(content: impl AsRef<[u8]>, keys: &str) -> Vec<String> {
    let rows = telemetry(content, keys).unwrap();
    assert_eq!(rows.bad_rows, []);
    let describe = |row: &Telemetry| {
        let minutes = (row.interval_end - row.interval_start).num_minutes();
        let kw = row.values.power_kw.map_or("-".to_owned(), |kw| format!("{kw:.1}"));
        format!("{} {} {minutes} {kw}", row.asset_id, row.interval_start.format("%F %R"))
    };
    let mut lines: Vec<String> = rows.records.iter().map(describe).collect();
    lines.sort();
    lines
}

#[track_caller]
pub fn assert_says(error: impl ToString, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// A step's further fields and then its extras, as `name=value` to two decimals.
pub fn further(step: &WeatherStep) -> String {
    let fields = WeatherField::ALL.into_iter().filter(|field| field.is_further());
    let values =
        fields.filter_map(|field| Some((field.name(), step.values[field]?))).chain(step.extras.iter());
    values
        .map(|(name, value)| format!("{name}={}", (value * 100.0).round() / 100.0))
        .collect::<Vec<_>>()
        .join(" ")
}

/// What the first release would have read.
pub fn main_fields(steps: &[WeatherStep]) -> Vec<Weather> {
    steps.iter().cloned().map(Weather::from).collect()
}

/// Each line holds its part, and there are no others.
#[track_caller]
pub fn assert_lines(lines: &[String], parts: &[&str]) {
    let agree = lines.len() == parts.len() && lines.iter().zip(parts).all(|(line, part)| line.contains(part));
    assert!(agree, "{lines:#?}");
}

/// Like [`power`], for files that are read together with a whole profile. It gives every signal, with a coverage that is
/// below 1, and then the warnings.
#[track_caller]
pub fn measured(files: &[&str], keys: &str) -> Result<(Vec<String>, Vec<String>), Error> {
    let profile: Profile = gatecast_files::config::parse(&keys.replace(';', "\n"), "profile").unwrap();
    let (assets, mut rows, mut warnings) = (assets(), Collected::default(), Vec::new());
    let mut reader = TelemetryFiles::new(&profile.mapping, &assets, &[]).with_logger(profile.logger.clone());
    for text in files {
        warnings.extend(reader.read_measurements(file(text).path(), &mut rows)?.warnings);
    }
    assert_eq!(rows.bad_rows, []);
    let mut last = std::collections::BTreeMap::new();
    for (row, signal) in rows.records.iter().flat_map(|row| Signal::ALL.map(|signal| (row, signal))) {
        let place = format!("{} {} {}", row.asset_id, signal.name(), row.interval_start.format("%R"));
        let share = if row.coverage < 1.0 { format!(" of {}", row.coverage) } else { String::new() };
        match row.values[signal] {
            Some(value) => drop(last.insert(place, format!("{}{share}", (value * 100.0).round() / 100.0))),
            None if signal == Signal::PowerKw && row.states_power => {
                _ = last.entry(place).or_insert("-".into());
            }
            None => {}
        }
    }
    Ok((last.into_iter().map(|(place, value)| format!("{place} {value}")).collect(), warnings))
}
