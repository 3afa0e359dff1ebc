//! An owner's report as one web page.

use chrono::{Datelike, Months};
use gatecast_forecast::html::{self, Plot, escape};

use super::{Figure, Report, Section, Status};
use crate::numbers::{number, number_or_dash};
use crate::plots::range_of;

const HEADLINES: [&str; 4] = ["energy", "availability", "revenue", "imbalance_cost"];
const ACCURACY: &str = "Of the forecast's mean as it stood when each gate closed. A bias above zero is a forecast that is too high.";

impl Figure {
    fn shown(&self) -> String {
        let mark = match self.status {
            Status::Complete | Status::Missing => "",
            Status::Estimated => "≈ ",
            Status::Incomplete => "* ",
        };
        let decimals = if self.unit == "MWh" { 1 } else { self.decimals() };
        format!("{mark}{}", number_or_dash(self.value, decimals))
    }
}

impl Report {
    pub fn html(&self) -> String {
        let sections = [
            format!(
                "<p>{} ≈ marks an estimate, * a figure that leaves some periods out, and - one that is missing.</p>",
                escape(&self.scope)
            ),
            self.headlines(),
            format!(
                "<div class=\"plots\"><div><h2>Energy</h2>{}{}</div><div><h2>Each day</h2>{}</div></div>",
                self.lines(Section::Energy),
                self.grid(Section::Losses, "cause"),
                self.daily_plot(),
            ),
            format!("<h2>Money</h2>{}", self.lines(Section::Money)),
            format!("<h2>Accuracy at each gate</h2><p>{ACCURACY}</p>{}", self.grid(Section::Gates, "gate")),
            Some(self.grid(Section::Sites, "site"))
                .filter(|grid| !grid.is_empty())
                .map(|grid| format!("<h2>Sites</h2>{grid}"))
                .unwrap_or_default(),
            self.remarks(),
        ];
        html::document(&format!("{}, {}", self.subject_id, self.month.format("%B %Y")), &sections.concat())
    }

    fn of(&self, section: Section) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(move |figure| figure.section == section)
    }

    fn headlines(&self) -> String {
        let tile = |figure: &Figure| {
            let decimals = usize::from(figure.unit == "%");
            let amount = figure
                .value
                .map_or("Missing".into(), |value| format!("{} {}", number(value, decimals), figure.unit));
            let is_qualified = matches!(figure.status, Status::Estimated | Status::Incomplete);
            (
                amount,
                figure.label.clone()
                    + &if is_qualified { format!(" ({})", figure.status.as_str()) } else { String::new() },
            )
        };
        html::tiles(
            self.figures
                .iter()
                .filter(|figure| HEADLINES.contains(&figure.name) && figure.of.is_empty())
                .map(tile),
        )
    }

    /// A row for each figure.
    fn lines(&self, section: Section) -> String {
        let rows = self
            .of(section)
            .map(|figure| vec![figure.label.clone(), format!("{} {}", figure.shown(), figure.unit)]);
        html::table(&Vec::from_iter(std::iter::once(Vec::new()).chain(rows)))
    }

    /// A row for each cause, gate or site, and a column for each figure. Empty if there are none.
    fn grid(&self, section: Section, heading: &str) -> String {
        let Some(first) = self.of(section).next() else { return String::new() };
        let title = |figure: &Figure| {
            if figure.unit == "periods" {
                figure.label.clone()
            } else {
                format!("{}, {}", figure.label, figure.unit)
            }
        };
        let header = std::iter::once(heading.to_owned())
            .chain(self.of(section).filter(|figure| figure.of == first.of).map(title))
            .collect();
        let row = |leading: &'_ Figure| {
            let own = self.of(section).filter(|figure| figure.of == leading.of);
            std::iter::once(leading.of.to_string()).chain(own.map(Figure::shown)).collect()
        };
        let rows = self.of(section).filter(|figure| figure.name == first.name).map(row);
        html::table(&Vec::from_iter(std::iter::once(header).chain(rows)))
    }

    fn daily_plot(&self) -> String {
        let bars = vec![(
            (0, 104, 181),
            self.daily_mwh.iter().map(|(day, mwh)| (f64::from(day.day()), *mwh)).collect(),
        )];
        let days = (self.month + Months::new(1) - self.month).num_days() as f64;
        let (x, y) = (("day of the month", 0.4..days + 0.6), ("MWh", range_of(&bars)));
        html::figure("Energy exported", &Plot::of_bars(x, y, bars))
    }

    /// The sites' shares have one note between them. Their other notes are left to the CSV.
    fn remarks(&self) -> String {
        let first_share = self.of(Section::Sites).find(|figure| figure.name == "imbalance_cost_share");
        let is_said = |figure: &&Figure| match figure.section {
            Section::Energy | Section::Money => figure.status != Status::Complete,
            Section::Gates => figure.name == "imbalance_cost_at_gate",
            Section::Losses | Section::Sites => false,
        };
        let remark = |figure: &Figure| match figure.section {
            Section::Gates => format!("At the {} gate: {}", figure.of, figure.note),
            _ => format!("{}: {}", figure.label, figure.note),
        };
        let of_figures = self
            .figures
            .iter()
            .filter(is_said)
            .chain(first_share)
            .filter(|figure| !figure.note.is_empty())
            .map(remark);
        let items: String = of_figures
            .chain(self.notes.iter().cloned())
            .map(|line| format!("<li>{}</li>", escape(&line)))
            .collect();
        format!("<h2>What is estimated or missing</h2><ul>{items}</ul>")
    }
}
