//! `[blend]`, and the names that a source of forecasts may have.

use gatecast_files::config::Problems;
use gatecast_files::sheet::fold;
use gatecast_lake::Text;
use serde::Deserialize;

use super::values::Entry;

/// What a comparison calls the forecasts that are not imported.
pub const OWN_SOURCES: [&str; 4] = ["gatecast", "gatecast-alone", "weather-only", "persistence"];
const LONGEST_NAME_CHARS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BlendEntry {
    sources: Vec<String>,
}

impl BlendEntry {
    pub(super) fn sources(&self, problems: &mut Problems) -> Vec<Text> {
        let mut entry = Entry { problems, path: "blend".into() };
        let names = self.sources.iter().filter_map(|name| entry.read("sources", source_name(name)));
        let mut names: Vec<_> = names.collect();
        names.sort();
        names.dedup();
        names
    }
}

/// The error continues a sentence that begins with the key or flag.
pub fn source_name(text: &str) -> Result<Text, String> {
    let name = text.trim();
    if !(1..=LONGEST_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(format!("is {text:?}; allowed: 1 to {LONGEST_NAME_CHARS} printable characters"));
    }
    if OWN_SOURCES.iter().any(|own| fold(own) == fold(name)) {
        return Err(format!(
            "is {text:?}, which comparisons use for one of Gatecast's own; choose another name"
        ));
    }
    Ok(name.into())
}
