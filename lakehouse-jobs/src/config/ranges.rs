//! The values that an asset can report, allowing for batteries.

use std::ops::RangeInclusive;

use gatecast_wire::signals::Signal;

use super::{Asset, Config};

impl Asset<'_> {
    /// Whether it is a battery, or a grid meter that includes one. Its power then need not follow the weather.
    pub(crate) fn measures_battery(self) -> bool {
        self.site.kind().is_none() || self.index.is_none() && !self.site.batteries.is_empty()
    }
}

impl Config {
    /// The capacity of the plant that an asset measures, and that of the batteries.
    pub(crate) fn plant_and_battery_kw(&self, asset: Asset) -> (f64, f64) {
        if asset.site.kind().is_none() {
            return (0.0, asset.capacity_kw);
        }
        let included = asset.site.batteries.iter().filter(|_| asset.index.is_none());
        let battery_mw: f64 = included.filter_map(|id| self.site(id)).map(|site| site.peak_capacity_mw).sum();
        (asset.capacity_kw, 1e3 * battery_mw)
    }

    /// Any other value is impossible.
    pub(crate) fn plausible(&self, asset: Asset, signal: Signal) -> RangeInclusive<f64> {
        if !asset.measures_battery() {
            return signal.plausible(asset.capacity_kw);
        }
        let (plant_kw, battery_kw) = self.plant_and_battery_kw(asset);
        let together = signal.plausible(plant_kw + battery_kw);
        if signal != Signal::PowerKw {
            return together;
        }
        // A battery can draw as much as it can give.
        signal.plausible(plant_kw).start() - signal.plausible(battery_kw).end()..=*together.end()
    }
}
