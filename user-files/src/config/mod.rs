//! TOML configs whose errors name the file, line and key of every problem at once.
//!
//! [`load`] checks syntax, keys and types; give every struct `#[serde(deny_unknown_fields)]`.
//! [`Problems`] then collects what only the program can judge, such as ranges and references.

mod decode;
mod problems;

use std::{fs::File, io::Read, path::Path};

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

pub use problems::{ConfigError, Problem, Problems};

/// The largest config that is read.
pub const MAX_CONFIG_BYTES: u64 = 8 << 20;

/// Reads a UTF-8 TOML file.
pub fn load<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T, ConfigError> {
    let path = path.as_ref();
    parse(&read_text(path)?, path)
}

/// Like [`load`], for text in memory. `path` only names it in errors.
pub fn parse<T: DeserializeOwned>(text: &str, path: impl AsRef<Path>) -> Result<T, ConfigError> {
    match decode::decode(text) {
        Ok((config, problems)) if problems.is_empty() => Ok(config),
        Ok((_, problems)) | Err(problems) => Err(ConfigError { path: path.as_ref().to_owned(), problems }),
    }
}

/// Like [`load`], but unknown keys and bad optional ones are left out and returned as [`Problems`], so
/// that validation can add to them. The config is good only once [`Problems::finish`] says so.
pub fn load_for_validation<T: DeserializeOwned>(
    path: impl AsRef<Path>,
) -> Result<(T, Problems), ConfigError> {
    let path = path.as_ref();
    let error = |problems| ConfigError { path: path.to_owned(), problems };
    let (config, problems) = decode::decode(&read_text(path)?).map_err(error)?;
    Ok((config, Problems(error(problems))))
}

/// For `deserialize_with`: a value that people write with or without quotes, such as a time.
pub fn deserialize_quoted_or_bare<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(match toml::Value::deserialize(input)? {
        toml::Value::String(text) => text,
        toml::Value::Datetime(time) => time.to_string(),
        other => other.to_string(),
    })
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let refuse = |message: String| ConfigError {
        path: path.to_owned(),
        problems: vec![Problem { line: None, key: String::new(), message }],
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_CONFIG_BYTES {
        return Err(refuse(format!("is larger than the limit of {} MiB", MAX_CONFIG_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|_| refuse("is not UTF-8 text; save it as UTF-8".to_owned()))
}

/// A word that is not among the allowed ones.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("is {found:?}; allowed: {}", allowed.join(", "))]
pub struct UnknownWord {
    pub found: String,
    pub allowed: Vec<&'static str>,
}

/// Looks a word up, ignoring case, spaces and punctuation.
pub fn word<T: Clone>(text: &str, words: &[(&'static str, T)]) -> Result<T, UnknownWord> {
    let wanted = crate::sheet::fold(text);
    let found = words.iter().find(|(word, _)| crate::sheet::fold(word) == wanted);
    found.map(|(_, value)| value.clone()).ok_or_else(|| UnknownWord {
        found: text.to_owned(),
        allowed: words.iter().map(|(word, _)| *word).collect(),
    })
}

/// The body of a `Deserialize` implementation for an enum of [`word`]s.
///
/// ```
/// # use gatecast_files::config;
/// #[derive(Clone)]
/// enum Parity { Even, Odd }
///
/// impl<'de> serde::Deserialize<'de> for Parity {
///     fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
///         config::deserialize_word(input, &[("even", Self::Even), ("odd", Self::Odd)])
///     }
/// }
/// ```
pub fn deserialize_word<'de, D: Deserializer<'de>, T: Clone>(
    input: D,
    words: &[(&'static str, T)],
) -> Result<T, D::Error> {
    word(&String::deserialize(input)?, words).map_err(serde::de::Error::custom)
}
