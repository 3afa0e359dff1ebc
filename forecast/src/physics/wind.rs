//! From wind at some height to a farm's power.

use std::sync::{Arc, LazyLock};

use crate::math::share;
use crate::plant::WindPlant;

/// Taken where the weather gives no pressure: the standard atmosphere at sea level.
pub(crate) const DEFAULT_PRESSURE_HPA: f64 = 1013.25;
const STANDARD_DENSITY_KGM3: f64 = 1.225;
/// Wind speed inside a farm ÷ that of the free stream.
const WAKE_SPEED_RATIO: f64 = 0.97;
const ELECTRICAL_EFFICIENCY: f64 = 0.98;
/// Standard deviation ÷ mean of the wind over a farm and a period.
const SPEED_SPREAD: f64 = 0.12;
/// The smoothed curves are tabulated from 0 to 60 m/s.
const TABLE_STEP_MS: f64 = 0.25;
const TABLE_STEPS: u32 = 240;
/// A turbine of about 330 W per m² of rotor, as a share of rated power.
const GENERIC_CURVE: [(f64, f64); 11] = [
    (3.0, 0.0),
    (4.0, 0.04),
    (5.0, 0.095),
    (6.0, 0.175),
    (7.0, 0.285),
    (8.0, 0.43),
    (9.0, 0.605),
    (10.0, 0.785),
    (11.0, 0.92),
    (12.0, 0.985),
    (13.0, 1.0),
];

/// Hellman's power law, with the exponent of open land.
pub(crate) fn speed_at_hub_ms(speed_ms: f64, height_m: f64, hub_height_m: f64) -> f64 {
    speed_ms * (hub_height_m / height_m).powf(1.0 / 7.0)
}

/// The ideal gas law, from temperature at 2 m and pressure at the ground: 6.5 K/km and 1 hPa per 8 m.
pub(crate) fn density_at_hub_kgm3(temperature_c: f64, pressure_hpa: f64, hub_height_m: f64) -> f64 {
    let temperature_k = temperature_c + 273.15 - 0.0065 * (hub_height_m - 2.0);
    (pressure_hpa - hub_height_m / 8.0) * 100.0 / (287.058 * temperature_k)
}

/// The speed that carries as much power at standard density. IEC 61400-12-1.
pub(crate) fn standard_speed_ms(speed_ms: f64, density_kgm3: f64) -> f64 {
    speed_ms * (density_kgm3 / STANDARD_DENSITY_KGM3).cbrt()
}

/// Linear between points, zero below the first and level after the last.
pub(crate) fn turbine_power(curve: &[(f64, f64)], speed_ms: f64) -> f64 {
    let next = curve.partition_point(|point| point.0 <= speed_ms);
    match (next.checked_sub(1).map(|before| curve[before]), curve.get(next)) {
        (Some((v0, p0)), Some((v1, p1))) => p0 + (p1 - p0) * (speed_ms - v0) / (v1 - v0),
        (Some((_, last)), None) => last,
        (None, _) => 0.0,
    }
}

/// The mean of `at_speed` over a normal spread of speeds. Nørgaard and Holttinen (2004).
pub(crate) fn smoothed(speed_ms: f64, at_speed: impl Fn(f64) -> f64) -> f64 {
    static WEIGHTS: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
        let bell: Vec<_> =
            (-14..=14).map(|i| f64::from(i) / 4.0).map(|z| (z, (-z * z / 2.0).exp())).collect();
        let total: f64 = bell.iter().map(|(_, weight)| weight).sum();
        bell.into_iter().map(|(z, weight)| (z, weight / total)).collect()
    });
    WEIGHTS.iter().map(|(z, weight)| weight * at_speed(speed_ms * (1.0 + SPEED_SPREAD * z))).sum()
}

/// A farm's smoothed power curve. The storm cut-out is kept separate, as history seldom has enough storms to learn it.
#[derive(Clone)]
pub(crate) struct FarmCurve {
    power: Arc<[f64]>,
    running: Arc<[f64]>,
}

impl FarmCurve {
    pub fn new(plant: &WindPlant) -> Self {
        // Smoothing takes 14,000 evaluations, so sites with the default turbine share the result.
        static DEFAULT: LazyLock<FarmCurve> = LazyLock::new(|| FarmCurve::tabulate(&WindPlant::default()));
        let is_default = plant.power_curve.is_none() && plant.cut_out_ms == WindPlant::default().cut_out_ms;
        if is_default { DEFAULT.clone() } else { Self::tabulate(plant) }
    }

    fn tabulate(plant: &WindPlant) -> Self {
        let curve = plant.power_curve.as_deref().unwrap_or(&GENERIC_CURVE);
        let peak = curve.iter().map(|point| point.1).fold(0.0, f64::max);
        // A curve that ends in zeros states its own cut-out.
        let (curve, zeros) = curve.split_at(curve.iter().rposition(|p| p.1 > 0.0).map_or(0, |last| last + 1));
        let cut_out_ms = zeros.first().map_or(plant.cut_out_ms, |zero| zero.0.min(plant.cut_out_ms));
        let table = |at_speed: &dyn Fn(f64) -> f64| {
            (0..=TABLE_STEPS).map(|step| smoothed(f64::from(step) * TABLE_STEP_MS, at_speed)).collect()
        };
        Self {
            power: table(&|speed_ms| share(turbine_power(curve, speed_ms), peak).max(0.0)),
            running: table(&|speed_ms| (cut_out_ms - speed_ms + 0.5).clamp(0.0, 1.0)),
        }
    }

    /// Share of capacity if no turbine cuts out.
    pub fn power(&self, standard_speed_ms: f64) -> f64 {
        ELECTRICAL_EFFICIENCY * look_up(&self.power, standard_speed_ms * WAKE_SPEED_RATIO)
    }

    /// Share of the turbines that have not cut out.
    pub fn running(&self, speed_ms: f64) -> f64 {
        look_up(&self.running, speed_ms)
    }
}

fn look_up(table: &[f64], speed_ms: f64) -> f64 {
    let position = (speed_ms / TABLE_STEP_MS).clamp(0.0, f64::from(TABLE_STEPS - 1));
    let below = position as usize;
    table[below] + (table[below + 1] - table[below]) * position.fract()
}
