//! Past issue times, each with what was known then and what came of it.

use super::Dice;
use super::record::Record;
use crate::correction::case::Case;
use crate::correction::recent::Recent;
use crate::correction::series::Series;
use crate::time::HOUR_S;

/// The standing forecast for the issue times `from` to `until`, in Unix seconds.
pub(super) struct Episode {
    pub from: i64,
    pub until: i64,
    pub series: Series,
}

pub(super) struct Issue<'a> {
    pub at: i64,
    series: &'a Series,
    recent: Option<Recent>,
}

pub(super) struct Example<'a> {
    pub case: Case<'a>,
    pub outcome: f64,
    /// When the outcome was known.
    pub end: i64,
}

/// Those of `times` that fall in an episode.
pub(super) fn issues<'a>(
    record: &Record,
    episodes: &'a [Episode],
    times: impl Iterator<Item = i64>,
) -> Vec<Issue<'a>> {
    let issues = times.filter_map(|at| {
        let begun = &episodes[..episodes.partition_point(|episode| episode.from <= at)];
        let series = &begun.last().filter(|episode| at <= episode.until)?.series;
        Some(Issue { at, series, recent: Recent::new(record.readings_before(at), series) })
    });
    issues.collect()
}

impl Issue<'_> {
    /// The period `ahead_s` after the issue time, or what is left of it; `None` at night or with no outcome.
    pub fn example(&self, record: &Record, ahead_s: i64, has_telemetry: bool) -> Option<Example<'_>> {
        let time = self.at + ahead_s;
        let step =
            self.series.0.get(self.series.index(time)).filter(|s| s.start <= time && s.level.clear > 0.0)?;
        let (start, end) = (step.start.max(self.at), step.end);
        let outcome = record.outcome(start, end)?;
        let case = Case::new(self.series, self.recent.as_ref().filter(|_| has_telemetry), start, end)?;
        Some(Example { case, outcome, end })
    }
}

/// About `count` examples at random leads, most of them short, and a few with the telemetry withheld.
pub(super) fn sample<'a>(record: &Record, issues: &'a [Issue], count: usize) -> Vec<Example<'a>> {
    const MOST_PER_ISSUE: usize = 16;
    /// Leads plus this offset are even on a log scale, up to the longest.
    const OFFSET_H: f64 = 0.5;
    const LONGEST_H: f64 = 24.0;
    const WITHHELD_SHARE: f64 = 0.04;
    let mut dice = Dice::default();
    let each = count.div_ceil(issues.len().max(1)).min(MOST_PER_ISSUE);
    let draws = issues.iter().flat_map(|issue| std::iter::repeat_n(issue, each));
    let examples = draws.filter_map(|issue| {
        let ahead_h = OFFSET_H * ((LONGEST_H / OFFSET_H).powf(dice.unit()) - 1.0);
        issue.example(record, (ahead_h * HOUR_S as f64) as i64, dice.unit() > WITHHELD_SHARE)
    });
    examples.collect()
}
