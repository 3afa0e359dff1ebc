//! A base vintage as rows of `gold/base_forecast`, and back.

use gatecast_forecast::BasePeriod;
use gatecast_forecast::detailed::BaseRow;
use gatecast_lake::{Text, Time};

use crate::config::Site;
use crate::tables::BaseForecast;

pub(super) fn to_table(site: &Site, available_at: Time, model_id: &Text, row: BaseRow) -> BaseForecast {
    let [q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw] =
        std::array::from_fn(|i| row.quantiles_mw.map(|quantiles| quantiles[i].into()));
    BaseForecast {
        site_id: site.id.clone(),
        available_at,
        delivery_start: row.period.start,
        delivery_end: row.period.end,
        base_mw: row.period.base_mw,
        physical_mw: row.period.physical_mw,
        clear_sky_mw: row.period.clear_sky_mw,
        spread_mw: row.period.spread_mw,
        nwp_model: row.period.nwp_model.into(),
        nwp_init_at: row.period.nwp_init_at,
        model_id: model_id.clone(),
        config_hash: site.config_hash.clone(),
        potential_mw: Some(row.potential_mw),
        q05_mw,
        q10_mw,
        q25_mw,
        q50_mw,
        q75_mw,
        q90_mw,
        q95_mw,
        lost_gain: (row.lost_gain > 0.0).then_some(row.lost_gain.into()),
        cut_out_chance: Some(row.cut_out_chance.into()),
        snow_or_ice_chance: row.snow_or_ice_chance.map(f64::from),
        snow_or_ice_loss: row.snow_or_ice_chance.map(|_| row.snow_or_ice_loss.into()),
        temperature_c: row.temperature_c.map(f64::from),
    }
}

/// A row of the first release has none of the optional columns.
pub(super) fn from_table(stored: &BaseForecast) -> BaseRow {
    let mut row = BaseRow::from(BasePeriod {
        start: stored.delivery_start,
        end: stored.delivery_end,
        nwp_init_at: stored.nwp_init_at,
        // The forecast has no use for it, and it would be an allocation a row.
        nwp_model: String::new(),
        base_mw: stored.base_mw,
        physical_mw: stored.physical_mw,
        clear_sky_mw: stored.clear_sky_mw,
        spread_mw: stored.spread_mw,
    });
    let single = |value: Option<f64>| value.map(|value| value as f32);
    let BaseForecast { q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw, .. } = *stored;
    let quantiles = [q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw].map(single);
    row.potential_mw = stored.potential_mw.unwrap_or(stored.base_mw);
    row.quantiles_mw =
        quantiles.iter().all(Option::is_some).then(|| quantiles.map(Option::unwrap_or_default));
    row.lost_gain = single(stored.lost_gain).unwrap_or(0.0);
    row.cut_out_chance = single(stored.cut_out_chance).unwrap_or(0.0);
    row.snow_or_ice_chance = single(stored.snow_or_ice_chance);
    row.snow_or_ice_loss = single(stored.snow_or_ice_loss).unwrap_or(0.0);
    row.temperature_c = single(stored.temperature_c);
    row
}
