use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::decode::Outline;

/// One thing wrong with a config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub line: Option<usize>,
    /// Such as `site[0].latitude`, counting from 0. Empty when the problem is with the whole file.
    pub key: String,
    pub message: String,
}

/// Everything wrong with a config, printed one problem a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    pub path: PathBuf,
    pub problems: Vec<Problem>,
}

impl std::error::Error for ConfigError {}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { line, key, message }) in self.problems.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            write!(f, "{}", self.path.display())?;
            if let Some(line) = line {
                write!(f, ", line {line}")?;
            }
            match key.as_str() {
                "" => write!(f, ": {message}")?,
                key => write!(f, ": {key} {message}")?,
            }
        }
        Ok(())
    }
}

/// Collects the problems that validation finds, so that the user can fix them all in one go.
#[derive(Debug)]
pub struct Problems(pub(super) ConfigError);

impl Problems {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(ConfigError { path: path.as_ref().to_owned(), problems: Vec::new() })
    }

    /// `add("site[2].latitude", "is 95; allowed: -90 to 90")`. Entries count from 0.
    pub fn add(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.0.problems.push(Problem { line: None, key: key.into(), message: message.into() });
    }

    /// Reports a key as missing, unless it was left out for a problem that is already listed.
    pub fn add_missing(&mut self, key: String) {
        if self.0.problems.iter().all(|problem| problem.key != key) {
            self.add(key, "is missing");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.problems.is_empty()
    }

    /// Fails if anything was added. Each key's line is looked up in the file.
    pub fn finish(mut self) -> Result<(), ConfigError> {
        if self.is_empty() {
            return Ok(());
        }
        if let Some(outline) = super::read_text(&self.0.path).ok().and_then(|text| Outline::of_text(&text)) {
            for problem in &mut self.0.problems {
                problem.line = outline.line_of(&problem.key);
            }
            self.0.problems.sort_by_key(|problem| problem.line);
        }
        Err(self.0)
    }
}
