//! The first release's records, and the functions that hand them out.
//!
//! Callers build and destructure these structs field by field, so they can never gain a field. The readers therefore
//! make records that are indexed by signal or weather field, and these functions convert them. Nothing here changes
//! when a signal or field is added: it is simply left out.

mod telemetry;
pub(crate) mod weather;

pub use telemetry::{Telemetry, Values, read_telemetry};
pub use weather::{Weather, read_nwp};

use crate::{BadRow, Progress, Sink, SinkError};

/// Passes each record on to a sink that takes its released form.
struct Converting<'a, Released>(&'a mut dyn Sink<Released>);

impl<Record, Released: From<Record>> Sink<Record> for Converting<'_, Released> {
    fn record(&mut self, record: Record) -> Result<(), SinkError> {
        self.0.record(record.into())
    }

    fn bad_row(&mut self, row: BadRow) -> Result<(), SinkError> {
        self.0.bad_row(row)
    }

    fn progress(&mut self, progress: Progress) {
        self.0.progress(progress);
    }
}
