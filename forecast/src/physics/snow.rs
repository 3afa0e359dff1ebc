//! Snow on modules. Marion, Schaefer, Caine and Sanchez (2013), with the depth check of Ryberg and Freeman (2017).

/// Snowfall faster than this covers the modules.
pub(crate) const COVERING_CM_PER_H: f64 = 1.0;
/// With less on the ground, none stays on the modules.
const LEAST_DEPTH_M: f64 = 0.01;
/// This much irradiance lets snow slide in air that is one degree colder.
const SLIDING_WM2_PER_C: f64 = 80.0;
/// The share of an upright module that sliding clears in an hour.
const SLIDE_PER_H: f64 = 0.197;

/// The weather at the modules over one step.
pub(crate) struct SnowStep {
    pub hours: f64,
    pub snowfall_cm_per_h: f64,
    pub snow_depth_m: Option<f64>,
    pub air_c: f64,
    pub plane_wm2: f64,
    pub sin_tilt: f64,
}

/// The share of a row's height that is covered after `step`, if `covered` was before it.
pub(crate) fn coverage(covered: f64, step: &SnowStep, covering_cm_per_h: f64) -> f64 {
    if step.snow_depth_m.is_some_and(|depth_m| depth_m < LEAST_DEPTH_M) {
        0.0
    } else if step.snowfall_cm_per_h > covering_cm_per_h {
        1.0
    } else if step.air_c > -step.plane_wm2 / SLIDING_WM2_PER_C {
        (covered - SLIDE_PER_H * step.sin_tilt * step.hours).max(0.0)
    } else {
        covered
    }
}

/// The rate at which snow or ice that is there goes, per hour. It is slow below freezing, and leaves a twentieth
/// after a day at 5 °C.
pub(crate) fn thaw_per_h(air_c: f64) -> f64 {
    const IN_FROST: f64 = 0.005;
    const PER_SQUARE_C: f64 = 0.005;
    IN_FROST + PER_SQUARE_C * air_c.max(0.0).powi(2)
}
