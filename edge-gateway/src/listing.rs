//! What `browse` found, in a form that is the same for every protocol.

use crate::config::Index;

/// How many elements of one array are listed.
pub(crate) const MAX_ELEMENTS: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub devices: Vec<ListedDevice>,
    pub warnings: Vec<String>,
    /// A limit was reached, so there may be more.
    pub is_cut_short: bool,
}

/// A config key and its text.
pub(crate) type Key = (&'static str, String);

#[derive(Debug)]
pub(crate) struct ListedDevice {
    /// Where it was found, from the top down. The last part names the asset.
    pub path: Vec<String>,
    pub keys: Vec<Key>,
    pub points: Vec<ListedPoint>,
}

#[derive(Debug)]
pub(crate) struct ListedPoint {
    /// It names the signal.
    pub name: String,
    pub keys: Vec<Key>,
    pub value: String,
}

impl ListedPoint {
    pub fn new(name: &str, address: Key, index: &Index, value: String) -> Self {
        match index.is_scalar() {
            true => Self { name: name.to_owned(), keys: vec![address], value },
            false => Self {
                name: format!("{name} {index}"),
                keys: vec![address, ("index", index.to_string())],
                value,
            },
        }
    }
}
