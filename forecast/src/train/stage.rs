//! Fits the correction of one kind of standing forecast.

use super::descent::{self, Course, Lesson};
use super::examples::{Episode, Example, issues, sample};
use super::record::Record;
use super::{Dice, calibrate, linear};
use crate::correction::Stage;
use crate::math::share;

/// Samples of these sizes bound the time that a fit takes, however long the history.
const MOST_ISSUES: f64 = 25_000.0;
const MOST_EXAMPLES: f64 = 80_000.0;
const FOLDS: usize = 6;
const COURSE: Course =
    Course { networks: 3, folds: FOLDS, steps: 2000, rate: 0.005, decay: 0.15, noise: 0.2, mean_weight: 0.1 };

pub(super) struct FittedStage {
    /// Fitted without the first fold, which has the last block of history.
    pub blind: Stage,
    pub stage: Stage,
}

/// `None` if the episodes hold too few outcomes. `effort` scales the work done.
pub(super) fn fit(
    record: &Record,
    episodes: &[Episode],
    has_weather: bool,
    effort: f64,
) -> Option<FittedStage> {
    let mut dice = Dice::default();
    let kept = (effort * MOST_ISSUES / record.readings.len() as f64).min(1.0);
    let issues =
        issues(record, episodes, record.readings.iter().map(|r| r.end).filter(|_| dice.unit() < kept));
    let examples = sample(record, &issues, (effort * MOST_EXAMPLES) as usize);
    let fold = |example: &Example| record.fold(example.end, FOLDS);
    let earlier: Vec<_> = examples.iter().filter(|example| fold(example) != 0).collect();
    if earlier.len() < 100 {
        return None;
    }
    let hours = record.usable_hours * share(issues.len() as f64, kept * record.readings.len() as f64);
    let mut stage = linear::fit(record, &examples.iter().collect::<Vec<_>>(), has_weather);

    let lesson = |example: &Example| {
        let Example { case, outcome, end } = example;
        let (persistence, bias) = stage.linear(case);
        let point = case.level.base + persistence + bias;
        // The loss is in power, but short leads count as much as long ones.
        let weight = record.weight(*end) * (case.level.spread + 0.02);
        Lesson::new(case.inputs(point), (point, case.width()), *outcome, weight, fold(example))
    };
    let scaled = |count: usize| (effort * count as f64).ceil() as usize;
    let course =
        Course { networks: scaled(COURSE.networks), steps: scaled(COURSE.steps), ..COURSE }.fitted_to(hours);
    let committee = descent::fit(examples.iter().map(lesson).collect(), course);

    let blind: Vec<_> = (0..course.networks).map(|n| committee.blind_to(n, FOLDS)).collect();
    let unseen = examples.iter().filter_map(|example| {
        let (committee, case) = (blind.get(fold(example))?, &example.case);
        let (persistence, bias) = stage.linear(case);
        Some((example, committee.apply(|| case.inputs(case.level.base + persistence + bias))))
    });
    let mut unseen: Vec<_> = unseen.collect();
    let trust = calibrate::trust(record, &stage, &unseen);
    unseen.iter_mut().for_each(|(_, shape)| *shape = shape.map(|part| trust * part));
    let unseen_hours = hours * share(unseen.len() as f64, examples.len() as f64);
    stage.widening = calibrate::widening(record, &stage, &unseen, unseen_hours);
    stage.committee = committee.scaled(trust);

    let weights = linear::fit(record, &earlier, has_weather).weights;
    let blind = Stage { weights, committee: stage.committee.blind_to(0, FOLDS), widening: stage.widening };
    Some(FittedStage { blind, stage })
}
