//! A comparison as one web page, with the answer first.

use chrono::NaiveDate;
use gatecast_forecast::html::{self, Colour, Plot, Points, escape};

use super::candidates::Kind;
use super::scores::Sums;
use super::{Comparison, Measure};
use crate::numbers::{number, number_or_dash};
use crate::plots::{MEASURED, range_of};

const OF_IMPORTED: [Colour; 4] = [(213, 94, 0), (0, 150, 110), (196, 96, 156), (120, 94, 40)];
const WORST_DAYS: usize = 4;
const METHOD: &str = "Imbalance cost is what a forecast lost against a perfect one, had its mean been sold at the \
    day-ahead price: what was delivered beyond it, or fell short of it, is settled at the imbalance price. It can be \
    negative, since an error sometimes helps the grid. MAE is the mean absolute error, and a bias above zero is a \
    forecast that is too high. Weather-only is Gatecast before it sees any live output, and persistence repeats the \
    last measurement. Each interval comes from drawing the days again at random. If it includes zero, other days might \
    have given the other answer.";

type Plotted = fn(&Sums) -> Option<f64>;

impl Comparison {
    pub fn html(&self) -> String {
        let list = |lines: Vec<String>| {
            format!(
                "<ul>{}</ul>",
                lines.iter().map(|line| format!("<li>{}</li>", escape(line))).collect::<String>()
            )
        };
        let percents =
            Vec::from_iter(self.pinball_percents.iter().map(|percent| format!("q{percent:02}"))).join(", ");
        let sections = [
            format!("<p>{}</p>{}", escape(&self.scope()), self.headlines()),
            format!("<h2>What the data says</h2>{}", list(self.verdicts())),
            format!(
                "<h2>Over time</h2>{}<div class=\"plots\">{}{}</div>{}",
                self.key(false),
                self.cumulative(),
                self.by_month(),
                self.month_table()
            ),
            self.worst_days(),
            format!("<h2>All figures</h2>{}", html::table(&self.score_table())),
            format!("<h2>Differences</h2>{}", html::table(&self.difference_table())),
            format!("<h2>What was missed or left out</h2>{}", list(self.remarks())),
            format!(
                "<h2>How to read this</h2><p>{METHOD} Pinball loss scores the quantiles {percents}; lower is better.</p>"
            ),
        ];
        html::document(&self.title(), &sections.concat())
    }

    /// What the plots are of: money, or with no prices, energy. With its unit.
    fn plotted(&self) -> (&'static str, &str, Plotted) {
        if self.has_costs() {
            ("Imbalance cost", self.unit(), |sums| sums.cost)
        } else {
            ("Imbalance", "MWh", |sums| Some(sums.imbalance_mwh))
        }
    }

    /// The sources in the plots, by index and with their colours. Beside a real rival, the benchmarks only get in the way.
    fn drawn(&self) -> Vec<(usize, Colour)> {
        let kinds = Vec::from_iter(self.detail.candidates.iter().map(|one| one.kind));
        let has_rivals =
            kinds.iter().filter(|kind| matches!(kind, Kind::Gatecast | Kind::Imported)).count() > 1;
        let mut of_imported = OF_IMPORTED.into_iter().cycle();
        let colour = |(index, kind): (usize, &Kind)| match kind {
            Kind::Gatecast => Some((index, (0, 104, 181))),
            Kind::Alone => Some((index, (86, 180, 233))),
            Kind::Imported => Some((index, of_imported.next()?)),
            Kind::WeatherOnly => (!has_rivals).then_some((index, (222, 132, 0))),
            Kind::Persistence => (!has_rivals).then_some((index, (140, 146, 154))),
        };
        kinds.iter().enumerate().filter_map(colour).collect()
    }

    fn key(&self, has_measured: bool) -> String {
        let sources = self.drawn().into_iter().map(|(index, colour)| (&*self.rows[index].source, colour));
        html::key(has_measured.then_some(("measured", MEASURED)).into_iter().chain(sources))
    }

    fn headlines(&self) -> String {
        let (what, unit, _) = self.plotted();
        let drawn = Vec::from_iter(self.drawn().into_iter().map(|(index, _)| &self.rows[index]));
        let totals = drawn.iter().map(|score| {
            let total = score.imbalance_cost.unwrap_or(score.imbalance_mwh);
            (format!("{} {unit}", number(total, 0)), format!("{} with {}", what.to_lowercase(), score.source))
        });
        let measure = if self.has_costs() { Measure::ImbalanceCost } else { Measure::ImbalanceMwh };
        let first = self.differences.iter().filter(|one| one.measure == measure).find(|one| {
            drawn.iter().any(|score| score.source == one.other) && !one.other.starts_with("gatecast-")
        });
        let saving = first.map(|one| {
            let lower = if one.difference <= 0.0 { &one.source } else { &one.other };
            let certainty = if one.is_clear { "more than chance explains" } else { "which may be chance" };
            (format!("{} {unit}", number(one.difference.abs(), 0)), format!("less with {lower}, {certainty}"))
        });
        html::tiles(saving.into_iter().chain(totals))
    }

    fn cumulative(&self) -> String {
        let ((what, unit, value), days) = (self.plotted(), &self.detail.by_day[0]);
        let (first, last) = (days[0].0, days[days.len() - 1].0);
        let line = |(index, colour): (usize, Colour)| {
            let running = self.detail.by_day[index].iter().scan(0.0, |total, (day, sums)| {
                *total += value(sums).unwrap_or(0.0);
                Some(((*day - first).num_days() as f64 + 1.0, *total))
            });
            (colour, std::iter::once((0.0, 0.0)).chain(running).collect::<Points>())
        };
        let lines = Vec::from_iter(self.drawn().into_iter().map(line));
        let names = first
            .iter_days()
            .take((last - first).num_days() as usize + 2)
            .map(|day| day.format("%-d %b").to_string());
        let (x, y) = (("", 0.0..(last - first).num_days() as f64 + 1.0), (unit, range_of(&lines)));
        html::figure(
            &format!("{what}, added up"),
            &Plot::of_lines(x, y, lines).with_tick_names(names.collect()),
        )
    }

    fn month_names(&self) -> Vec<String> {
        self.detail.by_month[0].iter().map(|(month, _)| month.format("%b %Y").to_string()).collect()
    }

    fn by_month(&self) -> String {
        let ((what, unit, value), names) = (self.plotted(), self.month_names());
        let bars = |(index, colour): (usize, Colour)| {
            let months = self.detail.by_month[index].iter().enumerate();
            (colour, months.filter_map(|(at, (_, sums))| Some((at as f64, value(sums)?))).collect::<Points>())
        };
        let bars = Vec::from_iter(self.drawn().into_iter().map(bars));
        let (x, y) = (("", -0.6..names.len() as f64 - 0.4), (unit, range_of(&bars)));
        html::figure(&format!("{what}, by month"), &Plot::of_bars(x, y, bars).with_tick_names(names))
    }

    /// A row for each of `places` in `groups`, with a column for each source.
    fn table_of(
        &self,
        heading: &str,
        groups: &[Vec<(NaiveDate, Sums)>],
        places: impl Iterator<Item = (usize, String)>,
    ) -> String {
        let (_, unit, value) = self.plotted();
        let header = std::iter::once(format!("{heading}, in {unit}"))
            .chain(self.rows.iter().map(|score| score.source.to_string()));
        let row = |(at, name): (usize, String)| {
            std::iter::once(name)
                .chain(groups[..self.rows.len()].iter().map(|own| number_or_dash(value(&own[at].1), 0)))
                .collect()
        };
        html::table(&Vec::from_iter(std::iter::once(header.collect()).chain(places.map(row))))
    }

    fn month_table(&self) -> String {
        self.table_of("month", &self.detail.by_month, self.month_names().into_iter().enumerate())
    }

    fn worst_days(&self) -> String {
        let ((_, _, value), by_day, drawn) = (self.plotted(), &self.detail.by_day, self.drawn());
        let judged =
            || drawn.iter().filter(|(index, _)| self.detail.candidates[*index].kind != Kind::Persistence);
        let worst = |at: &usize| {
            judged().filter_map(|(index, _)| value(&by_day[*index][*at].1)).fold(f64::MIN, f64::max)
        };
        let mut places = Vec::from_iter(0..by_day[0].len());
        places.sort_by(|a, b| worst(b).total_cmp(&worst(a)));
        places.truncate(WORST_DAYS);
        let name = |at: usize| by_day[0][at].0.format("%a %-d %b %Y").to_string();
        let plots: String =
            places.iter().map(|at| html::figure(&name(*at), &self.day_plot(by_day[0][*at].0))).collect();
        let table = self.table_of("day", by_day, places.iter().map(|at| (*at, name(*at))));
        format!(
            "<h2>The worst days</h2><p>Those on which a forecast in the plots below did worst.</p>{table}{}<div class=\"plots\">{plots}</div>",
            self.key(true)
        )
    }

    fn day_plot(&self, day: NaiveDate) -> Plot<'_> {
        let slots = Vec::from_iter(
            self.detail.slots.iter().enumerate().filter(|(_, slot)| slot.period.market_day == day),
        );
        let mut lines = Vec::new();
        // A line breaks where periods are left out.
        for run in slots.chunk_by(|a, b| a.1.period.end == b.1.period.start) {
            let hours =
                || run.iter().map(|(_, slot)| (f64::from(slot.period.number) - 0.5) * slot.period.hours());
            for (index, colour) in self.drawn() {
                let means = run
                    .iter()
                    .filter_map(|(at, _)| Some(self.detail.candidates[index].values[*at].as_ref()?.mean_mw));
                lines.push((colour, hours().zip(means).collect()));
            }
            lines.push((MEASURED, hours().zip(run.iter().map(|(_, slot)| slot.actual.power_mw)).collect()));
        }
        let last_hour = lines
            .iter()
            .flat_map(|(_, points): &(_, Points)| points)
            .map(|(hour, _)| hour.ceil())
            .fold(24.0, f64::max);
        let y = ("MW", range_of(&lines));
        Plot::of_lines(("hour of the market day", 0.0..last_hour), y, lines)
    }
}
