//! A store whose calls fail at random, before they act or after.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use rand::prelude::*;

#[derive(Debug)]
pub struct FaultyStore {
    pub inner: Arc<dyn ObjectStore>,
    pub random: Mutex<StdRng>,
    /// The chance that a write fails. Half of those that do have landed.
    pub write_failures: f64,
    pub read_failures: f64,
    /// Writes whose path has this text wait this long.
    pub stall: Option<(&'static str, Duration)>,
    /// A file whose path ends in this may not be read. Permissions would not stop a test that runs as root.
    pub denied: Option<String>,
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("faulty store")
    }
}

impl FaultyStore {
    pub fn calm(inner: Arc<dyn ObjectStore>) -> Self {
        let random = Mutex::new(StdRng::seed_from_u64(0));
        Self { inner, random, write_failures: 0.0, read_failures: 0.0, stall: None, denied: None }
    }

    fn roll(&self, chance: f64) -> Result<()> {
        let fails = self.random.lock().unwrap().random_bool(chance);
        if fails { Err(Error::Generic { store: "faulty", source: "injected fault".into() }) } else { Ok(()) }
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if let Some((_, wait)) = self.stall.filter(|(text, _)| location.as_ref().contains(text)) {
            std::thread::sleep(wait);
        }
        self.roll(self.write_failures / 2.0)?;
        let landed = self.inner.put_opts(location, payload, options).await?;
        self.roll(self.write_failures / 2.0).map(|()| landed)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.roll(self.write_failures)?;
        self.inner.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.roll(self.read_failures)?;
        if self.denied.as_ref().is_some_and(|path| location.as_ref().ends_with(path)) {
            let source = std::io::Error::from(std::io::ErrorKind::PermissionDenied).into();
            return Err(Error::Generic { store: "faulty", source });
        }
        self.inner.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        match self.roll(self.write_failures) {
            Ok(()) => self.inner.delete_stream(locations),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        match self.roll(self.read_failures) {
            Ok(()) => self.inner.list(prefix),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.roll(self.read_failures)?;
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.roll(self.write_failures)?;
        self.inner.copy_opts(from, to, options).await
    }
}
