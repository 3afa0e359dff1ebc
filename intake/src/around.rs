//! The four points around a site at which a feed samples the site's main field.

use std::sync::Arc;

use crate::{Extras, SiteLocation, WeatherField};

/// Of latitude, on a sphere with the Earth's mean radius.
const KM_PER_DEGREE: f64 = 111.195;
/// Each with its steps to the north and to the east.
const DIRECTIONS: [(&str, f64, f64); 4] =
    [("north", 1.0, 0.0), ("east", 0.0, 1.0), ("south", -1.0, 0.0), ("west", 0.0, -1.0)];

pub(crate) const POINTS_PER_SITE: usize = DIRECTIONS.len();

pub(crate) struct Point {
    /// The extra that holds its values, such as `extra_north_wind_speed_ms`.
    pub name: Arc<str>,
    pub latitude: f64,
    pub longitude: f64,
}

/// The points that are `distance_km` from a site. None without a distance.
pub(crate) fn points(site: &SiteLocation, distance_km: Option<f64>) -> Vec<Point> {
    let Some(degrees) = distance_km.map(|km| km / KM_PER_DEGREE) else { return Vec::new() };
    let (field, _) = WeatherField::needed_by(site.kind);
    // 0.0001° is about 10 m, and keeps requests short.
    let rounded = |degrees: f64| (degrees * 1e4).round() / 1e4;
    let point = |(direction, north, east): (&str, f64, f64)| {
        let longitude = site.longitude + east * degrees / site.latitude.to_radians().cos();
        Point {
            name: format!("{}{direction}_{}", Extras::PREFIX, field.name()).into(),
            latitude: rounded((site.latitude + north * degrees).clamp(-90.0, 90.0)),
            longitude: rounded((longitude + 180.0).rem_euclid(360.0) - 180.0),
        }
    };
    DIRECTIONS.map(point).into()
}
