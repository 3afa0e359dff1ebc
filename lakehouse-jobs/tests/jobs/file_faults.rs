//! Any one file of any table is cut, zeroed, deleted or denied, in a real folder.
//!
//! The next run must publish what an undisturbed one does, unless the file held input that nothing else has.
//! After a repair, and doing what it says, the tables must be those of the undisturbed lake.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use gatecast_jobs::lake::{Row, TableDef};
use gatecast_jobs::repair::Repair;
use gatecast_jobs::tables::{
    self, Actual, FarForecast, Forecast, LatestForecast, Model, Outage, PortfolioForecast, Reading,
    SiteOutput, Telemetry, Weather,
};
use rand::prelude::*;

use crate::support::used_lake::*;
use crate::support::*;

const GATE: i64 = USED_UNTIL + 5;
const LATER: i64 = GATE + 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Cut,
    Zero,
    ZeroPart,
    Delete,
    Deny,
}

/// The lake before the fault, and what becomes of it with none.
struct Start {
    lake: Stored,
    at_gate: Vec<LatestForecast>,
    later: Vec<LatestForecast>,
    measurements: Vec<String>,
    history: [Vec<String>; 3],
}

fn start(is_maintained: bool, has_new_weather: bool) -> &'static Start {
    static STARTS: [OnceLock<Start>; 4] = [const { OnceLock::new() }; 4];
    STARTS[2 * usize::from(is_maintained) + usize::from(has_new_weather)].get_or_init(|| {
        let farm = Farm::used();
        if is_maintained {
            maintain_in(&farm, 30);
        }
        if has_new_weather {
            farm.import_new_weather(USED_UNTIL);
        }
        let (lake, history) = (Stored::of(&farm), history(&farm));
        assert_eq!(next_run(&farm).problems, [""; 0]);
        let at_gate = farm.curves();
        farm.run(LATER, &batches(GATE..LATER));
        Start { lake, at_gate, later: farm.curves(), measurements: measurements(&farm), history }
    })
}

fn lines<R: Row + std::fmt::Debug>(farm: &Farm, keep: impl FnMut(&mut R) -> bool) -> Vec<String> {
    let mut rows = farm.rows::<R>();
    rows.retain_mut(keep);
    let mut lines: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
    lines.sort();
    lines
}

fn measurements(farm: &Farm) -> Vec<String> {
    let unstamped = |landed_at: &mut _| {
        *landed_at = at(0);
        true
    };
    [
        lines::<Reading>(farm, |row| unstamped(&mut row.landed_at)),
        lines::<Telemetry>(farm, |row| unstamped(&mut row.landed_at)),
        lines::<SiteOutput>(farm, |_| true),
        lines::<Actual>(farm, |_| true),
    ]
    .concat()
}

/// What had been published before the fault.
fn history(farm: &Farm) -> [Vec<String>; 3] {
    [
        lines::<Forecast>(farm, |row| row.issued_at < at(GATE)),
        lines::<FarForecast>(farm, |row| row.issued_at < at(GATE)),
        lines::<PortfolioForecast>(farm, |row| row.issued_at < at(GATE)),
    ]
}

/// Most files of a table are history, so those that today's version needs are chosen more often.
fn choose_file(farm: &Farm, def: &'static TableDef, random: &mut StdRng) -> PathBuf {
    let (live, all) = (farm.data_files(def), files_below(&farm.path_of(def)));
    let mut log = files_below(&farm.path_of(def).join("_delta_log"));
    let chosen = match random.random_range(0..6) {
        0 => live.last(),
        1 => live.choose(random),
        2 => return farm.last_commit(def),
        3 => {
            log.drain(..log.len().saturating_sub(5));
            log.choose(random)
        }
        4 => log.choose(random),
        _ => None,
    };
    chosen.or(all.choose(random)).unwrap().clone()
}

fn spoil(farm: Farm, file: &std::path::Path, fault: Fault, random: &mut StdRng) -> Farm {
    let mut bytes = std::fs::read(file).unwrap();
    let from = random.random_range(0..bytes.len());
    match fault {
        Fault::Deny => return farm.denying(file),
        Fault::Delete => return std::fs::remove_file(file).map(|()| farm).unwrap(),
        Fault::Cut => bytes.truncate(from),
        Fault::Zero => bytes.fill(0),
        Fault::ZeroPart => bytes[from..].iter_mut().take(512).for_each(|byte| *byte = 0),
    }
    std::fs::write(file, bytes).unwrap();
    farm
}

fn assert_true_basis(rows: &[LatestForecast]) {
    for row in rows {
        let is_fresh = row.telemetry_through.is_some_and(|through| through >= at(USED_UNTIL - 5));
        let basis = match (is_fresh, row.nwp_init_at.is_some()) {
            (true, true) => "corrected",
            (false, true) => "nwp_only",
            (true, false) => "persistence_only",
            (false, false) => "climatology",
        };
        assert_eq!((&*row.basis, row.issued_at), (basis, at(GATE)));
    }
}

/// Returns what became of the forecast at the gate.
fn check_gate(farm: &Farm, start: &Start, def: &'static TableDef, can_lose_input: bool) -> &'static str {
    farm.lake.refresh();
    if def == LatestForecast::TABLE && farm.lake.snapshot(def).is_err() {
        let published = farm.rows::<Forecast>().into_iter().filter(|row| row.issued_at == at(GATE));
        let means: BTreeMap<_, _> =
            published.map(|row| ((row.site_id, row.delivery_start), row.mean_mw)).collect();
        let mut near = start.at_gate.iter().filter(|row| row.delivery_start < at(GATE + 12 * 60));
        assert!(near.all(|row| means[&(row.site_id.clone(), row.delivery_start)] == row.mean_mw));
        return "only in the history tables";
    }
    let curves = farm.curves();
    assert_true_basis(&curves);
    if curves == start.at_gate {
        return "undisturbed";
    }
    assert!(can_lose_input, "the forecast differs, though all its input is there");
    assert!(curves.iter().all(|row| row.telemetry_through == Some(at(GATE))));
    for (site_id, rows) in ["dale", "hill"].map(|id| (id, farm.latest(id))) {
        let of_site = |rows: &[LatestForecast]| {
            Vec::from_iter(rows.iter().filter(|row| &*row.site_id == site_id).cloned())
        };
        assert!(rows.last().unwrap().delivery_end >= at(47 * 60), "{site_id} has lost its day-ahead curve");
        if of_site(&curves) != of_site(&start.at_gate) {
            assert!(
                rows[0].unreadable_inputs.as_deref().is_some_and(|tables| tables.contains(def.name)),
                "{site_id} is not marked"
            );
        }
    }
    "made from less, and marked"
}

/// Does what the repair says, as an operator and the gateways would.
fn bring_back(farm: &Farm, done: &Repair, has_new_weather: bool) {
    let remedies: String =
        done.files.iter().flat_map(|file| &file.loss).map(|loss| loss.remedy.as_str()).collect();
    if remedies.contains("gatecast import") {
        farm.import_all(GATE);
        if has_new_weather {
            farm.import_new_weather(USED_UNTIL);
        }
    }
    if remedies.contains("gatecast train") {
        farm.train(0);
    }
    let is_asked = |batch: &gatecast_wire::Batch| {
        farm.rows::<tables::Resend>().iter().any(|row| {
            *row.gateway_id == *batch.id.gateway_id
                && row.span_start < batch.window_end
                && batch.window_start < row.span_end
        })
    };
    let resent = batches(0..USED_UNTIL).into_iter().filter(is_asked);
    farm.run(LATER, &Vec::from_iter(resent.chain(batches(USED_UNTIL..LATER))));
}

fn schedule(seed: u64, among: &[&'static TableDef]) -> (&'static str, bool) {
    let mut random = StdRng::seed_from_u64(seed);
    let (is_maintained, has_new_weather, has_copies) =
        (random.random_bool(0.3), random.random_bool(0.3), random.random_bool(0.6));
    let start = start(is_maintained, has_new_weather);
    let farm = if has_copies { start.lake.farm() } else { start.lake.farm().without_copies() };
    let def = *among.choose(&mut random).unwrap();
    let file = choose_file(&farm, def, &mut random);
    let fault =
        *[Fault::Cut, Fault::Zero, Fault::ZeroPart, Fault::Delete, Fault::Deny].choose(&mut random).unwrap();
    println!(
        "seed {seed}: {fault:?} {file:?}; maintained {is_maintained}, new weather {has_new_weather}, copies {has_copies}"
    );
    let is_log = file.parent().unwrap().ends_with("_delta_log");
    let is_input = [Weather::TABLE, Model::TABLE, Outage::TABLE].contains(&def);
    let has_copy = has_copies && (is_log || def == Outage::TABLE);
    // With no copy, a vanished last commit that no follower had read looks like one that was never made.
    let is_traceless = !has_copies && fault == Fault::Delete && file == farm.last_commit(def);
    let farm = spoil(farm, &file, fault, &mut random);
    let spoilt = std::fs::read(&file).ok();

    next_run(&farm);
    if is_traceless && ![Reading::TABLE, Telemetry::TABLE, SiteOutput::TABLE].contains(&def) {
        farm.repair(GATE, false);
        farm.run(LATER, &batches(USED_UNTIL..LATER));
        return ("a last commit vanished without a trace", false);
    }
    let gate = check_gate(&farm, start, def, is_input && !has_copy);

    let before = Stored::of(&farm);
    let job = farm.job(GATE);
    let planned = gatecast_jobs::repair::repair(&job, true).unwrap();
    assert!(Stored::of(&farm).is_same_as(&before), "a dry run changed the lake");
    let farm = farm.allowing_all();
    let done = farm.repair(GATE, false);
    let losses = |repair: &Repair| {
        repair.files.iter().flat_map(|file| &file.loss).map(|loss| loss.rows).sum::<usize>()
    };
    assert_eq!(losses(&planned), losses(&done));
    assert!(fault != Fault::Deny || done.files.is_empty(), "{done:#?}");
    // A file that the run has replaced since, such as a hint, need not be kept.
    assert!(
        spoilt.is_none_or(|bytes| !before.holds(&bytes) || Stored::of(&farm).holds(&bytes)),
        "the damaged file is gone"
    );

    bring_back(&farm, &done, has_new_weather);
    assert_eq!(farm.curves(), start.later);
    let found = measurements(&farm);
    let difference = found.iter().zip(&start.measurements).find(|(found, expected)| found != expected);
    assert_eq!((difference, found.len()), (None, start.measurements.len()));
    for ((found, expected), table) in history(&farm).iter().zip(&start.history).zip([
        Forecast::TABLE,
        FarForecast::TABLE,
        PortfolioForecast::TABLE,
    ]) {
        assert_eq!(found.len() + if table == def { losses(&done) } else { 0 }, expected.len());
        assert!(found.iter().all(|row| expected.binary_search(row).is_ok()));
    }
    assert!(farm.opens_in_the_library(def));
    assert_eq!(farm.lake_alerts(LATER), "");
    assert!(farm.repair(LATER, true).files.is_empty());
    maintain_in(&farm, 0);
    (gate, losses(&done) > 0)
}

/// A lost day of site output, a lost last commit that a follower had read, and a hole in the log ahead of one.
#[test]
fn the_rarer_faults_cost_no_gate_either() {
    // What a seed picks depends on how many tables there are to pick from.
    for seed in [217, 394, 781] {
        assert_eq!(schedule(seed, &tables::ALL[..24]), ("undisturbed", false));
    }
}

#[test]
fn any_one_bad_file_costs_no_gate_and_no_row_that_a_repair_does_not_name() {
    let (mut gates, mut with_loss) = (BTreeMap::<_, usize>::new(), 0);
    for seed in fault_seeds() {
        let (gate, has_loss) = schedule(seed, &tables::ALL);
        *gates.entry(gate).or_default() += 1;
        with_loss += usize::from(has_loss);
    }
    println!("the forecast at the gate: {gates:?}; repairs that named lost rows: {with_loss}");
}
