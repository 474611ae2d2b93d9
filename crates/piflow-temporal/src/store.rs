//! The object store that a fleet shares: contents under `blobs/<hash>`, and under `passes/<id>` the
//! entries of each pass that has ended.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use piflow_core::digest::Digest;
use piflow_engine::driver::remote::Shelf;
use piflow_engine::runtime::block_on;
use url::Url;

use crate::{Error, explain};

/// A larger file goes in parts of this size, two at a time.
const PART_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    /// Writes to the store, so that a wrong bucket or key is found before any work is taken on.
    pub fn open(url: &str) -> Result<Self, Error> {
        let failed = |cause| Error::Store { url: url.into(), cause };
        let store = Self(backend(url).map_err(failed)?);
        block_on(store.write(&blob(Digest::of([])), Vec::new()))
            .map_err(|it| failed(explain(&it)))?;
        Ok(store)
    }

    pub async fn write(&self, key: &Key, content: Vec<u8>) -> io::Result<()> {
        Ok(self.0.put(key, content.into()).await.map(drop)?)
    }

    pub async fn read(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        let Some(found) = present(self.0.get(key).await)? else { return Ok(None) };
        Ok(Some(found.bytes().await?.into()))
    }
}

pub fn blob(digest: Digest) -> Key {
    Key::from(format!("blobs/{digest}"))
}

pub fn pass(id: &str) -> Key {
    Key::from(format!("passes/{id}"))
}

impl Shelf for Store {
    fn has(&self, digest: Digest) -> io::Result<bool> {
        Ok(present(block_on(self.0.head(&blob(digest))))?.is_some())
    }

    fn put(&self, digest: Digest, from: &Path) -> io::Result<()> {
        let file = File::open(from)?;
        let next_part = || {
            let mut part = Vec::new();
            (&file).take(PART_BYTES as u64).read_to_end(&mut part).map(|_| part)
        };
        block_on(async {
            let mut part = next_part()?;
            if part.len() < PART_BYTES {
                return self.write(&blob(digest), part).await;
            }
            let upload = self.0.put_multipart(&blob(digest)).await?;
            let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
            while !part.is_empty() {
                upload.wait_for_capacity(2).await?;
                upload.put(part.into());
                part = next_part()?;
            }
            Ok(upload.finish().await.map(drop)?)
        })
    }

    fn get(&self, digest: Digest, to: &Path) -> io::Result<bool> {
        block_on(async {
            let Some(found) = present(self.0.get(&blob(digest)).await)? else { return Ok(false) };
            let (mut parts, mut file) = (found.into_stream(), File::create(to)?);
            while let Some(part) = parts.try_next().await? {
                file.write_all(&part)?;
            }
            Ok(true)
        })
    }
}

fn backend(url: &str) -> Result<Arc<dyn ObjectStore>, String> {
    let expected = "expected `s3://BUCKET/PREFIX` or `file:///FOLDER`";
    let url = Url::parse(url).map_err(|_| expected)?;
    match (url.scheme(), url.host_str()) {
        ("file", None) => {
            let folder = url.to_file_path().map_err(|()| expected)?;
            // Owner-only, like a run's own store.
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.map_err(|error| error.to_string())?;
            let files = LocalFileSystem::new_with_prefix(folder).map_err(|it| explain(&it))?;
            Ok(Arc::new(files.with_fsync(true)))
        }
        ("s3", Some(bucket)) if url.username().is_empty() && url.password().is_none() => {
            let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).build();
            let prefix = Key::from_url_path(url.path()).map_err(|it| explain(&it))?;
            Ok(Arc::new(PrefixStore::new(bucket.map_err(|it| explain(&it))?, prefix)))
        }
        _ => Err(expected.into()),
    }
}

fn present<T>(result: object_store::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}
