//! Samples for the correction: past issue times, each with what was known then and what came of it.

use super::data::TrainingData;
use super::hindcast::PastBaseline;
use super::rng::Rng;
use crate::baseline::Series;
use crate::correction::recent::Recent;
use crate::correction::target::Target;
use crate::time::HOUR_S;

/// Samples of one issue time are much alike, so more add little.
const MOST_PER_ISSUE: usize = 16;
/// A sample's lead plus this offset is uniform on a log scale, up to [`LONGEST_H`]. So most leads are short.
const OFFSET_H: f64 = 0.5;
const LONGEST_H: f64 = 24.0;
/// This share of samples has its telemetry withheld, so that the networks learn to do without it.
const WITHHELD_SHARE: f64 = 0.04;

/// What a forecast issued `at`, in Unix seconds, would have known.
pub(super) struct Issue<'a> {
    at: i64,
    series: &'a Series,
    recent: Option<Recent>,
}

pub(super) struct Sample<'a> {
    pub target: Target<'a>,
    pub outcome: f64,
    /// When the outcome was known.
    pub end: i64,
}

impl<'a> Issue<'a> {
    /// `None` if none of `baselines` was in use `at`.
    pub fn new(data: &TrainingData, baselines: &'a [PastBaseline], at: i64) -> Option<Self> {
        let series = &PastBaseline::in_use(baselines, at)?.series;
        Some(Self { at, series, recent: Recent::new(data.readings_before(at), series) })
    }

    /// The period `ahead_s` after the issue time, or what is left of it; `None` at night or with no outcome.
    pub fn sample(&self, data: &TrainingData, ahead_s: i64) -> Option<Sample<'_>> {
        self.sample_given(self.recent.as_ref(), data, ahead_s)
    }

    /// The same for a site whose telemetry is stale.
    pub fn sample_without_telemetry(&self, data: &TrainingData, ahead_s: i64) -> Option<Sample<'static>> {
        self.sample_given(None, data, ahead_s)
    }

    fn sample_given<'r>(
        &self,
        recent: Option<&'r Recent>,
        data: &TrainingData,
        ahead_s: i64,
    ) -> Option<Sample<'r>> {
        let step = self.series.lit_step_at(self.at + ahead_s)?;
        let (start, end) = (step.start.max(self.at), step.end);
        let outcome = data.outcome(start, end)?;
        Some(Sample { target: Target::new(self.series, recent, start, end)?, outcome, end })
    }
}

/// About `count` samples, at random leads.
pub(super) fn draw<'a>(data: &TrainingData, issues: &'a [Issue], count: usize) -> Vec<Sample<'a>> {
    let mut rng = Rng::default();
    let each = count.div_ceil(issues.len().max(1)).min(MOST_PER_ISSUE);
    let draws = issues.iter().flat_map(|issue| std::iter::repeat_n(issue, each));
    let samples = draws.filter_map(|issue| {
        let ahead_h = OFFSET_H * ((LONGEST_H / OFFSET_H).powf(rng.uniform()) - 1.0);
        let has_telemetry = rng.uniform() > WITHHELD_SHARE;
        issue.sample_given(
            issue.recent.as_ref().filter(|_| has_telemetry),
            data,
            (ahead_h * HOUR_S as f64) as i64,
        )
    });
    samples.collect()
}
