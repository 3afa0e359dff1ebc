use anyhow::Result;
use gatecast_jobs::lake::{Row, Span, TableDef, Time};
use gatecast_jobs::show::{self, Rows};
use gatecast_jobs::tables::{Actual, Forecast, ForecastError, LatestForecast, PortfolioForecast};
use gatecast_jobs::vintages::Moment;
use gatecast_jobs::{Config, Whose};

use crate::Usage;
use crate::args::Show;
use crate::printer::Printer;

const SITE_FORECASTS: [&TableDef; 2] = [Forecast::TABLE, LatestForecast::TABLE];

pub fn show(config: &Config, args: &Show) -> Result<()> {
    let moment = args.as_of.map(Moment::At).or(args.at_gate.as_deref().map(Moment::Gate));
    let lake = config.open_lake()?.read_only();
    let named = args.site.as_deref().map(|id| Whose::find(config, &lake, id)).transpose()?.flatten();
    let is_portfolio = named.is_some_and(Whose::is_portfolio);
    let portfolio = args.site.as_deref().and_then(|id| config.portfolio(id));
    let is_current = args.table == LatestForecast::TABLE && moment.is_none();
    // Only the past is kept of a portfolio that has left the config.
    let is_sum = is_portfolio && SITE_FORECASTS.contains(&args.table) && (portfolio.is_some() || !is_current);
    let table = if is_sum { PortfolioForecast::TABLE } else { args.table };
    if moment.is_some() && !SITE_FORECASTS.contains(&table) && table != PortfolioForecast::TABLE {
        return Err(Usage("--as-of and --at-gate are for forecast and portfolio_forecast".into()).into());
    }
    let sums_actuals = portfolio.is_some() && table == Actual::TABLE;
    let keys = args
        .site
        .as_deref()
        .filter(|_| !sums_actuals)
        .map(|id| keys(config, table, id, named))
        .transpose()?;
    let span = Span::new(args.from.unwrap_or(Time::MIN_UTC), args.to.unwrap_or(Time::MAX_UTC));
    let mut printer = Printer::new(columns(table, sums_actuals, &args.columns)?, args.format);
    match (moment, portfolio) {
        (None, Some(portfolio)) if is_current || sums_actuals => {
            // A table that is not there yet is an error, as it is for a site.
            lake.snapshot(args.table)?;
            let show = if is_current { show::show_current_totals } else { show::show_total_actuals };
            show(&lake, portfolio, span, |rows: Rows| printer.print(rows))?;
        }
        (None, _) => show::show(&lake, table, keys.as_deref(), span, |rows| printer.print(rows))?,
        (Some(moment), _) => {
            lake.snapshot(table)?;
            let whose = match named {
                Some(one) => one,
                None if SITE_FORECASTS.contains(&table) => Whose::AllSites(config),
                None => Whose::AllPortfolios(config),
            };
            if args.at_gate.is_some() && whose.markets().is_empty() {
                let problem = "its market has left the config, and its gates with it: give --as-of, or list the market again";
                return Err(Usage(problem.into()).into());
            }
            let stale =
                show::show_known_of(&lake, table, &[whose], moment, span, |rows| printer.print(rows))?;
            if stale > 0 {
                eprintln!("warning: {stale} of these rows were past stale_after by then");
            }
            if printer.rows == 0 {
                eprintln!("no forecast of these periods had been committed by then");
            }
        }
    }
    lake.bad_files().iter().for_each(|file| eprintln!("warning: {file}"));
    printer.finish()
}

fn keys<'a>(
    config: &'a Config,
    table: &TableDef,
    id: &str,
    named: Option<Whose<'a>>,
) -> Result<Vec<&'a str>, Usage> {
    if !show::has_sites(table) {
        return Err(Usage(format!("the rows of {} belong to no one site: leave out --site", table.name)));
    }
    if table == ForecastError::TABLE && named.is_some_and(Whose::is_portfolio) {
        let advice = format!("a portfolio's scores are by gate: `gatecast show gate_error --portfolio {id}`");
        return Err(Usage(format!("{} has only sites; {advice}", table.name)));
    }
    named.and_then(|whose| show::keys_of_whose(config, table, whose)).ok_or_else(|| {
        Usage(format!("the config has no site or portfolio {id:?} with rows in {}", table.name))
    })
}

/// Each wanted column's place in the table, and its name.
fn columns(
    table: &TableDef,
    is_summed: bool,
    wanted: &[String],
) -> Result<Vec<(usize, &'static str)>, Usage> {
    let renamed = |name| if is_summed && name == "site_id" { "portfolio_id" } else { name };
    // A sum was never written, so it has no change_id.
    let names = table.columns().map(|column| column.name).filter(|name| !is_summed || *name != "change_id");
    let all: Vec<_> = names.map(renamed).collect();
    if wanted.is_empty() {
        return Ok(all.into_iter().enumerate().collect());
    }
    let find = |wanted: &String| {
        let found =
            all.iter().copied().enumerate().find(|(_, name)| name.eq_ignore_ascii_case(wanted.trim()));
        found.ok_or_else(|| {
            Usage(format!("{} has no column {wanted:?}; allowed: {}", table.name, all.join(", ")))
        })
    };
    wanted.iter().map(find).collect()
}
