//! Why a question has no answer.

use std::path::PathBuf;

use gatecast_jobs::lake::LakeError;
use polars::error::PolarsError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Jobs(#[from] gatecast_jobs::Error),
    #[error("{0}")]
    Query(String),
    #[error("cannot keep a table's file in the temporary folder: {0}")]
    Temporary(std::io::Error),
    #[error("--backtest {path}: {problem}")]
    Backtest { path: PathBuf, problem: String },
    #[error("{0}")]
    NothingToShow(String),
    #[error("the figures could not be summed: {0}")]
    Frame(#[from] PolarsError),
}

impl From<LakeError> for Error {
    fn from(error: LakeError) -> Self {
        Self::Jobs(error.into())
    }
}

impl Error {
    /// Whether the user's arguments or files are at fault, and not the lake.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Jobs(error) => error.is_bad_input(),
            Self::Query(_) | Self::Backtest { .. } | Self::NothingToShow(_) => true,
            Self::Temporary(_) | Self::Frame(_) => false,
        }
    }
}
