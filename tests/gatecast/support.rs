//! A folder in which to run the binary.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use gatecast_jobs::Config;
use gatecast_jobs::lake::{Filter, Row, Time};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

pub const BINARY: &str = env!("CARGO_BIN_EXE_gatecast");

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_config(config: &str) -> Self {
        let folder = Self::empty();
        folder.write("gatecast.toml", config);
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path().join(name), contents).unwrap();
    }

    /// `arguments` are split at spaces.
    pub fn try_run(&self, arguments: &str) -> Ran {
        self.try_run_with(&Vec::from_iter(arguments.split_whitespace()))
    }

    pub fn try_run_with(&self, arguments: &[&str]) -> Ran {
        let mut command = Command::new(crate::release::program(BINARY));
        command.current_dir(self.path()).env_remove("GATECAST_CONFIG").args(arguments);
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let ran = self.try_run(arguments);
        assert_eq!(ran.code, 0, "gatecast {arguments}: {ran:#?}");
        ran.stdout
    }

    /// Runs a manual's commands as a shell would, and gives all that they printed.
    #[track_caller]
    pub fn run_script(&self, script: &str) -> String {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path()).env("PATH", path);
        let ran = shell.env_remove("GATECAST_CONFIG").output().unwrap();
        let transcript = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        assert!(ran.status.success(), "{transcript}");
        transcript
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub fn rows<R: Row>(&self) -> Vec<R> {
        let lake = Config::load(self.path().join("gatecast.toml")).unwrap().open_lake().unwrap().read_only();
        lake.table().unwrap().read(&Filter::ALL).unwrap()
    }

    pub fn parquet_rows<R: Row>(&self, name: &str) -> Vec<R> {
        let file = std::fs::File::open(self.path().join(name)).unwrap();
        let batches = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap();
        let mut rows = Vec::new();
        batches.for_each(|batch| R::decode(&batch.unwrap(), |row| rows.push(row)).unwrap());
        rows
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn time(rfc_3339: &str) -> Time {
    rfc_3339.parse().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The code blocks of one language in a page of the manual.
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(in_repository(page)).unwrap();
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0.into())
        .collect()
}

/// Each row of a CSV text, by its header's names.
pub fn records(text: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}
