//! Two wind farms that were forecast, measured and priced for ten days around a change of the clocks, and a reckoning of
//! their money that shares no code with Gatecast's: every series is a function of the minute.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::sync::OnceLock;

use chrono::TimeDelta;
use gatecast_jobs::lake::Time;
use gatecast_jobs::tables::{FarForecast, Forecast, PortfolioForecast};

use crate::support::{Folder, time};

pub const DAYS: i64 = 10;
pub const SITES: [(&str, f64); 2] = [("east", 30.0), ("west", 10.0)];
const DAY: i64 = 1440;
pub const PERIOD: i64 = 30;

const CONFIG: &str = r#"
lake.uri = "lake"
[[market]]
id = "gb"
timezone = "Europe/London"
period_minutes = 30
currency = "GBP"
gate = [{ name = "day-ahead", local_time = "09:20", days_before = 1 }, { name = "last", minutes_before = 60 }]
[[site]]
id = "east"
kind = "wind"
market = "gb"
latitude = 53.9
longitude = 0.1
capacity_mw = 30
[[site]]
id = "west"
kind = "wind"
market = "gb"
latitude = 53.8
longitude = -3.0
capacity_mw = 10
[[portfolio]]
id = "both"
sites = ["east", "west"]
"#;

/// Minutes count from the first day's midnight.
pub struct TradedFleet {
    pub folder: Folder,
    start: Time,
    /// The sixth day is this much longer than 24 hours.
    extra_minutes: i64,
    is_dual: bool,
    pub month: &'static str,
    /// By subject and the period's start: the mean and the seven quantiles that stood at the day-ahead gate.
    published: HashMap<(String, i64), (f64, [f64; 7])>,
}

/// The clocks go back, and imbalance has two prices. Tests share it, and so add nothing to it.
pub fn autumn() -> &'static TradedFleet {
    static FLEET: OnceLock<TradedFleet> = OnceLock::new();
    FLEET.get_or_init(|| TradedFleet::new("2025-10-20T23:00:00Z", 60, true, "2025-10"))
}

/// The clocks go forward, and imbalance has one price. The last days are in the next month.
pub fn spring() -> &'static TradedFleet {
    static FLEET: OnceLock<TradedFleet> = OnceLock::new();
    FLEET.get_or_init(|| TradedFleet::new("2025-03-25T00:00:00Z", -60, false, "2025-03"))
}

/// From -1 to 1, and the same for each minute of a block.
fn jitter(minute: i64, block: i64, salt: i64) -> f64 {
    let mixed = (minute.div_euclid(block) * 7919 + salt * 104_729).rem_euclid(10_007).pow(2) % 10_007;
    (mixed % 201 - 100) as f64 / 100.0
}

fn wind_ms(minute: i64) -> f64 {
    8.5 + 2.5 * (minute as f64 / 1100.0).sin()
}

/// The mean of a series over the period that starts at `start`. `None` if any minute lacks a value.
pub fn over_period(start: i64, series: impl Fn(i64) -> Option<f64>) -> Option<f64> {
    Some((start..start + PERIOD).map(series).sum::<Option<f64>>()? / PERIOD as f64)
}

impl TradedFleet {
    pub fn at(&self, minute: i64) -> String {
        (self.start + TimeDelta::minutes(minute)).to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
    }

    pub fn midnight(&self, day: i64) -> i64 {
        day * DAY + if day > 5 { self.extra_minutes } else { 0 }
    }

    pub fn day_of(&self, minute: i64) -> i64 {
        (0..).find(|day| minute < self.midnight(day + 1)).unwrap()
    }

    /// At 09:20 on the day before. The clocks change at night.
    pub fn gate(&self, day: i64) -> i64 {
        self.midnight(day) - DAY + 560
    }

    pub fn periods(&self) -> impl Iterator<Item = i64> + use<> {
        (0..self.midnight(DAYS)).step_by(PERIOD as usize)
    }

    pub fn now(&self) -> String {
        format!("--now {}", self.at(self.midnight(DAYS) + 30))
    }

    /// Metered every ten minutes. `east` has a gap of two hours on the third day.
    pub fn actual_mw(&self, id: &str, minute: i64) -> Option<f64> {
        let Some((_, capacity_mw)) = SITES.iter().find(|site| site.0 == id) else {
            return SITES.iter().map(|(id, _)| self.actual_mw(id, minute)).sum();
        };
        let (salt, from) = (*capacity_mw as i64, minute.div_euclid(10) * 10);
        let share = (wind_ms(from) / 13.0).powi(3)
            + 0.1 * jitter(minute, 240, salt)
            + 0.02 * jitter(minute, 10, salt);
        let is_gap = id == "east" && (2 * DAY + 600..2 * DAY + 720).contains(&minute);
        (!is_gap).then(|| (share.abs() * capacity_mw * 1e3).round() / 1e3)
    }

    /// Hourly, and negative for some hours of each third day. One hour has none.
    pub fn day_ahead(&self, minute: i64) -> Option<f64> {
        let is_negative = minute.div_euclid(DAY) % 3 == 0 && (120..420).contains(&minute.rem_euclid(DAY));
        let price = if is_negative { -25.0 } else { 70.0 } + 20.0 * jitter(minute, 60, 1);
        (minute.div_euclid(60) != 100).then_some(price)
    }

    /// Long and short, every five minutes. A quarter of an hour has none.
    pub fn imbalance(&self, minute: i64) -> Option<[f64; 2]> {
        let around = self.day_ahead(minute).unwrap_or(60.0);
        let dual = [around - 10.0 - 9.0 * jitter(minute, 5, 2), around + 30.0 + 25.0 * jitter(minute, 5, 3)];
        (minute.div_euclid(15) != 555).then_some(if self.is_dual {
            dual
        } else {
            [around + 60.0 * jitter(minute, 5, 4); 2]
        })
    }

    /// The day-ahead price less the imbalance price, for a period in which more was delivered than sold, or less.
    pub fn discount(&self, start: i64, is_long: bool) -> Option<f64> {
        over_period(start, |minute| {
            Some(self.day_ahead(minute)? - self.imbalance(minute)?[usize::from(!is_long)])
        })
    }

    pub fn cost(&self, id: &str, start: i64, sold_mw: f64) -> Option<f64> {
        let surplus_mwh = (over_period(start, |minute| self.actual_mw(id, minute))? - sold_mw) / 2.0;
        Some(surplus_mwh * self.discount(start, surplus_mwh > 0.0)?)
    }

    pub fn published(&self, id: &str, start: i64) -> (f64, [f64; 7]) {
        self.published[&(id.to_owned(), start)]
    }

    /// `hourly` sends hours with quantiles, and nothing for the eighth day. `fine` sends 20 minutes, and is poor.
    pub fn vendor_mw(&self, source: &str, minute: i64) -> Option<f64> {
        let (block, noise_mw) = if source == "hourly" { (60, 3.0) } else { (20, 14.0) };
        let from = minute.div_euclid(block) * block;
        let mw = 40.0 * (wind_ms(from) / 13.0).powi(3) + noise_mw * jitter(minute, block, 5);
        (source != "hourly" || self.day_of(minute) != 7).then(|| (mw.abs() * 1e3).round() / 1e3)
    }

    /// Net sales, as [`Self::trades`] leaves them, and what they brought in each hour.
    pub fn traded(&self, minute: i64) -> Option<(f64, f64)> {
        let standing = [
            (self.midnight(4), self.midnight(7), 9.0, 64.5),
            (self.midnight(5) + 75, self.midnight(5) + 195, -2.5, -11.0),
        ];
        let holding = standing.into_iter().filter(|(from, to, ..)| (*from..*to).contains(&minute));
        holding.map(|(.., mw, price)| (mw, mw * price)).reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }

    fn trades(&self) -> String {
        let [early, late, from, to, night, dawn] =
            [0, 600, self.midnight(4), self.midnight(7), self.midnight(5) + 75, self.midnight(5) + 195]
                .map(|minute| self.at(minute));
        format!(
            "trade_id,traded_at,delivery_start,delivery_end,power_mw,price,cancelled\n\
             block,{late},{from},{to},9,64.5,\nblock,{early},{early},{to},20,60,\nback,{early},{night},{dawn},-2.5,-11,\n\
             mistake,{early},{from},{to},7,50,\nmistake,{late},,,,,yes\n"
        )
    }

    fn new(start: &str, extra_minutes: i64, is_dual: bool, month: &'static str) -> Self {
        let (folder, start) = (Folder::with_config(CONFIG), time(start));
        let mut fleet = Self { folder, start, extra_minutes, is_dual, month, published: HashMap::new() };
        fleet.write_files();
        for import in [
            "telemetry output.csv",
            "nwp weather.csv",
            "prices day-ahead.csv imbalance.csv",
            "trades trades.csv",
        ] {
            fleet.folder.run(&format!("import {import}"));
        }
        for source in ["hourly", "fine"] {
            fleet.folder.run(&format!("import forecasts {source}.csv --source {source}"));
        }
        for day in 0..DAYS {
            fleet.folder.run(&format!("run --now {}", fleet.at(fleet.gate(day) - 5)));
        }
        fleet.folder.run(&format!("run {}", fleet.now()));
        macro_rules! keep {
            ($table:ty, $id:ident) => {
                for row in fleet.folder.rows::<$table>() {
                    let [start, issued] =
                        [row.delivery_start, row.issued_at].map(|at| (at - fleet.start).num_minutes());
                    if start >= 0 && issued == fleet.gate(fleet.day_of(start)) - 5 {
                        let quantiles = [
                            row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw,
                            row.q95_mw,
                        ];
                        fleet.published.insert((row.$id.to_string(), start), (row.mean_mw, quantiles));
                    }
                }
            };
        }
        keep!(Forecast, site_id);
        keep!(FarForecast, site_id);
        keep!(PortfolioForecast, portfolio_id);
        fleet
    }

    fn write_files(&self) {
        let end = self.midnight(DAYS);
        let file = |name: &str,
                    header: &str,
                    (from, step): (i64, i64),
                    line: &dyn Fn(i64, String) -> Option<String>| {
            let interval = |minute| format!("{},{}", self.at(minute), self.at(minute + step));
            let lines =
                (from..end).step_by(step as usize).filter_map(|minute| line(minute, interval(minute)));
            self.folder.write(name, format!("{header}\n{}\n", Vec::from_iter(lines).join("\n")));
        };
        file(
            "output.csv",
            "asset_id,interval_start,interval_end,power_mw",
            (-2 * DAY, 10),
            &|minute, interval| {
                let lines = SITES
                    .iter()
                    .filter_map(|(id, _)| Some(format!("{id},{interval},{}", self.actual_mw(id, minute)?)));
                Some(Vec::from_iter(lines).join("\n"))
            },
        );
        file(
            "day-ahead.csv",
            "delivery_start,delivery_end,day_ahead_price",
            (-6 * DAY, 60),
            &|minute, interval| Some(format!("{interval},{}", self.day_ahead(minute)?)),
        );
        let sides = if self.is_dual {
            "imbalance_long_price,imbalance_short_price"
        } else {
            "imbalance_price,unused"
        };
        file(
            "imbalance.csv",
            &format!("delivery_start,delivery_end,{sides}"),
            (-6 * DAY, 5),
            &|minute, interval| {
                self.imbalance(minute).map(|[long, short]| format!("{interval},{long},{short}"))
            },
        );
        // Each also sends an older issue, and a perfect one a minute after the gate.
        for (source, step) in [("hourly", 60), ("fine", 20)] {
            let levels = if source == "hourly" { "q10_mw,q50_mw,q80_mw" } else { "a,b,c" };
            let header = format!("portfolio_id,issued_at,delivery_start,delivery_end,mean_mw,{levels}");
            file(&format!("{source}.csv"), &header, (0, step), &|minute, interval| {
                let (gate, mw) = (self.gate(self.day_of(minute)), self.vendor_mw(source, minute)?);
                let issues = [
                    (gate + 1, self.actual_mw("both", minute).unwrap_or(0.0)),
                    (gate - 60, mw),
                    (gate - 400, 1.0),
                ];
                let line = |(issued, mw): (i64, f64)| {
                    format!("both,{},{interval},{mw},{},{mw},{}", self.at(issued), mw - 2.0, mw + 1.5)
                };
                Some(issues.map(line).join("\n"))
            });
        }
        let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
        for ((id, _), init) in SITES.iter().flat_map(|site| (-2..DAYS).map(move |day| (site, day * DAY))) {
            for valid in (init..=init + 54 * 60).step_by(60) {
                writeln!(
                    weather,
                    "{id},test,{0},{0},{1},{2:.2}",
                    self.at(init),
                    self.at(valid),
                    wind_ms(valid) - 0.8
                )
                .unwrap();
            }
        }
        self.folder.write("weather.csv", weather);
        self.folder.write("trades.csv", self.trades());
    }
}
