//! The sum of several sites' forecasts. Means add; bands add only as far as errors move together.

use std::collections::HashMap;

use super::connection::SharedConnection;
use super::dependence::{Among, ByScale, Dependence, Scale};
use crate::cause::Cause;
use crate::detailed_site::DetailedSite;
use crate::math::share;
use crate::vintage::distribution::Distribution;
use crate::vintage::energy::DayEnergy;
use crate::vintage::{Forecast, ForecastRow, RowDetail, Vintage};

/// From this long after a site's last reading, its errors correlate as those of the weather do.
const FAR_LEAD_H: f64 = 6.0;

/// Sums forecasts of one market and issue time, over the periods that all of them have. `connections` may be any.
///
/// The worst `basis` of the plants, the oldest weather and the oldest telemetry stand for the whole. A row's
/// restriction is that of the site which loses most, and its shares are the sites' means by capacity.
pub fn portfolio(
    members: &[(&DetailedSite, &Forecast)],
    connections: &[SharedConnection],
    dependence: &Dependence,
) -> Forecast {
    let sites: Vec<_> = members.iter().map(|(site, _)| *site).collect();
    let places: HashMap<_, _> = sites.iter().enumerate().map(|(place, site)| (&*site.id, place)).collect();
    let connections = connections.iter().filter_map(|connection| {
        let members: Vec<_> =
            connection.site_ids.iter().filter_map(|id| places.get(&**id).copied()).collect();
        (!members.is_empty()).then_some((connection, members))
    });
    let mut sum = Summing {
        members,
        connections: connections.collect(),
        among: dependence.among(&sites),
        parts: Vec::new(),
    };

    let vintages = || members.iter().map(|(_, forecast)| &forecast.vintage);
    let row_count = vintages().map(|vintage| vintage.rows.len()).min().unwrap_or(0);
    let (rows, details) = (0..row_count).map(|index| sum.row(index)).unzip();
    let vintage = Vintage {
        issued_at: vintages().map(|vintage| vintage.issued_at).max().unwrap_or_default(),
        telemetry_through: vintages().map(|vintage| vintage.telemetry_through).min().flatten(),
        rows,
    };
    let day_count = members.iter().map(|(_, forecast)| forecast.days.len()).min().unwrap_or(0);
    let lasting = members.iter().map(|(_, forecast)| forecast.persistence);
    Forecast {
        days: (0..day_count).map(|index| sum.day(index)).collect(),
        persistence: lasting.max_by(|a, b| a.with_weather_h.total_cmp(&b.with_weather_h)).unwrap_or_default(),
        ..Forecast::new(vintage, details)
    }
}

/// One site's part of a sum.
struct Part {
    distribution: Distribution,
    /// How much of its error is of each scale, and how much strikes many sites at once.
    scales: ByScale,
    widespread: f64,
}

struct Summing<'a> {
    members: &'a [(&'a DetailedSite, &'a Forecast)],
    /// Each with the places of those members that it has.
    connections: Vec<(&'a SharedConnection, Vec<usize>)>,
    among: Among<'a>,
    parts: Vec<Part>,
}

impl Summing<'_> {
    fn row(&mut self, index: usize) -> (ForecastRow, RowDetail) {
        let mut totals = RowTotals::new(&self.members[0].1.vintage.rows[index]);
        self.parts.clear();
        for (site, forecast) in self.members {
            let (row, detail) = (&forecast.vintage.rows[index], &forecast.details[index]);
            totals.add(site, row, detail);
            let mut scales = ByScale::default();
            if row.basis.has_weather() {
                let through = forecast.vintage.telemetry_through.filter(|_| row.basis.has_telemetry());
                let lead_h =
                    through.map_or(FAR_LEAD_H, |at| (row.period.start - at).as_seconds_f64() / 3600.0);
                scales[Scale::Far as usize] = (lead_h / FAR_LEAD_H).clamp(0.0, 1.0).sqrt();
                scales[Scale::Near as usize] = 1.0 - scales[Scale::Far as usize];
            } else {
                scales[Scale::NoWeather as usize] = 1.0;
            }
            let distribution = Distribution::of(row, detail);
            let widespread = distribution.doubt_from(detail, Cause::is_widespread);
            self.parts.push(Part { distribution, scales, widespread });
        }
        self.join_connections(index);
        totals.detail.unannounced_mw -= self.unannounced_beyond_connections(index);
        totals.finish(&self.sum())
    }

    /// The part of the sites' unannounced power that could not pass their connections.
    fn unannounced_beyond_connections(&self, index: usize) -> f64 {
        let beyond = |(connection, places): &(&SharedConnection, Vec<usize>)| {
            let forecasts = || places.iter().map(|at| self.members[*at].1);
            let available_mw: f64 = forecasts().map(|one| one.vintage.rows[index].available_mw).sum();
            let unannounced_mw: f64 = forecasts().map(|one| one.details[index].unannounced_mw).sum();
            (available_mw + unannounced_mw - connection.limit_mw).max(0.0).min(unannounced_mw)
        };
        self.connections.iter().map(beyond).sum()
    }

    /// Where a connection binds, one site's loss is another's gain. So its sites count as one, in the place of the
    /// most uncertain.
    fn join_connections(&mut self, index: usize) {
        for (connection, places) in &self.connections {
            let deviation = |place: &&usize| self.parts[**place].distribution.deviation;
            let Some(&main) = places.iter().max_by(|a, b| deviation(a).total_cmp(&deviation(b))) else {
                continue;
            };
            let is_whole = places.len() == connection.site_ids.len();
            let sum = |of: fn(&Distribution) -> f64| {
                places.iter().map(|at| of(&self.parts[*at].distribution)).sum::<f64>()
            };
            let (mean, most) = (sum(|part| part.mean), sum(|part| part.most));
            match connection.totals.get(index).copied().flatten().filter(|_| is_whole) {
                Some(total) => {
                    places.iter().for_each(|at| self.parts[*at].distribution = Distribution::default());
                    let added_mw =
                        places.iter().map(|at| self.members[*at].1.details[index].override_mw).sum();
                    let total = if added_mw == 0.0 { total } else { total.moved(added_mw, 1.0) };
                    self.parts[main].distribution = Distribution { mean, ..total };
                }
                None => self.parts[main].distribution.most -= (most - connection.limit_mw.max(mean)).max(0.0),
            }
        }
    }

    fn day(&mut self, index: usize) -> DayEnergy {
        let (mut measured_mw, mut capacity_mw) = (0.0, 0.0);
        self.parts.clear();
        for (site, forecast) in self.members {
            let (day, site_mw) = (&forecast.days[index], site.capacity_at(forecast.vintage.issued_at));
            measured_mw += day.measured_share * site_mw;
            capacity_mw += site_mw;
            let mut scales = ByScale::default();
            scales[Scale::NoWeather as usize] = day.no_weather;
            scales[Scale::Day as usize] = 1.0 - day.no_weather;
            self.parts.push(Part { distribution: day.distribution, scales, widespread: day.widespread });
        }
        let first = &self.members[0].1;
        let market_day = first.days[index].market_day;
        // The last period's number tells the day's length, whatever the clocks do.
        let last = first.vintage.rows.iter().rfind(|row| row.period.market_day == market_day);
        let hours = last.map_or(0.0, |row| f64::from(row.period.number) * row.period.hours());
        for (connection, places) in &self.connections {
            let sum = |of: fn(&Distribution) -> f64| {
                places.iter().map(|at| of(&self.parts[*at].distribution)).sum::<f64>()
            };
            let excess_mwh = sum(|part| part.most) - (connection.limit_mw * hours).max(sum(|part| part.mean));
            self.parts[places[0]].distribution.most -= excess_mwh.max(0.0);
        }
        DayEnergy::new(market_day, self.sum(), share(measured_mw, capacity_mw))
    }

    fn sum(&self) -> Distribution {
        let (mut sum, mut scales, mut widespread) = (Distribution::default(), ByScale::<f64>::default(), 0.0);
        for part in &self.parts {
            sum.add(&part.distribution, 1.0);
            scales
                .iter_mut()
                .zip(part.scales)
                .for_each(|(sum, one)| *sum += one * part.distribution.deviation);
            widespread += part.widespread * part.distribution.deviation;
        }
        let deviations: Vec<_> = self.parts.iter().map(|part| part.distribution.deviation).collect();
        let variance = self.among.variance(&deviations, scales.map(|part| share(part, sum.deviation)));
        // One storm, snowfall or price stops many sites at once, so that part of the band does not cancel.
        let together = share(widespread, sum.deviation).powi(2);
        sum.with_variance(variance + together * (sum.deviation.powi(2) - variance))
    }
}

/// Over the sites, in one period. Shares are summed in MW.
struct RowTotals {
    row: ForecastRow,
    detail: RowDetail,
    has_plant: bool,
    capacity_mw: f64,
    most_lost_mw: f64,
}

impl RowTotals {
    fn new(first: &ForecastRow) -> Self {
        let row = ForecastRow { base_mw: 0.0, bias_mw: 0.0, persistence_mw: 0.0, ..*first };
        Self { row, detail: RowDetail::default(), has_plant: false, capacity_mw: 0.0, most_lost_mw: 0.0 }
    }

    fn add(&mut self, site: &DetailedSite, row: &ForecastRow, detail: &RowDetail) {
        let (sum, capacity_mw) = (&mut self.row, site.capacity_at(row.period.start));
        sum.base_mw += row.base_mw;
        sum.bias_mw += row.bias_mw;
        sum.persistence_mw += row.persistence_mw;
        // A battery needs no weather, so it does not make the portfolio lack any.
        match (site.is_battery, self.has_plant) {
            (true, true) => {}
            (false, false) => {
                (sum.basis, sum.nwp_init_at, self.has_plant) = (row.basis, row.nwp_init_at, true)
            }
            _ => {
                (sum.basis, sum.nwp_init_at) =
                    (sum.basis.max(row.basis), sum.nwp_init_at.min(row.nwp_init_at))
            }
        }
        let lost_mw = detail.potential_mw - row.mean_mw;
        if detail.restriction.is_some() && lost_mw > self.most_lost_mw {
            (self.detail.restriction, self.most_lost_mw) = (detail.restriction, lost_mw);
        }
        self.detail.potential_mw += detail.potential_mw;
        self.detail.blend_mw += detail.blend_mw;
        self.detail.override_mw += detail.override_mw;
        self.detail.unannounced_mw += detail.unannounced_mw;
        self.detail.price_loss_mw += detail.price_loss_mw;
        self.detail.cut_out_chance += detail.cut_out_chance * capacity_mw;
        self.detail.live_share += detail.live_share * capacity_mw;
        self.detail.degraded_share += detail.degraded_share * capacity_mw;
        self.capacity_mw += capacity_mw;
    }

    fn finish(self, export: &Distribution) -> (ForecastRow, RowDetail) {
        let of_capacity = |mw| share(mw, self.capacity_mw);
        let detail = RowDetail {
            cut_out_chance: of_capacity(self.detail.cut_out_chance),
            live_share: of_capacity(self.detail.live_share),
            degraded_share: of_capacity(self.detail.degraded_share),
            least_mw: export.least,
            ..self.detail
        };
        let (mean_mw, quantiles_mw) = (export.mean, export.quantiles);
        (ForecastRow { mean_mw, quantiles_mw, available_mw: export.most.max(mean_mw), ..self.row }, detail)
    }
}
