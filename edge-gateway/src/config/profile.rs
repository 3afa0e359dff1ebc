//! A device's points together with those of its profile.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Findings, InlinePoint, Place, PointSource, Row, read_rows};

/// A file that describes one make of device, for protocols whose profiles hold only points.
#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Profile {
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

pub(crate) fn rows_with_profile(
    own: PointSource<'_>,
    profile: Option<&Path>,
    columns: &[&'static str],
    findings: &mut Findings,
) -> Vec<Row> {
    let (place, problems_before) = (own.place, findings.count());
    let profile_path = profile.map(|path| place.beside(path));
    let profile_place = profile_path.as_deref().map_or_else(|| place.clone(), Place::file);
    let profile: Profile = profile_path.and_then(|path| findings.load(&path)).unwrap_or_default();
    let shared = PointSource::new(&profile_place, &profile.points, &profile.points_file, &profile.encoding);
    let rows: Vec<_> =
        [shared, own].into_iter().flat_map(|source| read_rows(source, columns, findings)).collect();
    if rows.is_empty() && findings.count() == problems_before {
        findings.add(place.clone(), "has no points; set points, points_file or profile");
    }
    rows
}
