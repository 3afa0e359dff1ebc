use deltalake::DeltaTableError;
use deltalake::arrow::error::ArrowError;
use deltalake::parquet::errors::ParquetError;

/// Why the lake could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LakeError {
    #[error("cannot {what}: {source}")]
    Io { what: String, source: std::io::Error },
    #[error("cannot use the lake at {uri}: {reason}")]
    Location { uri: String, reason: String },
    #[error("{table} does not exist yet: `gatecast import` fills bronze, and `gatecast run` silver and gold")]
    NoTable { table: &'static str },
    #[error("another process wrote to {table} first")]
    Conflict { table: &'static str },
    #[error("another process has taken over the runs on this lake, so this one has stopped writing")]
    LeaseLost,
    #[error("{table} has format version {found}, and this program knows up to {known}: upgrade gatecast")]
    NewerFormat { table: &'static str, found: String, known: u32 },
    #[error("{table} is a Delta table that gatecast did not create: move it, or choose another lake")]
    NotOurs { table: &'static str },
    #[error(
        "{table} has had {feature} turned on, which gatecast cannot write under: \
         turn it off and return the table to reader version 1 and writer version 2"
    )]
    UnsupportedFeature { table: &'static str, feature: String },
    #[error(
        "{table} has delta.setTransactionRetentionDuration set, under which other writers drop the records that \
         keep rows from landing twice: unset that property"
    )]
    TransactionRetention { table: &'static str },
    #[error(transparent)]
    BadFile(Box<super::BadFile>),
    /// Kept for programs that name it. An empty commit is reported as [`Self::BadFile`].
    #[doc(hidden)]
    #[error("commit {version} of {table} is empty: run `gatecast repair`")]
    EmptyCommit { table: &'static str, version: u64 },
    #[error(
        "commit {version} of {table} ({operation}) changed rows and was not made by gatecast. Apply it with \
         `gatecast rebuild {sink} --from DATE`, or ignore it with `gatecast run --skip-change-commits`"
    )]
    ForeignCommit { table: &'static str, version: u64, operation: String, sink: &'static str },
    #[error(
        "commit {version} of {table} was cleaned up before {sink} had read it. \
         Recover with `gatecast rebuild {sink} --from DATE`"
    )]
    HistoryGone { table: &'static str, version: u64, sink: &'static str },
    #[error("{table} no longer has the version that the job was planned on")]
    PinGone { table: &'static str },
    #[error("column {column} of {table} {problem}")]
    Column { table: &'static str, column: &'static str, problem: &'static str },
    #[error("{table}: {cause}")]
    Storage { table: &'static str, cause: Box<dyn std::error::Error + Send + Sync> },
}

/// Names the table in a library's error.
pub(crate) trait InTable<T> {
    fn in_table(self, table: &'static str) -> Result<T, LakeError>;
}

macro_rules! in_table {
    ($($error:ty),*) => {$(
        impl<T> InTable<T> for Result<T, $error> {
            fn in_table(self, table: &'static str) -> Result<T, LakeError> {
                self.map_err(|cause| LakeError::Storage { table, cause: Box::new(cause) })
            }
        }
    )*};
}

in_table!(
    DeltaTableError,
    deltalake::kernel::Error,
    deltalake::kernel::transaction::TransactionError,
    ArrowError,
    ParquetError,
    object_store::Error,
    serde_json::Error,
    url::ParseError
);
