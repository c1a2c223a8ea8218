//! Reading and writing one blob, a few large requests at a time.

use super::container::store_error;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, GetOptions, MultipartUpload, ObjectStore, PutMode, PutMultipartOptions,
    PutOptions,
};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::container::{Container, blob_path};
use super::{Input, Metadata, Output, exists_already};
use crate::azure;
use arrowmask_core::Result;

const PART: usize = 8 << 20;
const IN_FLIGHT: usize = 3;

pub struct Blob {
    container: Arc<Container>,
    path: Path,
    /// Every range must come from the same version.
    tag: Option<String>,
    runtime: Handle,
    pub size: u64,
}

pub fn open(container: &Arc<Container>, path: &str) -> Result<Input> {
    let (path, runtime) = (blob_path(path)?, azure::runtime()?);
    let head = runtime
        .block_on(
            container.store.get_opts(&path, GetOptions { head: true, ..GetOptions::default() }),
        )
        .map_err(store_error)?;
    let metadata = head.attributes.iter().filter_map(|(attribute, value)| match attribute {
        Attribute::Metadata(name) => Some((name.to_lowercase(), value.to_string())),
        _ => None,
    });
    let metadata = metadata.collect();
    Ok(Input::blob(
        Blob {
            container: container.clone(),
            path,
            tag: head.meta.e_tag,
            runtime,
            size: head.meta.size,
        },
        metadata,
    ))
}

impl Blob {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let options = GetOptions {
            range: Some(range.into()),
            if_match: self.tag.clone(),
            ..GetOptions::default()
        };
        self.container
            .store
            .get_opts(&self.path, options)
            .await
            .map_err(store_error)?
            .bytes()
            .await
            .map_err(store_error)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.runtime.block_on(self.fetch(range))
    }

    pub fn stream(blob: &Arc<Self>, range: Range<u64>) -> Download {
        Download {
            blob: blob.clone(),
            unrequested: range,
            requests: VecDeque::new(),
            part: Bytes::new(),
            started: false,
        }
    }
}

pub struct Download {
    blob: Arc<Blob>,
    unrequested: Range<u64>,
    requests: VecDeque<JoinHandle<Result<Bytes>>>,
    part: Bytes,
    started: bool,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty() {
            // A caller who wants only the beginning is not made to fetch more.
            let (ahead, size) = if std::mem::replace(&mut self.started, true) {
                (IN_FLIGHT, PART)
            } else {
                (1, PART / 4)
            };
            while self.requests.len() < ahead && !self.unrequested.is_empty() {
                let range = self.unrequested.start
                    ..self.unrequested.end.min(self.unrequested.start + size as u64);
                self.unrequested.start = range.end;
                let blob = self.blob.clone();
                self.requests
                    .push_back(self.blob.runtime.spawn(async move { blob.fetch(range).await }));
            }
            if let Some(request) = self.requests.pop_front() {
                self.part = self.blob.runtime.block_on(request)??;
            }
        }
        (&mut self.part).reader().read(buffer)
    }
}

pub fn create(
    container: &Arc<Container>,
    path: &str,
    metadata: &Metadata,
) -> Result<Box<dyn Output>> {
    let attributes = metadata
        .iter()
        .map(|(name, value)| (Attribute::Metadata(name.clone().into()), value.clone()))
        .collect();
    Ok(Box::new(Upload {
        container: container.clone(),
        path: blob_path(path)?,
        attributes,
        runtime: azure::runtime()?,
        part: Vec::new(),
        parts: None,
        sent: 0,
        requests: VecDeque::new(),
    }))
}

/// Blocks stay invisible until their list is committed, and the service discards those that never are.
struct Upload {
    container: Arc<Container>,
    path: Path,
    attributes: Attributes,
    runtime: Handle,
    part: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
    sent: usize,
    requests: VecDeque<JoinHandle<object_store::Result<()>>>,
}

impl Upload {
    fn send_part(&mut self) -> Result<()> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            None => {
                let options = PutMultipartOptions {
                    attributes: self.attributes.clone(),
                    ..Default::default()
                };
                self.parts.insert(
                    self.runtime
                        .block_on(self.container.store.put_multipart_opts(&self.path, options))
                        .map_err(store_error)?,
                )
            }
        };
        self.requests
            .push_back(self.runtime.spawn(parts.put_part(std::mem::take(&mut self.part).into())));
        self.sent += 1;
        self.wait(IN_FLIGHT)
    }

    fn wait(&mut self, allowed: usize) -> Result<()> {
        let excess = self.requests.len().saturating_sub(allowed);
        self.requests.drain(..excess).try_for_each(|request| {
            self.runtime.block_on(request).map_err(io::Error::from)?.map_err(store_error)
        })
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Parts grow, since a blob may have only 50,000 of them.
        let size = PART * (1 + self.sent / 5000);
        if self.part.len() >= size {
            self.send_part()?;
            self.part.reserve(size);
        }
        let count = bytes.len().min(size - self.part.len());
        self.part.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Upload {
    fn commit(mut self: Box<Self>, replace: bool) -> Result<()> {
        if self.parts.is_none() {
            let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
            let options = PutOptions { mode, attributes: self.attributes, ..Default::default() };
            let (store, bytes) = (&self.container.store, Bytes::from(self.part));
            let put = store.put_opts(&self.path, bytes.clone().into(), options);
            return match self.runtime.block_on(put) {
                // If a reply is lost, the next try meets the blob that the first one made.
                Err(object_store::Error::AlreadyExists { .. }) => {
                    let held = open(&self.container, self.path.as_ref())?;
                    let is_ours =
                        held.size == bytes.len() as u64 && held.read(0..held.size)? == bytes;
                    is_ours.then_some(()).ok_or_else(exists_already)
                }
                other => Ok(other.map(drop).map_err(store_error)?),
            };
        }
        self.send_part()?;
        self.wait(0)?;
        // A list of blocks cannot be committed conditionally.
        if !replace && self.container.file(self.path.as_ref())?.is_some() {
            return Err(exists_already());
        }
        self.parts.iter_mut().try_for_each(|parts| {
            self.runtime.block_on(parts.complete()).map(drop).map_err(store_error)
        })
    }
}
