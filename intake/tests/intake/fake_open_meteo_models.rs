//! The models of the test server, as Open-Meteo's source defines them. Times are Unix seconds.

const MARCH_14_2024: i64 = 1_710_374_400;
const APRIL_2_2026: i64 = 1_775_088_000;

#[derive(Clone, Copy)]
pub struct Model {
    pub names: &'static [&'static str],
    /// Of each download job that writes a `meta.json`. A second one brings the upper air.
    pub folders: &'static [&'static str],
    /// The wind above 10 m comes from a job of its own.
    pub has_upper_air_job: bool,
    pub every_hours: i64,
    /// A run's length, by the hour at which it began.
    pub hours: fn(i64) -> i64,
    pub wind_heights_m: &'static [u32],
    pub latitudes: (f64, f64),
    pub archived_from: i64,
}

const USUAL: Model = Model {
    names: &[],
    folders: &[],
    has_upper_air_job: false,
    every_hours: 6,
    hours: |_| 48,
    wind_heights_m: &[10, 100],
    latitudes: (-90.0, 90.0),
    archived_from: APRIL_2_2026,
};
const ICON: Model = Model { has_upper_air_job: true, every_hours: 3, ..USUAL };

pub const MODELS: [Model; 11] = [
    Model {
        names: &["ecmwf_ifs"],
        folders: &["ecmwf_ifs"],
        hours: |hour| if hour % 12 == 0 { 360 } else { 144 },
        archived_from: MARCH_14_2024,
        ..USUAL
    },
    Model {
        names: &["ecmwf_ifs025_ensemble_mean"],
        folders: &["ecmwf_ifs025_ensemble_mean"],
        hours: |_| 144,
        ..USUAL
    },
    Model {
        names: &["gfs_global", "ncep_gfs_global"],
        folders: &["ncep_gfs013", "ncep_gfs025"],
        has_upper_air_job: true,
        hours: |_| 384,
        ..USUAL
    },
    Model {
        names: &["gfs_hrrr", "ncep_hrrr_conus"],
        folders: &["ncep_hrrr_conus"],
        every_hours: 1,
        hours: |hour| if hour % 6 == 0 { 48 } else { 18 },
        wind_heights_m: &[10, 80],
        ..USUAL
    },
    Model {
        names: &["icon_global", "dwd_icon_global", "dwd_icon"],
        folders: &["dwd_icon"],
        every_hours: 6,
        hours: |hour| if hour % 12 == 0 { 180 } else { 120 },
        ..ICON
    },
    Model {
        names: &["icon_eu", "dwd_icon_eu"],
        folders: &["dwd_icon_eu"],
        hours: |hour| if hour % 6 == 0 { 120 } else { 30 },
        ..ICON
    },
    Model { names: &["icon_d2", "dwd_icon_d2"], folders: &["dwd_icon_d2"], latitudes: (43.0, 58.0), ..ICON },
    Model {
        names: &["metno_nordic"],
        folders: &["metno_nordic_pp"],
        every_hours: 1,
        wind_heights_m: &[10],
        ..USUAL
    },
    Model {
        names: &["meteofrance_arome_france"],
        folders: &["meteofrance_arome_france0025"],
        every_hours: 3,
        ..USUAL
    },
    Model {
        names: &["meteofrance_arpege_world"],
        folders: &["meteofrance_arpege_world025"],
        hours: |_| 102,
        ..USUAL
    },
    Model {
        names: &["gem_global"],
        folders: &["cmc_gem_gdps_15km"],
        wind_heights_m: &[10, 80, 120],
        ..USUAL
    },
];

impl Model {
    pub fn last_hour(&self, run: i64) -> i64 {
        run + 3600 * (self.hours)(run / 3600 % 24)
    }

    /// Each run is written over those before it. This is the one whose value is left at `time`.
    pub fn run_seen_at(&self, newest_run: i64, time: i64) -> Option<i64> {
        (0..24)
            .map(|runs| newest_run - runs * self.every_hours * 3600)
            .find(|run| time <= self.last_hour(*run))
    }
}
