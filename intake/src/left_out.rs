//! The report on further weather: the further fields and the extras, which a forecast can do without.
//!
//! One rule holds in every reader. A fault in further weather costs that value, never a row, run or file, and is
//! reported once.

use std::collections::BTreeMap;

/// The further weather that could not be used: by name, the first case and the number of cases.
#[derive(Debug, Default)]
pub(crate) struct LeftOut(BTreeMap<String, (String, u64)>);

impl LeftOut {
    /// `case` completes the sentence "NAME is left out …".
    pub fn add(&mut self, name: &str, case: impl FnOnce() -> String) {
        match self.0.get_mut(name) {
            Some((_, count)) => *count += 1,
            None => drop(self.0.insert(name.to_owned(), (case(), 1))),
        }
    }

    /// One line for each name.
    pub fn lines(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(name, (case, count))| match count {
            1 => format!("{name} is left out {case}"),
            _ => format!("{name} is left out {case} (the first of {count} cases)"),
        })
    }
}
