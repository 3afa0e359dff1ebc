//! Alerts for files that are damaged, or cannot be read.

use gatecast_lake::{BadFile, RecordedDamage, Row};

use super::Status;
use crate::job::Job;
use crate::tables::{self, Model};

impl Status {
    /// Call it last, since it reports what the other checks have met.
    pub(super) fn check_files(&mut self, job: &Job, recorded: &[RecordedDamage]) {
        let met = job.lake.bad_files();
        for table in tables::ALL.map(|def| def.name) {
            let (damaged, unreadable): (Vec<&BadFile>, _) =
                met.iter().filter(|file| file.table == table).partition(|file| file.is_damaged());
            let recorded = recorded.iter().find(|damage| damage.table == table).map(|damage| {
                let command = if table == Model::TABLE.name { "train" } else { "repair" };
                format!("a job found {table}'s file {} damaged: run `gatecast {command}`", damage.file_name)
            });
            if let Some(message) = first_of(&damaged).or(recorded) {
                self.alert("lake_damaged", table, message);
            }
            if let Some(message) = first_of(&unreadable) {
                self.alert("lake_unreadable", table, message);
            }
        }
    }
}

fn first_of(files: &[&BadFile]) -> Option<String> {
    match files {
        [] => None,
        [one] => Some(one.to_string()),
        [first, ..] => Some(format!("the first of {} files: {first}", files.len())),
    }
}
