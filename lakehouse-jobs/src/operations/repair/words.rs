//! Says what became of a bad file, which rows are lost, and how to bring them back.

use chrono::{DurationRound, TimeDelta};
use gatecast_lake::{Contents, Finding, Remedy, Row, Rows, Span, TableDef, Time};

use super::{Loss, RepairedFile};
use crate::clock::to_second;
use crate::ingest::import::ledger;
use crate::job::Job;
use crate::pipeline::recovery::rows_of;
use crate::pipeline::steps;
use crate::tables::{
    BatteryPlan, ImportedFile, Model, Outage, Override, PastRunRequest, Price, Reading, SourceForecast,
    Token, Trade, Weather,
};

/// `all_lost` is all that the table has lost.
pub(super) fn describe(
    job: &Job,
    def: &'static TableDef,
    finding: &Finding,
    all_lost: &[&Contents],
) -> RepairedFile {
    let source = steps::writer_of(def).map_or("", |step| step.inputs[0].name);
    let mut loss = None;
    let taken_out = if finding.file.is_missing() { "taken out of the table" } else { "set aside" };
    let action = match (&finding.remedy, rows_of(def)) {
        (Remedy::None, _) if finding.file.is_damaged() => {
            "not mended, because of the error below. If that is a denied permission, give the lake's whole \
             folder to the user that runs the jobs, with `chown -R`, and repair again as that user"
                .into()
        }
        (Remedy::None, _) => {
            "left alone, since it may be sound. Mend its owner and permissions, or the storage. \
             If it is lost for good, move it out of the table's folder and repair again"
                .into()
        }
        (Remedy::RestoredFromCopy, _) => "restored from its copy".into(),
        (Remedy::RestoredFrom(twin), _) => format!("restored from the same file in {}", twin.name),
        (Remedy::Rewritten, _) => "written anew".into(),
        (Remedy::HistoryCut { first_version }, _) => {
            format!("set aside with the log before it, so time travel starts at version {first_version}")
        }
        (Remedy::Reset { version, .. }, Rows::Derived) => {
            format!("replaced, and what was written from version {version} on is made again from {source}")
        }
        (Remedy::Reset { .. }, Rows::Replaced) => {
            "replaced, and runs write its rows again as they need them".into()
        }
        (Remedy::Reset { rows_recovered, .. }, Rows::Recorded | Rows::Accepted) => {
            format!(
                "replaced, with {} recovered from the data files in the table's folder",
                row_count(*rows_recovered)
            )
        }
        (Remedy::TakenBack { rows_recovered }, _) => {
            format!("taken back from the sound copy in its place, with {}", row_count(*rows_recovered))
        }
        (Remedy::TakenOut(_), Rows::Replaced) => {
            format!("{taken_out}, and runs write its rows again as they need them")
        }
        (Remedy::TakenOut(rows), Rows::Derived) => {
            loss = beyond_retention(job, def, rows);
            format!("{taken_out}, and made again from {source}: {}", description(def, rows))
        }
        (Remedy::TakenOut(rows), Rows::Recorded | Rows::Accepted) => {
            loss = Some(Loss {
                rows: rows.rows,
                description: description(def, rows),
                remedy: remedy(job, def, rows, all_lost),
            });
            taken_out.into()
        }
    };
    RepairedFile {
        problem: finding.file.describe(),
        action,
        loss,
        is_mended: !matches!(finding.remedy, Remedy::None),
    }
}

/// To whole seconds, outward.
pub(super) fn bounds(span: Span) -> [String; 2] {
    let second = TimeDelta::seconds(1);
    let times = [span.start().duration_trunc(second), span.end().duration_round_up(second)];
    times.map(|time| to_second(time.unwrap_or(Time::UNIX_EPOCH)))
}

fn row_count(count: usize) -> String {
    format!("{count} {}", if count == 1 { "row" } else { "rows" })
}

fn description(def: &TableDef, rows: &Contents) -> String {
    let Some((first, last)) = &rows.keys else { return "rows, of which the log says nothing more".into() };
    let keys = if first == last { first.clone() } else { format!("{first} to {last}") };
    let [from, to] = bounds(rows.span);
    format!("{} ({} {keys}; {} from {from} to {to})", row_count(rows.rows), def.key, def.time.0)
}

/// Derived rows cannot be made again where retention has deleted their source.
fn beyond_retention(job: &Job, def: &'static TableDef, rows: &Contents) -> Option<Loss> {
    // An input that does not open is reported by the step that then fails on it.
    let expired =
        |input: &&'static TableDef| Some((job.lake.snapshot(input).ok()?.expired_before()?, input.name));
    let (kept_from, source) = steps::writer_of(def)?.inputs.iter().filter_map(expired).max()?;
    let [from, to] = bounds(rows.span.intersect(Span::new(Time::MIN_UTC, kept_from))?);
    Some(Loss {
        rows: rows.rows,
        description: format!("those of its rows from {from} to {to}, which {source} no longer keeps"),
        remedy: "import that time again, or restore the lake from a backup".into(),
    })
}

fn remedy(job: &Job, def: &'static TableDef, lost: &Contents, all_lost: &[&Contents]) -> String {
    let [from, to] = bounds(lost.span);
    let import = |kind: &str| {
        let files = match ledger::files_behind(job, def, all_lost) {
            Ok(paths) if paths.is_empty() => "FILES".into(),
            Ok(paths) => Vec::from_iter(paths.iter().map(|path| quoted(path))).join(" "),
            Err(error) => format!("FILES ({error})"),
        };
        format!(
            "import these files again, in this order and with the same options: `gatecast import {kind} {files}`"
        )
    };
    let either = |kind: &str, live: String| {
        let feeds = format!(
            "give each [[feed]] a new id, so that it is read again from its start or its start_at, and post again what was posted from {from} to {to}"
        );
        let feeds = Some(feeds).filter(|_| {
            def == Reading::TABLE
                && lost.may_hold_feed_rows()
                && (!lost.may_hold_imports() || job.config.has_feeds())
        });
        let ways =
            [lost.may_hold_imports().then(|| import(kind)), lost.may_hold_live_rows().then_some(live), feeds];
        Vec::from_iter(ways.into_iter().flatten()).join("; or ")
    };
    match def {
        _ if def == Reading::TABLE => either(
            "telemetry",
            format!(
                "gateways send them again if they still hold them: `gatecast resend --from {from} --to {to}`, which a repair does by itself"
            ),
        ),
        _ if def == Weather::TABLE => {
            let [begun, _] = bounds(lost.span.widen(TimeDelta::days(1), TimeDelta::zero()));
            either("nwp", format!("fetch them again: `gatecast weather --from {begun}`"))
        }
        _ if def == Outage::TABLE => format!("forecasts lack these notices until you {}", import("outages")),
        _ if def == Price::TABLE => format!("these prices are missing until you {}", import("prices")),
        _ if def == BatteryPlan::TABLE => format!("forecasts lack these plans until you {}", import("plans")),
        _ if def == SourceForecast::TABLE => {
            format!("comparisons and blends lack these forecasts until you {}", import("forecasts --source NAME"))
        }
        _ if def == Trade::TABLE => format!("positions lack these trades until you {}", import("trades")),
        _ if def == Override::TABLE => "forecasts lack these overrides until they are entered again".into(),
        _ if def == Model::TABLE => {
            "`gatecast train` fits new models, best once any lost weather and telemetry are back; until then an older model or physics stands in".into()
        }
        _ if def == Token::TABLE => {
            "these tokens no longer work: `gatecast token create` makes new ones".into()
        }
        _ if def == PastRunRequest::TABLE => "nothing need be done: missing runs are asked for again".into(),
        _ if def == ImportedFile::TABLE => {
            "nothing need be done: those files would land twice if imported again".into()
        }
        _ => "they are a record of what happened, so only a backup has them: copy the file back into the table's folder, and repair again before the next `maintain`".into(),
    }
}

/// As a shell takes it.
fn quoted(path: &str) -> String {
    let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
