//! Which sites are near one another.

use crate::detailed_site::DetailedSite;
use crate::site::Site;

const EARTH_RADIUS_KM: f64 = 6371.0;

/// Up to `count` others of the kind of `sites[index]`, nearest first: each one's distance in km, and its index.
/// Of sites at one place, those nearest in the list come first.
pub fn nearest(sites: &[&DetailedSite], index: usize, count: usize) -> Vec<(f64, usize)> {
    let site = sites[index];
    let mut others: Vec<_> = (sites.iter().enumerate())
        .filter(|(at, other)| *at != index && other.plant_kind() == site.plant_kind())
        .map(|(at, other)| (distance_km(site, other), at))
        .collect();
    let order = |a: &(f64, usize), b: &(f64, usize)| {
        a.0.total_cmp(&b.0).then((a.1.abs_diff(index), a.1).cmp(&(b.1.abs_diff(index), b.1)))
    };
    if others.len() > count {
        others.select_nth_unstable_by(count, order);
        others.truncate(count);
    }
    others.sort_by(order);
    others
}

/// By the haversine formula.
fn distance_km(a: &Site, b: &Site) -> f64 {
    let haversine = |deg: f64| (deg.to_radians() / 2.0).sin().powi(2);
    let along =
        a.latitude.to_radians().cos() * b.latitude.to_radians().cos() * haversine(a.longitude - b.longitude);
    2.0 * EARTH_RADIUS_KM * (haversine(a.latitude - b.latitude) + along).min(1.0).sqrt().asin()
}
