//! Where a lake is, and the object store that reaches it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStore, RetryConfig};
use rayon::prelude::*;
use tokio::runtime::Runtime;
use url::Url;

use crate::synced_disk::SyncedDisk;
use crate::{Lake, LakeError, Result};

/// The library would retry for three minutes, which is most of the time to the next run.
const RETRY_FOR: Duration = Duration::from_secs(20);

const CALLS_AT_ONCE: usize = 32;

/// A thread's result. Its panic becomes the caller's.
pub fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Blocks on storage calls.
#[derive(Clone)]
pub(crate) struct Waiter {
    /// For the network, and for the library's operations, which spawn tasks.
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) is_on_disk: bool,
}

impl Waiter {
    /// Outside a runtime, calls to the local disk stay on this thread. Handing one over costs more than the call.
    pub(crate) fn wait<T>(&self, calls: impl Future<Output = T>) -> T {
        if self.is_on_disk { futures::executor::block_on(calls) } else { self.runtime.block_on(calls) }
    }

    /// Does work that mostly waits for storage on each item. A bucket takes many more calls at once than there
    /// are cores.
    pub(crate) fn side_by_side<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        if items.len() < 2 {
            return items.iter().map(work).collect();
        }
        if self.is_on_disk {
            return items.par_iter().map(&work).collect();
        }
        std::thread::scope(|scope| {
            let shares = items.chunks(items.len().div_ceil(CALLS_AT_ONCE));
            let threads: Vec<_> =
                shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().map(&work)))).collect();
            threads.into_iter().flat_map(joined).collect()
        })
    }
}

/// The value of `lake.uri`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// Credentials and the endpoint come from the environment.
    Bucket(Url),
}

impl Location {
    /// Reads a URL, or a path relative to `folder`. The error says what is allowed.
    pub fn parse(uri: &str, folder: &Path) -> Result<Self, String> {
        const ALLOWED: &str = "allowed: a folder, or a file://, s3://, az://, abfss:// or gs:// URL";
        if uri.trim().is_empty() {
            return Err(format!("is empty; {ALLOWED}"));
        }
        if !uri.contains("://") {
            return Ok(Self::Folder(folder.join(uri)));
        }
        let url = Url::parse(uri).map_err(|error| format!("is not a URL ({error}); {ALLOWED}"))?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::Folder).map_err(|()| format!("names a host; {ALLOWED}")),
            "s3" | "s3a" | "az" | "abfs" | "abfss" | "gs" => Ok(Self::Bucket(url)),
            other => Err(format!("has the scheme {other}; {ALLOWED}")),
        }
    }

    /// The lake's URL, ending in a slash, and a store rooted at the disk or bucket.
    pub(crate) fn connect(&self) -> Result<(Url, Arc<dyn ObjectStore>)> {
        let refuse = |reason: String| LakeError::Location { uri: self.to_string(), reason };
        match self {
            Self::Folder(folder) => {
                let folder = resolve(folder).map_err(|error| refuse(error.to_string()))?;
                let url =
                    Url::from_directory_path(folder).map_err(|()| refuse("not a usable path".into()))?;
                Ok((url, Arc::new(SyncedDisk::default())))
            }
            Self::Bucket(url) => {
                let mut root = url.clone();
                root.set_path(&format!("{}/", url.path().trim_end_matches('/')));
                Ok((root, bucket(url).map_err(refuse)?))
            }
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Bucket(url) => url.fmt(f),
        }
    }
}

impl Lake {
    /// The lake's URL as Spark and Hadoop take it, with no percent escapes.
    #[doc(hidden)]
    pub fn unescaped_url(&self) -> Result<String> {
        Ok(format!("{}/{}", &self.root[..url::Position::BeforePath], self.path([])?))
    }
}

/// Object paths allow no `..`, and the folder may not exist yet.
fn resolve(folder: &Path) -> std::io::Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    match (folder.canonicalize(), folder.parent(), folder.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

fn bucket(url: &Url) -> Result<Arc<dyn ObjectStore>, String> {
    let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
    macro_rules! from_env {
        ($builder:ty) => {
            match <$builder>::from_env().with_url(url.as_str()).with_retry(retry).build() {
                Ok(store) => Ok(Arc::new(store)),
                Err(error) => Err(error.to_string()),
            }
        };
    }
    match url.scheme() {
        "s3" | "s3a" => from_env!(AmazonS3Builder),
        #[cfg(feature = "gcs")]
        "gs" => from_env!(object_store::gcp::GoogleCloudStorageBuilder),
        #[cfg(feature = "azure")]
        "az" | "abfs" | "abfss" => from_env!(object_store::azure::MicrosoftAzureBuilder),
        scheme => {
            let feature = if scheme == "gs" { "gcs" } else { "azure" };
            Err(format!("this build has no {scheme}:// support: install it with `--features {feature}`"))
        }
    }
}
