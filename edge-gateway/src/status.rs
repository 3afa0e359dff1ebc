//! A running gateway's status, served on a Unix socket so that asking for it writes nothing to the card.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gatecast_wire::{Heartbeat, SpoolDetails};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::gateway::Shared;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SOCKET_PATH_BYTES: usize = 100;

/// The heartbeat, plus problems with the uplink, which can only be seen at the gateway.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    #[serde(flatten)]
    pub heartbeat: Heartbeat,
    #[serde(flatten)]
    pub spool_details: SpoolDetails,
    pub broker_connected: bool,
    /// Why the broker cannot be reached, or does not pass batches on.
    pub broker_error: Option<String>,
    /// Why the jobs rejected the last batches that they answered.
    pub rejection: Option<String>,
}

/// Only call this with the spool locked: it replaces any socket at `path`.
pub(crate) async fn serve(path: PathBuf, shared: Arc<Shared>) {
    let _ = std::fs::remove_file(&path);
    let listener = match with_short_path(&path, |path| async { UnixListener::bind(path) }).await {
        Ok(listener) => listener,
        Err(error) => {
            tracing::warn!(
                "`gatecast-edge status` will not work: cannot listen on {}: {error}",
                path.display()
            );
            return std::future::pending().await;
        }
    };
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let json = serde_json::to_vec(&shared.status().await).unwrap_or_default();
        let _ = tokio::time::timeout(TIMEOUT, stream.write_all(&json)).await;
    }
}

pub(crate) async fn ask(path: &Path) -> io::Result<Status> {
    let mut json = Vec::new();
    let mut stream = with_short_path(path, UnixStream::connect).await?;
    tokio::time::timeout(TIMEOUT, stream.read_to_end(&mut json)).await??;
    Ok(serde_json::from_slice(&json)?)
}

/// A Unix socket's path is limited to about 100 bytes, so one in a deep folder is reached through the folder's file
/// descriptor.
async fn with_short_path<T, F>(path: &Path, open: impl FnOnce(PathBuf) -> F) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    match path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > MAX_SOCKET_PATH_BYTES) {
        Some((folder, name)) => {
            let folder = File::open(folder)?;
            open(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)).await
        }
        None => open(path.to_owned()).await,
    }
}
