//! The local store, made safe against power cuts: the library's own never syncs.
//!
//! A put returns once the file and its folder entry are on disk. Data files are put before the commit
//! that names them, so a commit that survives has its data.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path as DiskPath, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Debug, Default)]
pub(crate) struct SyncedDisk(LocalFileSystem);

impl std::fmt::Display for SyncedDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("local disk")
    }
}

fn failed(path: &DiskPath, error: io::Error) -> Error {
    let path = path.display().to_string();
    match error.kind() {
        ErrorKind::AlreadyExists => Error::AlreadyExists { path, source: error.into() },
        _ => Error::Generic { store: "local disk", source: format!("{path}: {error}").into() },
    }
}

fn create_synced_folder(folder: &DiskPath) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_synced_folder(parent)?;
    fs::create_dir_all(folder)?;
    File::open(parent)?.sync_all()
}

fn put_synced(path: &DiskPath, payload: &PutPayload, overwrite: bool) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    // Nothing waits on a copy, and one that a power cut spoils is only a copy less.
    let needs_sync = !folder.ends_with(super::copies::FOLDER);
    create_synced_folder(folder)?;
    // Readers of the log pass over this name, and vacuum clears one that a crash leaves among the data.
    let staged = folder.join(format!("staged-{}.tmp", uuid::Uuid::new_v4()));
    let published = File::create_new(&staged).and_then(|mut file| {
        payload.iter().try_for_each(|bytes| file.write_all(bytes))?;
        if needs_sync {
            file.sync_data()?;
        }
        if overwrite { fs::rename(&staged, path) } else { fs::hard_link(&staged, path) }
    });
    if published.is_err() || !overwrite {
        fs::remove_file(&staged).ok();
    }
    published?;
    if needs_sync { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// The files of one folder that sort after `offset`. Names are compared before anything else is done
/// with them, which keeps opening a table quick when its log is long.
fn files_after(folder: &DiskPath, prefix: &Path, offset: &str) -> io::Result<Vec<ObjectMeta>> {
    let mut files = Vec::new();
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(files),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        let Some(name) = name.to_str().filter(|name| *name > offset) else { continue };
        match entry.metadata() {
            Ok(found) if found.is_file() => files.push(ObjectMeta {
                location: prefix.clone().join(name),
                last_modified: found.modified()?.into(),
                size: found.len(),
                e_tag: None,
                version: None,
            }),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

async fn on_disk<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&DiskPath) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let work = move || work(&path).map_err(|error| failed(&path, error));
    match tokio::runtime::Handle::try_current() {
        Ok(runtime) => runtime.spawn_blocking(work).await?,
        Err(_) => work(),
    }
}

#[async_trait]
impl ObjectStore for SyncedDisk {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let overwrite = matches!(options.mode, PutMode::Overwrite);
        on_disk(self.0.path_to_filesystem(location)?, move |path| put_synced(path, &payload, overwrite))
            .await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.0.put_multipart_opts(location, options).await?;
        Ok(Box::new(SyncedUpload { upload, path: self.0.path_to_filesystem(location)? }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let is_flat = |name| [super::log::FOLDER, super::copies::FOLDER].contains(&name);
        let log = prefix.filter(|prefix| prefix.filename().is_some_and(is_flat));
        let folder = log.and_then(|log| self.0.path_to_filesystem(log).ok());
        let (Some(log), Some(folder), Some(after)) =
            (log.cloned(), folder, offset.filename().map(str::to_owned))
        else {
            return self.0.list_with_offset(prefix, offset);
        };
        stream::once(on_disk(folder, move |folder| files_after(folder, &log, &after)))
            .map_ok(|files| stream::iter(files).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}

/// Large checkpoints are written in parts.
#[derive(Debug)]
struct SyncedUpload {
    upload: Box<dyn MultipartUpload>,
    path: PathBuf,
}

#[async_trait]
impl MultipartUpload for SyncedUpload {
    fn put_part(&mut self, data: PutPayload) -> object_store::UploadPart {
        self.upload.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let result = self.upload.complete().await?;
        on_disk(self.path.clone(), |path| {
            path.ancestors().take(2).try_for_each(|p| File::open(p)?.sync_all())
        })
        .await?;
        Ok(result)
    }

    async fn abort(&mut self) -> Result<()> {
        self.upload.abort().await
    }
}
