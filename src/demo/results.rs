//! What the replay left in gold, read back as a trader would.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use gatecast_forecast::lead_bucket;
use gatecast_jobs::Config;
use gatecast_jobs::lake::{Filter, Span};
use gatecast_jobs::status::spell;
use gatecast_jobs::tables::{Actual, Forecast, LatestForecast, SiteOutput};

use super::WEATHER_CAVEAT;
use super::samples::{REPLAY_END, REPLAY_START};
use crate::terminal::{to_second, write_columns};

const PERIODS_SHOWN: usize = 4;

pub fn print(out: &mut impl Write, folder: &Path, config: &Config) -> Result<()> {
    let lake = config.open_lake()?.read_only();
    let replayed = Filter::during(Span::new(REPLAY_START - gatecast_plant_sim::WINDOW, REPLAY_END));
    next_periods(out, lake.table()?.read(&Filter::ALL)?)?;
    errors(
        out,
        &lake.table()?.read(&replayed)?,
        &lake.table()?.read(&replayed)?,
        &lake.table()?.read(&replayed)?,
    )?;

    let table = folder.join("lake/gold/forecast_latest");
    writeln!(out, "\nRead it from Python (pip install 'deltalake>=1.7' pandas pyarrow):\n")?;
    Ok(writeln!(
        out,
        "  from deltalake import DeltaTable\n  print(DeltaTable({table:?}).to_pandas(engine=\"datafusion\"))"
    )?)
}

fn next_periods(out: &mut impl Write, mut latest: Vec<LatestForecast>) -> Result<()> {
    latest.retain(|row| row.gate_closes_at > row.produced_at);
    latest.sort_by_key(|row| (row.site_id.clone(), row.delivery_start));
    let cells = |row: &LatestForecast| {
        vec![
            row.site_id.to_string(),
            format!("{}-{}", row.delivery_start.format("%H:%M"), row.delivery_end.format("%H:%M")),
            format!("{:.2}", row.mean_mw),
            format!("{:.2}", row.q10_mw),
            format!("{:.2}", row.q90_mw),
            format!("{:.2}", row.base_mw),
            row.basis.to_string(),
            row.produced_at.format("%H:%M:%S%.3f").to_string(),
            row.gate_closes_at.format("%H:%M").to_string(),
            spell(row.gate_closes_at - row.produced_at),
        ]
    };
    let by_site = latest.chunk_by(|a, b| a.site_id == b.site_id);
    let rows: Vec<_> = by_site.flat_map(|rows| rows.iter().take(PERIODS_SHOWN)).map(cells).collect();
    writeln!(out, "\nThe next periods whose gate is open at {}, in UTC:\n", to_second(REPLAY_END))?;
    let header = [
        "site",
        "delivery",
        "mean_mw",
        "q10_mw",
        "q90_mw",
        "base_mw",
        "basis",
        "produced_at",
        "gate",
        "margin",
    ];
    Ok(write_columns(out, &header, &rows)?)
}

fn errors(
    out: &mut impl Write,
    forecasts: &[Forecast],
    actuals: &[Actual],
    outputs: &[SiteOutput],
) -> Result<()> {
    let errors_mw = |row: &Forecast| {
        let actual =
            actuals.iter().find(|a| a.site_id == row.site_id && a.delivery_start == row.delivery_start)?;
        let known = outputs.iter().filter(|o| o.site_id == row.site_id && o.interval_end <= row.issued_at);
        let held_mw = known.max_by_key(|output| output.interval_end)?.power_mw?;
        Some([row.q50_mw, row.base_mw, held_mw].map(|mw| (mw - actual.power_mw).abs()))
    };
    let mut groups: BTreeMap<_, Vec<[f64; 3]>> = BTreeMap::new();
    for row in forecasts.iter().filter(|row| row.delivery_start >= row.issued_at) {
        if let Some(errors_mw) = errors_mw(row) {
            groups
                .entry((&row.site_id, lead_bucket(row.delivery_start - row.issued_at)))
                .or_default()
                .push(errors_mw);
        }
    }
    let mut rows = Vec::new();
    for ((site_id, lead), errors_mw) in groups {
        let mean =
            |which: usize| errors_mw.iter().map(|errors| errors[which]).sum::<f64>() / errors_mw.len() as f64;
        let labels = [site_id.to_string(), lead.into(), errors_mw.len().to_string()];
        rows.push(labels.into_iter().chain([0, 1, 2].map(|which| format!("{:.3}", mean(which)))).collect());
    }
    writeln!(out, "\nMean absolute error of the replay's forecasts, in MW:\n")?;
    write_columns(out, &["site", "lead", "forecasts", "corrected", "weather-only", "persistence"], &rows)?;
    Ok(writeln!(out, "\nFour hours are too few to rank them.\n{WEATHER_CAVEAT}")?)
}
