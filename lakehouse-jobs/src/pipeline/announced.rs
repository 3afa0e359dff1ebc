//! Reads prices and batteries' plans into the forecasting crate's lists of announced values.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use gatecast_forecast::detailed::Announced;
use gatecast_lake::{ByText, Filter, PassOver, Row, Span, Text, Time, if_exists};

use super::inputs::{BySite, by_site};
use crate::Result;
use crate::job::Job;
use crate::tables::{BatteryPlan, Price};

/// What [`Announced`] allows. The day on which the clocks go back is longer.
const LONGEST: TimeDelta = TimeDelta::days(1);

struct Landed {
    value: Announced,
    /// When it landed, and its line.
    order: (Time, i64),
}

/// The prices that overlap `span`, by the id of each market that has a site.
pub(crate) fn day_ahead_prices(job: &Job, span: Span, files: PassOver) -> Result<ByText<Vec<Announced>>> {
    day_ahead_prices_landed_by(job, span, files, Time::MAX_UTC)
}

pub(crate) fn day_ahead_prices_landed_by(
    job: &Job,
    span: Span,
    files: PassOver,
    landed_by: Time,
) -> Result<ByText<Vec<Announced>>> {
    read(job, span, files, landed_by, |row: Price| {
        let market = job.config.markets().iter().find(|market| *market.id == *row.market_id)?;
        let known_at = row.day_ahead_known_at(market);
        let value = Announced::new(row.delivery_start, row.delivery_end, row.day_ahead_price?, known_at);
        Some((row.market_id, Landed { value, order: (row.landed_at, row.line) }))
    })
}

/// The planned powers that overlap `span`, in MW.
pub(crate) fn plans(job: &Job, span: Span, files: PassOver) -> Result<BySite<Announced>> {
    plans_landed_by(job, span, files, Time::MAX_UTC)
}

pub(crate) fn plans_landed_by(
    job: &Job,
    span: Span,
    files: PassOver,
    landed_by: Time,
) -> Result<BySite<Announced>> {
    read(job, span, files, landed_by, |row: BatteryPlan| {
        let value = Announced::new(row.delivery_start, row.delivery_end, row.power_mw, row.counts_from());
        Some((row.site_id, Landed { value, order: (row.landed_at, row.line) }))
    })
}

fn read<R: Row>(
    job: &Job,
    span: Span,
    files: PassOver,
    landed_by: Time,
    place: impl Fn(R) -> Option<(Text, Landed)> + Sync,
) -> Result<ByText<Vec<Announced>>> {
    let Some(table) = if_exists(job.lake.table::<R>())? else { return Ok(ByText::default()) };
    let place = |row| place(row).filter(|(_, landed)| landed.order.0 <= landed_by);
    let landed = by_site(&table.passing_over(files), &Filter::during(span), place)?;
    Ok(landed.into_iter().map(|(id, landed)| (id, in_order(landed))).collect())
}

/// A list sorted by start cannot also keep the order of landing where intervals differ in length. So of values that
/// were known at once, each is cut down to what no later one covers.
fn in_order(mut landed: Vec<Landed>) -> Vec<Announced> {
    landed.sort_by_key(|one| (one.value.known_at, one.order));
    let mut list = Vec::with_capacity(landed.len());
    for known_at_once in landed.chunk_by(|a, b| a.value.known_at == b.value.known_at) {
        let mut covered = BTreeMap::new();
        for Landed { value, .. } in known_at_once.iter().rev() {
            for (start, end) in uncovered(&covered, value) {
                covered.insert(start, end);
                list.push(Announced::new(start, end, value.value, value.known_at));
            }
        }
    }
    list.sort_by_key(|value| (value.start, value.known_at));
    list
}

/// The parts of `value` outside the `covered` stretches, which do not overlap. None is longer than [`LONGEST`].
fn uncovered(covered: &BTreeMap<Time, Time>, value: &Announced) -> Vec<(Time, Time)> {
    let (mut parts, mut from) = (Vec::new(), value.start);
    while from < value.end {
        match covered.range(..=from).next_back().filter(|(_, end)| **end > from) {
            Some((_, end)) => from = *end,
            None => {
                let next_covered = covered.range(from..).next().map_or(value.end, |(start, _)| *start);
                let to = next_covered.min(value.end).min(from + LONGEST);
                parts.push((from, to));
                from = to;
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::clock::Clock;
    use crate::ingest::import::{Files, Mode, import_plans, import_prices};

    const CONFIG: &str = "[lake]\nuri = 'lake'\n[[market]]\nid = 'de'\ntimezone = 'Europe/Berlin'\n\
        period_minutes = 15\n[[site]]\nid = 'store'\nkind = 'battery'\nmarket = 'de'\nlatitude = 52\n\
        longitude = 13\ncapacity_mw = 4\n";

    fn time(text: &str) -> Time {
        format!("2026-{text}:00Z").parse().unwrap()
    }

    /// Imports each file at its time, and gives what is then read as start, end, value and when it was known.
    fn after(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let (config_path, paths) = (folder.path().join("gatecast.toml"), [folder.path().join("file.csv")]);
        std::fs::write(&config_path, CONFIG).unwrap();
        let config = Config::load(config_path).unwrap();
        let lake = config.open_lake().unwrap();
        for (now, text) in files {
            std::fs::write(&paths[0], format!("delivery_start,delivery_end,{text}\n")).unwrap();
            let job = Job::new(&config, &lake, Clock::replaying(time(now)));
            let files =
                Files { paths: &paths, mapping: &Default::default(), mode: Mode::Once, progress: &|_| {} };
            if text.contains("power_mw") {
                import_plans(&job, &files)
            } else {
                import_prices(&job, &files, None)
            }
            .unwrap();
        }
        let lake = config.open_lake().unwrap().read_only();
        let job = Job::new(&config, &lake, Clock::LIVE);
        let mut prices = day_ahead_prices(&job, Span::ALWAYS, PassOver::Nothing).unwrap();
        let mut plans = plans(&job, Span::ALWAYS, PassOver::Nothing).unwrap();
        let text = |time: Time| time.format("%d %H:%M").to_string();
        let all = prices.remove("de").into_iter().chain(plans.remove("store")).flatten();
        all.map(|one| format!("{}-{} {} @{}", text(one.start), text(one.end), one.value, text(one.known_at)))
            .collect()
    }

    #[test]
    fn a_lake_without_the_tables_has_no_prices_and_no_plans() {
        assert_eq!(after(&[]), [""; 0]);
    }

    #[test]
    fn a_later_price_prevails_at_any_resolution_and_imbalance_prices_erase_nothing() {
        let found = after(&[
            (
                "06-10T00:00",
                "day_ahead_price\n2026-06-02T10:15Z,2026-06-02T10:30Z,1\n2026-06-02T11:00Z,2026-06-02T12:00Z,2",
            ),
            ("06-11T00:00", "day_ahead_price\n2026-06-02T10:00Z,2026-06-02T11:30Z,-3"),
            ("06-12T00:00", "imbalance_price\n2026-06-02T10:00Z,2026-06-02T12:00Z,99"),
        ]);
        assert_eq!(found, ["02 10:00-02 11:30 -3 @01 11:00", "02 11:30-02 12:00 2 @01 11:00"]);
    }

    #[test]
    fn a_price_counts_from_its_known_at_or_from_an_early_landing() {
        let found = after(&[
            ("06-01T10:45", "day_ahead_price\n2026-06-01T22:00Z,2026-06-01T23:00Z,1"),
            (
                "06-10T00:00",
                "day_ahead_price,known_at\n2026-06-01T22:00Z,2026-06-01T23:00Z,2,2026-06-01T15:00Z",
            ),
        ]);
        assert_eq!(found, ["01 22:00-01 23:00 1 @01 10:45", "01 22:00-01 23:00 2 @01 15:00"]);
    }

    #[test]
    fn a_day_of_25_hours_is_cut_in_two() {
        let found = after(&[("11-01T00:00", "day_ahead_price\n2026-10-24T22:00Z,2026-10-25T23:00Z,7")]);
        assert_eq!(found, ["24 22:00-25 22:00 7 @24 11:00", "25 22:00-25 23:00 7 @24 11:00"]);
    }

    #[test]
    fn a_plan_counts_from_its_landing_or_its_start() {
        let plan = "site_id,power_mw\n2026-06-02T10:00Z,2026-06-02T11:00Z,store,-4\n2026-06-02T18:00Z,2026-06-02T19:00Z,store,3";
        let found = after(&[("06-02T12:00", plan)]);
        assert_eq!(found, ["02 10:00-02 11:00 -4 @02 10:00", "02 18:00-02 19:00 3 @02 12:00"]);
    }
}
