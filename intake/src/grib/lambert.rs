//! The Lambert conformal conic projection (GRIB2 template 3.30), by the formulas of Snyder (1987), chapter 15.

use std::f64::consts::FRAC_PI_4;

use super::{GribProblem, file::damaged, message::Octets};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Lambert {
    eccentricity: f64,
    /// The angle between two meridians on the map, for each degree between them. Negative in the south.
    cone: f64,
    /// From the cone's tip to the equator, with the sign of `cone`.
    equator_radius_m: f64,
    central_longitude: f64,
    first_point_m: (f64, f64),
    /// From one column and one row to the next, signed.
    step_m: (f64, f64),
    winds_follow_grid: bool,
}

impl Lambert {
    pub fn new(octets: &Octets<'_>, scanning: u64) -> Result<Self, GribProblem> {
        let degrees = |octet| octets.signed(octet, 4).map(|value| value as f64 / 1e6);
        let metres = |octet| octets.unsigned(octet, 4).map(|millimetres| millimetres as f64 / 1e3);
        let (major_m, minor_m) = earth_axes_m(octets)?;
        let eccentricity = (1.0 - (minor_m / major_m).powi(2)).sqrt();
        let parallel = |latitude: f64| {
            let (sin, cos) = latitude.to_radians().sin_cos();
            cos / (1.0 - (eccentricity * sin).powi(2)).sqrt()
        };
        let from_pole = |latitude| from_pole(latitude, eccentricity);
        // The grid's steps are true at these two latitudes.
        let (first, second) = (degrees(66)?, degrees(70)?);
        let cone = if first == second {
            first.to_radians().sin()
        } else {
            (parallel(first) / parallel(second)).ln() / (from_pole(first) / from_pole(second)).ln()
        };
        let eastward = if scanning & 0x80 == 0 { 1.0 } else { -1.0 };
        let northward = if scanning & 0x40 == 0 { -1.0 } else { 1.0 };
        let mut lambert = Self {
            eccentricity,
            cone,
            equator_radius_m: major_m * parallel(first) / (cone * from_pole(first).powf(cone)),
            central_longitude: degrees(52)?,
            first_point_m: (0.0, 0.0),
            step_m: (eastward * metres(56)?, northward * metres(60)?),
            winds_follow_grid: octets.unsigned(47, 1)? & 0x08 != 0,
        };
        lambert.first_point_m = lambert.project_m(degrees(39)?, degrees(43)?);
        let (column, row) = lambert.column_and_row(first, lambert.central_longitude);
        if column.is_finite() && row.is_finite() {
            Ok(lambert)
        } else {
            Err(damaged("its projection is impossible"))
        }
    }

    pub fn column_and_row(&self, latitude: f64, longitude: f64) -> (f64, f64) {
        let (x_m, y_m) = self.project_m(latitude, longitude);
        ((x_m - self.first_point_m.0) / self.step_m.0, (y_m - self.first_point_m.1) / self.step_m.1)
    }

    /// The bearing of the map's y axis, if winds are given along it.
    pub fn north_deg(&self, longitude: f64) -> Option<f64> {
        self.winds_follow_grid.then(|| self.meridian_deg(longitude))
    }

    fn meridian_deg(&self, longitude: f64) -> f64 {
        self.cone * ((longitude - self.central_longitude + 180.0).rem_euclid(360.0) - 180.0)
    }

    /// From the cone's tip.
    fn project_m(&self, latitude: f64, longitude: f64) -> (f64, f64) {
        let radius_m = self.equator_radius_m * from_pole(latitude, self.eccentricity).powf(self.cone);
        let (sin, cos) = self.meridian_deg(longitude).to_radians().sin_cos();
        (radius_m * sin, -radius_m * cos)
    }
}

/// Snyder's t: 0 at the north pole, and 1 at the equator.
fn from_pole(latitude: f64, eccentricity: f64) -> f64 {
    let e_sin = eccentricity * latitude.to_radians().sin();
    (FRAC_PI_4 - latitude.to_radians() / 2.0).tan() * ((1.0 + e_sin) / (1.0 - e_sin)).powf(eccentricity / 2.0)
}

/// The major and minor semi-axes, by WMO table 3.2.
fn earth_axes_m(octets: &Octets<'_>) -> Result<(f64, f64), GribProblem> {
    let stated = |octet| -> Result<f64, GribProblem> {
        Ok(octets.unsigned(octet + 1, 4)? as f64 / 10f64.powi(octets.signed(octet, 1)? as i32))
    };
    Ok(match octets.unsigned(15, 1)? {
        0 => (6_367_470.0, 6_367_470.0),
        1 => (stated(16)?, stated(16)?),
        2 => (6_378_160.0, 6_356_775.0),
        3 => (1e3 * stated(21)?, 1e3 * stated(26)?),
        4 | 5 => (6_378_137.0, 6_356_752.314),
        6 => (6_371_229.0, 6_371_229.0),
        7 => (stated(21)?, stated(26)?),
        8 => (6_371_200.0, 6_371_200.0),
        _ => return Err(GribProblem::Grid { template: 30, name: "on an unknown shape of the earth" }),
    })
}
