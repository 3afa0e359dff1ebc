//! One month of one site or portfolio, for its owner. The page and the CSV are drawn from one list of figures.

mod costs;
mod energy;
mod money;
mod page;

use chrono::{Months, NaiveDate};
use gatecast_forecast::Period;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Span, Text, Time};
use gatecast_jobs::show::Cell;
use gatecast_jobs::{Job, steps, vintages};

use crate::numbers::counted;
use crate::{Error, Result};

pub struct Request<'a> {
    pub subject: Subject<'a>,
    /// The month's first day.
    pub month: NaiveDate,
    /// Whose forecast counts as sold. By default, the gate that closes first.
    pub gate: Option<&'a str>,
    pub now: Time,
}

pub struct Report {
    subject_id: Text,
    month: NaiveDate,
    /// What it covers, in a sentence.
    scope: String,
    figures: Vec<Figure>,
    /// Of each day that has any.
    daily_mwh: Vec<(NaiveDate, f64)>,
    notes: Vec<String>,
}

/// The month's periods that have ended.
struct Month {
    periods: Vec<Period>,
    span: Span,
    now: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Energy,
    Losses,
    Money,
    Gates,
    Sites,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Complete,
    /// Some or all of it is worked out, and was not measured.
    Estimated,
    /// Some periods are not in it.
    Incomplete,
    Missing,
}

struct Figure {
    section: Section,
    /// In the CSV.
    name: &'static str,
    /// On the page.
    label: String,
    /// The cause, gate, site or portfolio that it is for, if there is one for each.
    of: Text,
    value: Option<f64>,
    unit: String,
    status: Status,
    note: String,
}

impl Status {
    fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Estimated => "estimated",
            Self::Incomplete => "incomplete",
            Self::Missing => "missing",
        }
    }
}

impl Figure {
    fn new(section: Section, (name, label): (&'static str, &str), value: Option<f64>, unit: &str) -> Self {
        let status = if value.is_some() { Status::Complete } else { Status::Missing };
        Self {
            section,
            name,
            label: label.into(),
            of: "".into(),
            value,
            unit: unit.into(),
            status,
            note: String::new(),
        }
    }

    fn of(self, of: &str) -> Self {
        Self { of: of.into(), ..self }
    }

    fn noting(mut self, note: &str) -> Self {
        self.note = [&*self.note, note].join(" ").trim().into();
        self
    }

    fn estimated_if(mut self, is_estimated: bool, why: &str) -> Self {
        if is_estimated && self.status == Status::Complete {
            self.status = Status::Estimated;
        }
        if is_estimated && self.value.is_some() { self.noting(why) } else { self }
    }

    /// `why` ends a sentence that begins with the count of periods.
    fn lacking(mut self, periods: usize, why: &str) -> Self {
        if periods > 0 && self.value.is_some() {
            self.status = Status::Incomplete;
        }
        if periods > 0 {
            self.noting(&format!("Leaves out {} {why}.", counted(periods, "period")))
        } else {
            self
        }
    }

    /// Money is to the cent, so that shares add up as they are written.
    fn decimals(&self) -> usize {
        match &*self.unit {
            "periods" => 0,
            "%" => 1,
            "MW" | "MWh" => 3,
            _ => 2,
        }
    }
}

/// First brings the actuals up to date with what has been imported.
pub fn report(job: &Job, request: &Request) -> Result<Report> {
    let Request { subject, month: first_day, gate, now } = *request;
    let market = subject.market();
    gate.map_or(Ok(()), |gate| vintages::check_gate([market].into_iter(), gate))?;
    let [start, end] = [first_day, first_day + Months::new(1)].map(|day| market.day_bounds(day).0);
    let periods = Vec::from_iter(market.periods_from(start).take_while(|period| period.end <= end.min(now)));
    let name = first_day.format("%B %Y");
    let through =
        periods.last().ok_or_else(|| Error::NothingToShow(format!("no period of {name} has ended yet")))?.end;
    steps::catch_up_actuals(job)?;
    let month = Month { periods, span: Span::new(start, through), now };
    let Some(energy) = energy::read(job, subject, &month)? else {
        return Err(Error::NothingToShow(format!(
            "nothing of {} was measured in {name}: import its output",
            subject.id()
        )));
    };
    let (of_money, notes) = money::figures(job, subject, &month, &energy, gate)?;
    let capacity_mw: f64 =
        job.config().sites_of(subject.site_ids()).map(|site| site.spec.capacity_at(through)).sum();
    let unfinished = (through < end).then(|| {
        format!(
            " The month has not ended: this is up to {}.",
            through.with_timezone(&market.timezone).format("%-d %B, %H:%M")
        )
    });
    let scope = format!(
        "{} MW. Days are those of {}.{}",
        (capacity_mw * 1e3).round() / 1e3,
        market.timezone,
        unfinished.unwrap_or_default()
    );
    let mut figures = energy.figures;
    figures.extend(of_money);
    if through < end {
        figures.insert(
            0,
            Figure::new(
                Section::Energy,
                ("periods_ended", "Periods that have ended"),
                Some(month.periods.len() as f64),
                "periods",
            )
            .lacking(
                market.periods_from(through).take_while(|period| period.end <= end).count(),
                "that are yet to come, as does every figure",
            ),
        );
    }
    Ok(Report {
        subject_id: subject.id().clone(),
        month: first_day,
        scope,
        figures,
        daily_mwh: energy.daily_mwh,
        notes,
    })
}

impl Report {
    /// Adds a remark that the lake cannot know, such as that its data is a sample.
    pub fn remark(&mut self, remark: &str) {
        self.notes.push(remark.into());
    }

    pub fn csv(&self) -> std::io::Result<String> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(["subject_id", "month", "figure", "of", "value", "unit", "status", "note"])?;
        let (month, text) =
            (self.month.format("%Y-%m").to_string(), |text: &str| Cell::Text(text.into()).spreadsheet_safe());
        for figure in &self.figures {
            let value =
                figure.value.map(|value| crate::numbers::number(value, figure.decimals()).replace(',', ""));
            csv.write_record([
                &text(&self.subject_id),
                &month,
                figure.name,
                &text(&figure.of),
                &value.unwrap_or_default(),
                &figure.unit,
                figure.status.as_str(),
                &text(&figure.note),
            ])?;
        }
        String::from_utf8(csv.into_inner().map_err(|error| error.into_error())?)
            .map_err(std::io::Error::other)
    }
}
