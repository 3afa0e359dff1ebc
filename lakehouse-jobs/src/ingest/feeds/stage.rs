//! Turns what feeds deliver into the rows of one bronze commit.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use gatecast_intake::feeds::{LiveReader, Part, Quantity, Sample, Sampling};
use gatecast_lake::{Filter, Lane, PassOver, Region, Row, Span, Table, Text, Time, Write};
use gatecast_wire::Quality;

use crate::Result;
use crate::ingest::import::{Origin, Readings};
use crate::job::Job;
use crate::tables::{Reading, Rejected};

const MICROSECOND: TimeDelta = TimeDelta::microseconds(1);

/// One micro-batch, or one request.
#[derive(Clone, Copy)]
pub(super) struct Delivery<'a> {
    /// The origin of its rows is this, with the name of their part after a slash.
    pub(super) sender: &'a str,
    pub(super) reader: &'a LiveReader,
    pub(super) parts: &'a [(String, Part)],
    /// It may hold readings that have landed.
    pub(super) may_repeat: bool,
    /// Its part is named by an idempotency key, so only what came under that key is a repeat.
    pub(super) has_keys: bool,
}

impl Delivery<'_> {
    pub(super) fn origin_of(&self, part: &str) -> Text {
        if part.is_empty() { self.sender.into() } else { format!("{}/{part}", self.sender).into() }
    }

    fn has_sent(&self, row: &Reading) -> bool {
        row.origin.strip_prefix(self.sender).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Without `has_lines`, a row's number says nothing once the delivery is over.
    pub(super) fn rejected(&self, has_lines: bool, landed_at: Time) -> Vec<Rejected> {
        let mut rejected = Vec::new();
        for (name, part) in self.parts {
            let origin = self.origin_of(name);
            rejected.extend(part.bad_rows.iter().map(|row| {
                let line = has_lines.then_some(row.line.cast_signed());
                Rejected::new(&origin, line, &row.reason, row.text.as_bytes(), landed_at)
            }));
        }
        rejected
    }
}

/// How many of a delivery's readings were new, and how many were not. A reading is one signal of one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Receipt {
    pub landed: usize,
    pub repeated: usize,
}

/// An asset, a signal and an interval.
type Place = (Text, Text, Time, Time);
/// What one sender has said of each place, oldest first.
type Said = HashMap<Place, Vec<Reading>>;

fn place(row: &Reading) -> Place {
    (row.asset_id.clone(), row.signal.clone(), row.interval_start, row.interval_end)
}

fn span(row: &Reading) -> Span {
    Span::new(row.interval_start, row.interval_end.max(row.interval_start + MICROSECOND))
}

pub(super) struct Stage<'a> {
    job: &'a Job<'a>,
    pub(super) bronze: Table<Reading>,
    rows: Vec<Reading>,
    /// What lands later prevails, so each part has a later time than those before it.
    landed_at: Time,
}

impl<'a> Stage<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Result<Self> {
        let bronze = Table::new(job.lake.current(Reading::TABLE)?);
        Ok(Self { job, bronze, rows: Vec::new(), landed_at: job.clock.now() })
    }

    pub(super) fn add(&mut self, delivery: Delivery) -> Result<Receipt> {
        let readings = Readings::new(delivery.reader.profile.is_final);
        let (first, mut all) = (self.rows.len(), 0);
        let (landed_at, records) =
            (self.landed_at, delivery.parts.iter().map(|(_, part)| part.good_records()));
        self.rows.reserve(if delivery.may_repeat { 0 } else { 2 * records.sum::<usize>() });
        let rows_of = |(name, part): &(String, Part)| {
            let origin = Origin { name: delivery.origin_of(name), landed_at };
            let mut rows = Vec::with_capacity(2 * part.good_records());
            part.measurements.iter().for_each(|record| readings.add(record, &origin, &mut rows));
            rows.extend(part.samples.iter().map(|sample| sample_row(sample, &origin)));
            all += rows.len();
            rows
        };
        // Repeats are looked up for all parts at once. Otherwise one part's rows are held at a time.
        let mut parts = delivery.parts.iter().map(rows_of);
        match delivery.may_repeat {
            true => self.append(delivery, parts.collect(), None)?,
            false => parts.try_for_each(|rows| self.append(delivery, vec![rows], None))?,
        }
        let new = self.rows.len() - first;
        if delivery.parts.iter().any(|(_, part)| !part.samples.is_empty()) {
            let (rows, sure) = self.intervals_of_samples(delivery, first, &readings)?;
            self.append(Delivery { may_repeat: true, has_keys: false, ..delivery }, vec![rows], Some(&sure))?;
        }
        Ok(Receipt { landed: new, repeated: all - new })
    }

    /// Outside `sure`, a row may lack data only because its samples were not looked up.
    fn append(&mut self, delivery: Delivery, parts: Vec<Vec<Reading>>, sure: Option<&Region>) -> Result<()> {
        let mut said = Said::new();
        if delivery.may_repeat {
            let region = parts.iter().flatten().map(|row| (&row.asset_id, span(row))).collect();
            for row in self.sent_before(delivery, &region, self.rows.len())? {
                // A correction prevails even if the clock has been set back.
                self.landed_at = self.landed_at.max(row.landed_at);
                said.entry(place(&row)).or_default().push(row);
            }
        }
        for mut rows in parts {
            if delivery.may_repeat {
                rows = news(rows, &mut said, delivery.has_keys, sure);
            }
            self.landed_at += MICROSECOND;
            self.rows.extend(rows.into_iter().map(|row| Reading { landed_at: self.landed_at, ..row }));
        }
        Ok(())
    }

    /// The sender's rows in bronze and among the first `staged` here, oldest first.
    fn sent_before(&self, delivery: Delivery, region: &Region, staged: usize) -> Result<Vec<Reading>> {
        let mut rows = Vec::new();
        // A reading that lands twice does less harm than a feed that waits for a repair.
        let bronze = self.bronze.passing_over(PassOver::DamagedAndUnreadable);
        bronze
            .for_each(&Filter::within(region), |row| rows.extend(delivery.has_sent(&row).then_some(row)))?;
        let is_wanted = |row: &&Reading| delivery.has_sent(row) && region.overlaps(&row.asset_id, span(row));
        rows.extend(self.rows[..staged].iter().filter(is_wanted).cloned());
        rows.sort_by_key(|row| (row.landed_at, row.sequence));
        Ok(rows)
    }

    /// For the samples among the rows from `first_new` on. Their neighbours are looked up in bronze, which is enough for
    /// the region that this also returns.
    fn intervals_of_samples(
        &self,
        delivery: Delivery,
        first_new: usize,
        readings: &Readings,
    ) -> Result<(Vec<Reading>, Region)> {
        let (sampling, new) =
            (delivery.reader.sampling(), Vec::from_iter(self.rows[first_new..].iter().filter_map(sample_in)));
        let around = |reach: fn(&Sampling, Quantity) -> TimeDelta| -> Region {
            let span = |one: &Sample| {
                Span::instant(one.at).widen(reach(&sampling, one.quantity), reach(&sampling, one.quantity))
            };
            new.iter().map(|sample| (sample.asset_id.clone(), span(sample))).collect()
        };
        let (known, sure) =
            (self.sent_before(delivery, &around(Sampling::reach), first_new)?, around(Sampling::sure_reach));
        let mut samples = Vec::from_iter(known.iter().filter_map(sample_in));
        let (known, mut rows) = (samples.len(), Vec::new());
        samples.extend(new);
        let origin = Origin { name: delivery.origin_of(""), landed_at: self.landed_at };
        let Ok(()) = sampling.intervals(&mut samples, known, &delivery.reader.assets, |record| {
            readings.add(&record, &origin, &mut rows);
            Ok::<_, std::convert::Infallible>(())
        });
        if let Some(doubt) = sampling.doubt_of_counters(&samples, &delivery.reader.assets) {
            tracing::warn!("{}: {doubt}", delivery.sender);
        }
        Ok((rows, sure))
    }

    /// Commits the rows with the marks that `mark` sets, and returns the end of the newest interval.
    pub(super) fn commit(self, has_marks: bool, mark: impl FnOnce(&mut Write)) -> Result<Option<Time>> {
        if has_marks || !self.rows.is_empty() {
            let mut write = self.bronze.write(self.job.lake, Lane::Feeds)?;
            write.append(&self.rows)?;
            mark(&mut write);
            self.job.commit(write, self.rows.len())?;
        }
        Ok(self.rows.iter().map(|row| row.interval_end).max())
    }
}

/// The rows of one part that say something new, and notes them in `said`.
fn news(rows: Vec<Reading>, said: &mut Said, has_keys: bool, sure: Option<&Region>) -> Vec<Reading> {
    // An empty value replaces nothing, while an empty sample begins a gap.
    let counts =
        |row: &Reading| row.mean.is_some() || row.interval_start == row.interval_end || row.withdraws();
    let mut last = HashMap::<Place, usize>::new();
    for (index, row) in rows.iter().enumerate() {
        let prevailing = last.entry(place(row)).or_insert(index);
        *prevailing = if counts(row) { index } else { *prevailing };
    }
    let of_this_part = last.keys().filter_map(|place| said.get(place)).flatten();
    let known_origins: HashSet<_> = of_this_part.map(|row| row.origin.clone()).collect();
    let is_news = |(index, mut row): (usize, Reading)| {
        let place = place(&row);
        if last[&place] != index {
            return None;
        }
        let before = said.entry(place).or_default();
        let is_same = |other: &Reading| {
            (other.mean, other.coverage, other.is_final) == (row.mean, row.coverage, row.is_final)
        };
        let counted = || before.iter().rev().filter(|other| counts(other));
        let (standing, own) = (counted().next(), counted().find(|other| other.origin == row.origin));
        let is_repeat = match own {
            Some(own) => is_same(own) || !has_keys && standing.is_some_and(is_same),
            None if has_keys => false,
            // A file that has only grown must not undo another's correction of a row that was left out as a repeat.
            None if known_origins.contains(&row.origin) => counted().any(is_same),
            None => standing.is_some_and(is_same),
        };
        let takes_back = row.interval_start < row.interval_end
            && standing
                .is_some_and(|standing| standing.origin == row.origin && row.coverage < standing.coverage)
            && sure.is_none_or(|sure| sure.overlaps(&row.asset_id, span(&row)));
        if takes_back {
            row.quality = Reading::WITHDRAWN.into();
        }
        let is_news = if counts(&row) { !is_repeat } else { before.is_empty() };
        before.extend(is_news.then(|| row.clone()));
        is_news.then_some(row)
    };
    rows.into_iter().enumerate().filter_map(is_news).collect()
}

fn sample_row(sample: &Sample, origin: &Origin) -> Reading {
    Reading {
        asset_id: sample.asset_id.clone(),
        signal: sample.quantity.name().into(),
        interval_start: sample.at,
        interval_end: sample.at,
        mean: sample.value,
        min: None,
        max: None,
        last: None,
        coverage: f64::from(sample.value.is_some()),
        quality: if sample.value.is_some() { Quality::Good } else { Quality::NoData }.as_str().into(),
        clock_doubtful: false,
        origin: origin.name.clone(),
        spool_epoch: None,
        sequence: sample.line.cast_signed(),
        landed_at: origin.landed_at,
        is_final: None,
    }
}

fn sample_in(row: &Reading) -> Option<Sample> {
    let quantity = Quantity::named(&row.signal)?;
    Some(Sample::new(
        row.asset_id.clone(),
        quantity,
        row.interval_start,
        row.mean,
        row.sequence.unsigned_abs(),
    ))
}
