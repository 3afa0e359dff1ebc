//! What a site did in the past where its meter does not tell: its export while unmeasured, and what it lost.

mod climate;
mod hidden;
pub(crate) mod losses;

use chrono::{DateTime, Utc};

use crate::base::row::to_series;
use crate::baseline::{Baseline, Series};
use crate::correction::climatology::Climatology;
use crate::correction::corrector::Estimate;
use crate::correction::target::LONGEST_LEAD_H;
use crate::detailed_site::DetailedSite;
use crate::error_record::HourError;
use crate::issue::battery;
use crate::market::{Market, Period};
use crate::planned::RestrictionPlan;
use crate::potential::{Potential, potential};
use crate::references::Guidance;
use crate::restrictions::Restrictions;
use crate::restrictions::shortfall::Shortfalls;
use crate::vintage::Inputs;

/// One site over a stretch of the past. Its inputs' base covers that stretch, and may be pieced from many vintages.
pub struct Hindsight<'a> {
    market: &'a Market,
    inputs: &'a Inputs<'a>,
    plan: RestrictionPlan<'a>,
    series: Series,
    /// Those that show the weather.
    readings: Vec<Potential>,
}

impl<'a> Hindsight<'a> {
    /// For times from the first of `times` to the second, with the notices and prices known at `known_by`.
    pub fn new(
        site: &'a DetailedSite,
        market: &'a Market,
        inputs: &'a Inputs<'a>,
        times: (DateTime<Utc>, DateTime<Utc>),
        known_by: DateTime<Utc>,
    ) -> Self {
        let series = to_series(site, inputs.base);
        let plan = RestrictionPlan::new(site, inputs.outages, times.0, known_by);
        let plan = plan.with_limits(market, &inputs.circumstances, &series, inputs.outputs, times);
        let shortfalls = Shortfalls::find(&plan, inputs.outputs, &series);
        let free = inputs.outputs.iter().filter(|output| !shortfalls.covers(output.start.timestamp()));
        let readings = free.filter_map(|output| potential(&plan, output)).collect();
        Self { market, inputs, plan, series, readings }
    }

    /// Over the hour before `through`, for the sites that it is a reference of.
    pub fn error(&self, through: DateTime<Utc>) -> Option<HourError> {
        HourError::measure(&self.readings, &self.series, through.timestamp())
    }

    /// Its export in periods that were not measured: the weather's, corrected by its references and cut by notices
    /// and rules. With no weather it is what is usual for its kind.
    pub fn estimates_mw(
        &self,
        periods: &[Period],
        guidance: impl Fn(&Period) -> Option<Guidance>,
    ) -> Vec<f64> {
        let site = self.plan.site;
        if site.is_battery {
            return battery::estimates_mw(site, self.market, self.inputs, periods);
        }
        let none = Shortfalls::default();
        let restrictions = Restrictions::new(&self.plan, &[], &self.series, &none);
        let estimate_mw = |period: &Period| {
            let (start, end) = (period.start.timestamp(), period.end.timestamp());
            let guided = |baseline: Baseline| match guidance(period) {
                Some(guidance) => {
                    guidance.apply(Estimate::of(&baseline), &baseline, (start + end) / 2, LONGEST_LEAD_H)
                }
                None => Estimate::of(&baseline),
            };
            let usual = || Climatology::untrained(site.kind()).step(start, end, site.clear_power(start, end));
            let estimate =
                self.series.over(start, end).map_or_else(|| Estimate::of(&usual().baseline), guided);
            restrictions.export(period.start, period.end, &estimate).mean_mw
        };
        periods.iter().map(estimate_mw).collect()
    }
}
