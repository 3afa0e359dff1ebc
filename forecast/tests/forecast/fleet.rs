//! Portfolios, daily energy and reference sites, on farms whose errors move together in two clusters.

use std::sync::LazyLock;

use chrono::TimeDelta;
use gatecast_forecast::detailed::{
    Dependence, DetailedSite, FleetScores, Forecast, Inputs, Outcomes, References,
};
use gatecast_forecast::*;

use crate::world::*;

const DAYS: usize = 380;
const TRAINED_DAYS: i64 = 180;

struct Farm {
    site: DetailedSite,
    world: World,
    model: Model,
}

/// The first three share most of their errors, as do the next two. The last shares none.
static FARMS: LazyLock<Vec<Farm>> = LazyLock::new(|| {
    let farm = |(index, cluster): (u64, u64)| {
        let [shared, own] = [50 + cluster, 60 + index].map(|seed| wander(seed, DAYS * 48, 10.0));
        let world =
            World::with_errors(DAYS, 7, shared.iter().zip(own).map(|(shared, own)| 1.3 * shared + 0.6 * own));
        let site = Site { id: format!("farm-{index}"), ..wind_farm() };
        Farm { model: world.fit(&site, day(TRAINED_DAYS)), site: site.into(), world }
    };
    (0..).zip([0, 0, 0, 1, 1, 2]).map(farm).collect()
});

fn learned<T>(fit: impl Fn(&[&DetailedSite], &[&detailed::ErrorRecord]) -> T) -> T {
    let records: Vec<_> = FARMS.iter().map(|farm| farm.model.base.clone().into_record()).collect();
    fit(&Vec::from_iter(FARMS.iter().map(|farm| &farm.site)), &Vec::from_iter(&records))
}

impl Farm {
    fn issue(&self, at: Time, hours: i64, change: impl FnOnce(&mut Inputs)) -> Forecast {
        let (market, horizon) = (market(30), Some(TimeDelta::hours(hours)));
        let base =
            detailed::base_forecast(&self.site, &market, &self.world.runs, &[], at, Some(&self.model.base));
        let mut inputs = Inputs::new(&self.world.outputs, &base, &[]);
        change(&mut inputs);
        detailed::forecast(&self.site, &market, at, &inputs, &self.model.correction, horizon)
    }

    fn measured_mwh(&self, from: Time, to: Time) -> f64 {
        actual(&self.world.outputs, from, to).unwrap().energy_mwh
    }
}

fn noons() -> impl Iterator<Item = Time> {
    (TRAINED_DAYS..DAYS as i64 - 2).map(|n| day(n) + TimeDelta::hours(12))
}

#[test]
fn bands_of_portfolios_and_of_days_hold_about_four_in_five() {
    let (market, dependence) =
        (market(30), learned(|sites, records| Dependence::fit(sites, records, Correlation::default())));
    let issued: Vec<Vec<_>> =
        noons().map(|at| FARMS.iter().map(|farm| farm.issue(at, 36, |_| {})).collect()).collect();
    // One dependence serves a cluster and a mix, since it keeps each pair's correlation.
    for places in [&[0, 1, 2][..], &[0, 3, 5], &[4]] {
        let members: Vec<_> =
            places.iter().map(|at| (&FARMS[*at].site, &FARMS[*at].world.outputs[..])).collect();
        let outcomes = Outcomes::of_portfolio("sum", &market, &members, (day(0), day(DAYS as i64))).unwrap();
        let (mut scores, mut energy, mut summed) =
            (FleetScores::default(), Errors::default(), Errors::default());
        for (forecasts, noon) in issued.iter().zip(noons()) {
            let members: Vec<_> = places.iter().map(|at| (&FARMS[*at].site, &forecasts[*at])).collect();
            let sum = detailed::portfolio(&members, &[], &dependence);
            assert_sound(&sum.vintage);
            scores.add(&outcomes, &sum);
            let (from, to) = market.day_bounds(sum.days[1].market_day);
            assert_eq!((from - noon, sum.days.len()), (TimeDelta::hours(12), 2));
            let measured_mwh = places.iter().map(|at| FARMS[*at].measured_mwh(from, to)).sum();
            energy.add(measured_mwh, sum.days[1].mean_mwh, &sum.days[1].quantiles_mwh, 0.0);
            let of_periods = std::array::from_fn(|i| {
                sum.vintage.rows[24..].iter().map(|row| row.quantiles_mw[i] / 2.0).sum()
            });
            summed.add(measured_mwh, 0.0, &of_periods, 0.0);
        }
        // Bands allow for rare large errors and for drift, which real farms have and these do not.
        let by_lead = scores.portfolios().by_lead().into_iter().map(|(_, scores)| scores.forecast.coverage());
        by_lead.for_each(|coverage| assert_near(coverage, 0.82, 0.06));
        assert_near(energy.coverage(), 0.84, 0.08);
        assert!(
            summed.coverage() > 0.95 && energy.pinball() < 0.92 * summed.pinball(),
            "{energy:?} {summed:?}"
        );
    }
}

#[test]
fn a_sum_is_as_wide_as_its_own_pairs_of_sites_make_it() {
    let dependence = learned(|sites, records| Dependence::fit(sites, records, Correlation::default()));
    let forecasts: Vec<_> = FARMS.iter().map(|farm| farm.issue(day(70), 24, |_| {})).collect();
    let band_mw = |forecast: &Forecast| {
        forecast.vintage.rows[24..].iter().map(|row| row.quantiles_mw[5] - row.quantiles_mw[1]).sum::<f64>()
    };
    let [together, apart] = [[0, 1, 2], [0, 3, 5]].map(|places| {
        let sum = detailed::portfolio(&places.map(|at| (&FARMS[at].site, &forecasts[at])), &[], &dependence);
        band_mw(&sum) / places.iter().map(|at| band_mw(&forecasts[*at])).sum::<f64>()
    });
    assert!(together > 0.87 && apart < 0.72, "{together} {apart}");
}

#[test]
fn todays_energy_is_what_was_measured_and_what_is_forecast() {
    let (farm, late) = (&FARMS[0], day(70) + TimeDelta::hours(21));
    let (forecast, blind) = (farm.issue(late, 3, |_| {}), farm.issue(late, 3, |inputs| inputs.outputs = &[]));
    let rest_mwh: f64 = forecast.vintage.rows.iter().map(ForecastRow::energy_mwh).sum();
    assert_near(forecast.days[0].mean_mwh, farm.measured_mwh(day(70), late) + rest_mwh, 1e-9);
    assert_eq!([&forecast, &blind].map(|one| one.days[0].measured_share), [21.0 / 24.0, 0.0]);
    let band_mwh = |one: &Forecast| one.days[0].quantiles_mwh[5] - one.days[0].quantiles_mwh[1];
    assert!(band_mwh(&blind) > 3.0 * band_mwh(&forecast));
    assert_eq!(farm.issue(late, 2, |_| {}).days, [], "a day that the rows do not finish has no energy");
}

#[test]
fn a_silent_site_is_corrected_from_whichever_of_its_references_are_live() {
    let references = learned(|sites, records| [0, 5].map(|index| References::fit(sites, records, index)));
    let best: Vec<_> = references[0].iter().flat_map(References::sites).take(2).map(|(id, _)| id).collect();
    assert!(best.contains(&"farm-1") && best.contains(&"farm-2"), "{best:?}");
    let latest: Vec<_> = noons()
        .map(|at| Vec::from_iter(FARMS.iter().map(|farm| farm.issue(at, 1, |_| {}).latest_error)))
        .collect();
    let next_hour = |index: usize, references: &Option<References>, live: &[usize]| {
        let mut errors = Errors::default();
        for (at, latest) in noons().zip(&latest) {
            let of = |id: &str| latest[*live.iter().find(|place| FARMS[**place].site.id == id)?];
            let guidance = references.as_ref().and_then(|all| all.guidance(of));
            let forecast =
                FARMS[index].issue(at, 1, |inputs| (inputs.outputs, inputs.guidance) = (&[], guidance));
            for row in &forecast.vintage.rows {
                assert_eq!(row.basis, Basis::NwpOnly);
                errors.add(
                    2.0 * FARMS[index].measured_mwh(row.period.start, row.period.end),
                    row.mean_mw,
                    &row.quantiles_mw,
                    8.0,
                );
            }
        }
        errors
    };
    let [alone, with_one, with_all] =
        [&[][..], &[1], &[1, 2, 3, 4, 5]].map(|live| next_hour(0, &references[0], live));
    assert!(
        with_all.mae() < with_one.mae() && with_one.mae() < 0.85 * alone.mae(),
        "{alone:?} {with_one:?} {with_all:?}"
    );
    assert_near(with_all.coverage(), 0.8, 0.09);
    let [alone, among_strangers] = [&[][..], &[0, 1, 2, 3, 4]].map(|live| next_hour(5, &references[1], live));
    assert!(among_strangers.mae() < 1.02 * alone.mae());
}

#[test]
fn telemetry_within_its_delay_is_not_live_and_not_degraded() {
    let state = |delay_h, last_h| {
        let mut site = DetailedSite::from(wind_farm());
        site.telemetry_delay = TimeDelta::hours(delay_h);
        let (base, outputs) = (base_of(&site, |_| wind(8.0)), steady(last_h - 3, last_h, 3.0));
        let (row, detail) = at_hour(&issue_in_detail(&site, 40.0, &Inputs::new(&outputs, &base, &[])), 41.0);
        (row.basis, detail.live_share, detail.degraded_share)
    };
    assert_eq!(state(36, 40), (Basis::Corrected, 1.0, 0.0));
    assert_eq!(state(2, 38), (Basis::Corrected, 0.0, 0.0));
    assert_eq!([state(36, 24), state(36, 4)], [(Basis::NwpOnly, 0.0, 0.0); 2]);
    assert_eq!([state(36, 3), state(0, 38)], [(Basis::NwpOnly, 0.0, 1.0); 2]);
}
