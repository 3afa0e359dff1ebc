//! Which weather model made a message.

use super::grid::Grid;

// The centres, by WMO common table C-11.
pub(super) const NCEP: u16 = 7;
pub(super) const DWD: u16 = 78;
pub(super) const ECMWF: u16 = 98;
pub(super) const METCOOP: u16 = 251;

/// Each centre numbers its own processes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Producer {
    pub centre: u16,
    pub background_process: u64,
    pub process: u64,
}

impl Producer {
    /// The model's name, and the hours after which its runs are usually published in full.
    pub fn model(self, grid: &Grid) -> (String, i64) {
        let spacing = grid.spacing_deg().map(|degrees| (degrees * 1e4).round() as u32);
        let (name, delay_hours) = match (self.centre, self.process, spacing) {
            (NCEP, 83, _) => ("hrrr", 3),
            (NCEP, process, None) => return (format!("ncep-{process}"), 6),
            (NCEP, ..) => ("gfs", 6),
            // AIFS counts its versions from 1, while those of IFS are above 100.
            (ECMWF, 1..100, _) => ("ecmwf-aifs", 8),
            (ECMWF, ..) if matches!(self.background_process, 1 | 3) => ("ecmwf-aifs", 8),
            (ECMWF, ..) => ("ecmwf", 8),
            (DWD, _, Some(200)) => ("icon-d2", 2),
            (DWD, _, Some(625)) => ("icon-eu", 4),
            (DWD, ..) => ("icon", 5),
            (METCOOP, _, None) => ("meps", 4),
            (centre, ..) => return (format!("centre-{centre}"), 8),
        };
        (name.into(), delay_hours)
    }
}
