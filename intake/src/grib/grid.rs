//! Regular latitude-longitude and Lambert conformal grids (GRIB2 templates 3.0 and 3.30), and bilinear
//! interpolation on them.

use super::{GribProblem, lambert::Lambert, message::Octets};

/// Twice the points of a global grid at 0.1°. It bounds what a damaged header can make us allocate.
const MAX_POINTS: u64 = 13_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Grid {
    columns: usize,
    rows: usize,
    layout: Layout,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Layout {
    /// In degrees. The steps are signed.
    LatitudeLongitude {
        first_latitude: f64,
        first_longitude: f64,
        row_step: f64,
        column_step: f64,
    },
    Lambert(Lambert),
}

/// The indexes and weights of the four points around a site.
pub(super) type Corners = [(usize, f64); 4];

impl Grid {
    pub fn new(section: &grib::GridDefinition) -> Result<Self, GribProblem> {
        let template = section.grid_tmpl_num();
        let name = match template {
            0 | 30 => "",
            1 => "rotated latitude-longitude",
            10 => "Mercator",
            20 => "polar stereographic",
            40 => "Gaussian",
            101 => "icosahedral, as in global ICON",
            _ => "of another kind",
        };
        let unsupported = |name| Err(GribProblem::Grid { template, name });
        if !name.is_empty() {
            return unsupported(name);
        }
        let octets = Octets(section.iter().as_slice());
        let (columns, rows, scanning) = (
            octets.unsigned(31, 4)?,
            octets.unsigned(35, 4)?,
            octets.unsigned(if template == 30 { 65 } else { 72 }, 1)?,
        );
        if columns * rows != u64::from(section.num_points()) {
            return unsupported("reduced");
        }
        if columns * rows > MAX_POINTS {
            return unsupported("over 13 million points");
        }
        if scanning & 0x3f != 0 || template == 0 && !matches!(octets.unsigned(39, 4)?, 0 | 0xffff_ffff) {
            return unsupported("not scanned row by row in millionths of a degree");
        }
        let with = |layout| Ok(Self { columns: columns as usize, rows: rows as usize, layout });
        if template == 30 {
            return with(Layout::Lambert(Lambert::new(&octets, scanning)?));
        }
        let degrees = |octet| octets.signed(octet, 4).map(|value| value as f64 / 1e6);
        let (first_latitude, first_longitude) = (degrees(47)?, degrees(51)?);
        let eastward = if scanning & 0x80 == 0 { 1.0 } else { -1.0 };
        let width = eastward * (degrees(60)? - first_longitude);
        let width = if width < 0.0 { width + 360.0 } else { width };
        with(Layout::LatitudeLongitude {
            first_latitude,
            first_longitude,
            row_step: (degrees(56)? - first_latitude) / (rows as f64 - 1.0),
            column_step: eastward * width / (columns as f64 - 1.0),
        })
    }

    /// `None` for a projected grid.
    pub fn spacing_deg(&self) -> Option<f64> {
        match self.layout {
            Layout::LatitudeLongitude { column_step, .. } => Some(column_step.abs()),
            Layout::Lambert(_) => None,
        }
    }

    /// The bearing of a wind's v component. `None` where it points to true north.
    pub fn north_deg(&self, longitude: f64) -> Option<f64> {
        match self.layout {
            Layout::LatitudeLongitude { .. } => None,
            Layout::Lambert(lambert) => lambert.north_deg(longitude),
        }
    }

    /// `None` outside the grid.
    pub fn corners(&self, latitude: f64, longitude: f64) -> Option<Corners> {
        const EDGE: f64 = 1e-6;
        let ((x, y), wraps) = match self.layout {
            Layout::LatitudeLongitude { first_latitude, first_longitude, row_step, column_step } => {
                let step = column_step.abs();
                let x =
                    ((longitude - first_longitude) * column_step.signum() + EDGE).rem_euclid(360.0) / step;
                (
                    (x, (latitude - first_latitude) / row_step),
                    (self.columns as f64 * step - 360.0).abs() < step / 2.0,
                )
            }
            Layout::Lambert(lambert) => (lambert.column_and_row(latitude, longitude), false),
        };
        let inside = |at: f64, count: usize| at >= -EDGE && at <= count as f64 - 1.0 + 1e3 * EDGE;
        if !inside(y, self.rows) || !(wraps || inside(x, self.columns)) {
            return None;
        }
        let (column, row, across, down) = (x as usize, y as usize, x.max(0.0).fract(), y.max(0.0).fract());
        let columns =
            [column, column + 1].map(|at| if wraps { at % self.columns } else { at.min(self.columns - 1) });
        let rows = [row, row + 1].map(|at| at.min(self.rows - 1) * self.columns);
        Some([
            (rows[0] + columns[0], (1.0 - across) * (1.0 - down)),
            (rows[0] + columns[1], across * (1.0 - down)),
            (rows[1] + columns[0], (1.0 - across) * down),
            (rows[1] + columns[1], across * down),
        ])
    }
}

/// Masked corners are left out, as long as the others carry most of the weight.
pub(super) fn interpolate(values: &[f32], corners: Corners) -> Option<f64> {
    let (mut sum, mut weights) = (0.0, 0.0);
    for (index, weight) in corners {
        if let Some(value) = values.get(index).filter(|value| value.is_finite()) {
            sum += f64::from(*value) * weight;
            weights += weight;
        }
    }
    (weights >= 0.5).then(|| sum / weights)
}
