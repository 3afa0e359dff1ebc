//! A device's points together with those of its profile.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Findings, InlinePoint, Place, PointSource, Row, read_rows};

/// A file that describes one make of device, for protocols whose profiles hold only points.
#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Profile {
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

/// The profile that a device names, and its place. With none, or one that cannot be read, it is empty.
pub(crate) fn load_profile<P: DeserializeOwned + Default>(
    device: &Place,
    path: Option<&Path>,
    findings: &mut Findings,
) -> (P, Place) {
    let path = path.map(|path| device.beside(path));
    let place = path.as_deref().map_or_else(|| device.clone(), Place::file);
    (path.and_then(|path| findings.load(&path)).unwrap_or_default(), place)
}

/// The profile's rows, and then the device's own.
pub(crate) fn rows_of_both(
    sources: [PointSource<'_>; 2],
    columns: &[&'static str],
    findings: &mut Findings,
) -> Vec<Row> {
    sources.into_iter().flat_map(|source| read_rows(source, columns, findings)).collect()
}

/// A problem that was found since `problems_before` already says why there are none.
pub(crate) fn require_points(rows: &[Row], device: &Place, problems_before: usize, findings: &mut Findings) {
    if rows.is_empty() && findings.count() == problems_before {
        findings.add(device.clone(), "has no points; set points, points_file or profile");
    }
}

pub(crate) fn rows_with_profile(
    own: PointSource<'_>,
    profile: Option<&Path>,
    columns: &[&'static str],
    findings: &mut Findings,
) -> Vec<Row> {
    let (place, problems_before) = (own.place, findings.count());
    let (profile, profile_place) = load_profile::<Profile>(place, profile, findings);
    let shared = PointSource::new(&profile_place, &profile.points, &profile.points_file, &profile.encoding);
    let rows = rows_of_both([shared, own], columns, findings);
    require_points(&rows, place, problems_before, findings);
    rows
}
