//! Everything wrong with a config and the files that it names, collected so that one `check` shows it all.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;
use gatecast_files::config::{self, ConfigError, Problem, Problems};
use serde::de::DeserializeOwned;

const MOST_PROBLEMS_SHOWN: usize = 100;

/// The problems of a config, its profiles and its point lists, printed one a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InvalidConfig(Vec<ConfigError>);

impl std::error::Error for InvalidConfig {}

impl InvalidConfig {
    pub(crate) fn count(&self) -> usize {
        self.0.iter().map(|file| file.problems.len()).sum()
    }
}

impl Display for InvalidConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        f.write_str(&text.lines().take(MOST_PROBLEMS_SHOWN).collect::<Vec<_>>().join("\n"))?;
        match self.count().saturating_sub(MOST_PROBLEMS_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more"),
        }
    }
}

/// A key of a TOML file, or a line and column of a point list.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub file: Arc<Path>,
    /// Only for a point list. A TOML key's line is looked up at the end.
    pub line: Option<usize>,
    pub key: String,
}

impl Place {
    pub fn file(path: &Path) -> Self {
        Self { file: path.into(), line: None, key: String::new() }
    }

    pub fn key(&self, key: impl Display) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { key: format!("{}{dot}{key}", self.key), ..self.clone() }
    }

    pub fn entry(&self, key: &str, index: usize) -> Self {
        self.key(format_args!("{key}[{index}]"))
    }

    /// Resolves a path that this file names.
    pub fn beside(&self, path: &Path) -> std::path::PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    errors: Vec<(Place, String)>,
    /// Only the first problem at each place is kept. Otherwise a profile that forty devices use would report it forty
    /// times.
    places: HashSet<Place>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// The message follows the key, as in "is 95; allowed: -90 to 90".
    pub fn add(&mut self, place: Place, message: impl Display) {
        if self.places.insert(place.clone()) {
            self.errors.push((place, message.to_string()));
        }
    }

    pub fn count(&self) -> usize {
        self.errors.len()
    }

    pub fn ok<T, E: Display>(&mut self, place: Place, result: Result<T, E>) -> Option<T> {
        result.map_err(|error| self.add(place, error)).ok()
    }

    pub fn required<T>(&mut self, place: Place, value: Option<T>, hint: &str) -> Option<T> {
        self.ok(place, value.ok_or_else(|| format!("is missing; {hint}")))
    }

    /// Gives `default` if the value is absent, and also if it is invalid, so that checking can go on.
    pub fn within<T: PartialOrd + Display>(
        &mut self,
        place: Place,
        value: Option<T>,
        default: T,
        range: RangeInclusive<T>,
    ) -> T {
        match value {
            Some(value) if range.contains(&value) => return value,
            Some(value) => {
                self.add(place, format_args!("is {value}; allowed: {} to {}", range.start(), range.end()))
            }
            None => {}
        }
        default
    }

    pub fn seconds(
        &mut self,
        place: Place,
        value: Option<f64>,
        default: f64,
        range: RangeInclusive<f64>,
    ) -> Duration {
        Duration::from_secs_f64(self.within(place, value, default, range))
    }

    pub fn word<T: Clone>(
        &mut self,
        place: Place,
        text: Option<&str>,
        words: &[(&'static str, T)],
    ) -> Option<T> {
        self.ok(place, config::word(text?, words))
    }

    pub fn timezone(&mut self, place: Place, name: Option<&str>) -> Option<Tz> {
        let name = name?;
        self.ok(
            place,
            name.parse().map_err(|_| format!("is {name:?}; allowed: UTC, or a name such as Europe/Berlin")),
        )
    }

    /// Reads a TOML file. If some keys are unknown or of the wrong type, it gives the rest, for the checks that follow.
    pub fn load<T: DeserializeOwned>(&mut self, path: &Path) -> Option<T> {
        let problems = match config::load(path) {
            Ok(value) => return Some(value),
            Err(error) => error.problems,
        };
        for Problem { line, key, message } in &problems {
            let place = Place { key: key.clone(), ..Place::file(path) };
            if self.places.insert(place.clone()) {
                self.errors.push((Place { line: *line, ..place }, message.clone()));
            }
        }
        let readable = problems.iter().all(|problem| !problem.key.is_empty());
        let mut rest =
            toml::Value::Table(readable.then(|| std::fs::read_to_string(path).ok()?.parse().ok())??);
        for problem in problems.iter().rev() {
            // The broker's table is read as a whole.
            let key = if problem.key.starts_with("broker.") { "broker" } else { &problem.key };
            self.places.insert(Place::file(path).key(key));
            remove(&mut rest, key);
        }
        rest.try_into().ok()
    }

    pub fn into_error(self) -> InvalidConfig {
        let mut files: Vec<(ConfigError, Problems)> = Vec::new();
        for (Place { file, line, key }, message) in self.errors {
            let index = files.iter().position(|(error, _)| error.path == *file).unwrap_or_else(|| {
                files.push((
                    ConfigError { path: file.to_path_buf(), problems: Vec::new() },
                    Problems::new(&file),
                ));
                files.len() - 1
            });
            match line {
                Some(_) => files[index].0.problems.push(Problem { line, key, message }),
                None => files[index].1.add(key, message),
            }
        }
        let locate = |(mut error, unlocated): (ConfigError, Problems)| {
            error.problems.extend(unlocated.finish().err().into_iter().flat_map(|error| error.problems));
            error.problems.sort_by_key(|problem| problem.line);
            error
        };
        InvalidConfig(files.into_iter().map(locate).collect())
    }
}

/// Removes the key at a path such as `modbus[0].device[1].unit`.
fn remove(mut value: &mut toml::Value, path: &str) -> Option<toml::Value> {
    let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
    for step in parents.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
        value = match step.parse::<usize>() {
            Ok(index) => value.get_mut(index)?,
            Err(_) => value.get_mut(step)?,
        };
    }
    value.as_table_mut()?.remove(key.split('[').next()?)
}
