//! How each table is mended, and those that jobs mend by themselves.

use gatecast_lake::{Finding, LakeError, Recovery, Remedy, Row, Rows, TableDef, Time};

use crate::Result;
use crate::clock::wall_time;
use crate::job::Job;
use crate::pipeline::steps::{self, Step};
use crate::tables::{
    BatteryPlan, FarForecast, FeedState, Forecast, Gateway, HourlyError, JobState, LatestEnergy,
    LatestForecast, Model, Outage, Override, Price, Reading, ReferenceSites, Scheduled, SourceForecast,
    SourceWeight, Trade, Weather,
};

const ACCEPTED: [&TableDef; 9] = [
    Reading::TABLE,
    Weather::TABLE,
    Outage::TABLE,
    Price::TABLE,
    BatteryPlan::TABLE,
    SourceForecast::TABLE,
    Trade::TABLE,
    Override::TABLE,
    Scheduled::TABLE,
];

pub(crate) fn rows_of(def: &'static TableDef) -> Rows {
    if steps::writer_of(def).is_some_and(|step| step.rebuild.is_some() && step.outputs[0] == def) {
        Rows::Derived
    } else if [
        LatestForecast::TABLE,
        LatestEnergy::TABLE,
        ReferenceSites::TABLE,
        SourceWeight::TABLE,
        Gateway::TABLE,
        FeedState::TABLE,
        JobState::TABLE,
        HourlyError::TABLE,
    ]
    .contains(&def)
    {
        Rows::Replaced
    } else if ACCEPTED.contains(&def) {
        Rows::Accepted
    } else {
        Rows::Recorded
    }
}

pub(crate) fn mend(
    job: &Job,
    def: &'static TableDef,
    dry_run: bool,
    started_at: Time,
) -> (Vec<Finding>, Result<(), LakeError>) {
    const FORECASTS: [&TableDef; 3] = [LatestForecast::TABLE, Forecast::TABLE, FarForecast::TABLE];
    let twins: Vec<_> =
        FORECASTS.into_iter().filter(|twin| FORECASTS.contains(&def) && *twin != def).collect();
    let sinks = steps::in_order().into_iter().filter_map(Step::follows).filter(|(source, _)| *source == def);
    // A follower that does not open is reported by its own check.
    let followers: Vec<_> = sinks.filter_map(|(_, sink)| job.lake.snapshot(sink).ok()).collect();
    let recovery = Recovery { rows: rows_of(def), twins: &twins, followers: &followers, dry_run, started_at };
    let mut findings = Vec::new();
    let outcome = job.lake.mend(def, recovery, &mut findings);
    (findings, outcome)
}

/// Mends the logs of the tables whose rows a run replaces whole, if they keep it from publishing.
pub(crate) fn mend_latest_forecast(job: &Job) -> Result<()> {
    [LatestForecast::TABLE, LatestEnergy::TABLE].into_iter().try_for_each(|def| {
        match job.lake.snapshot(def) {
            Err(LakeError::BadFile(bad)) if bad.is_damaged() => Ok(mend(job, def, false, wall_time()).1?),
            // Any other error is reported by the step that meets it.
            _ => Ok(()),
        }
    })
}

/// Sets damaged models aside, so that training can replace them.
pub(crate) fn set_damaged_models_aside(job: &Job) -> Result<()> {
    let (findings, outcome) = mend(job, Model::TABLE, false, wall_time());
    for finding in &findings {
        if matches!(finding.remedy, Remedy::None) {
            return Err(LakeError::from(finding.file.clone()).into());
        }
        tracing::warn!("{}, and has been set aside", finding.file.describe());
    }
    outcome?;
    Ok(job.lake.clear_damage(Model::TABLE)?)
}
