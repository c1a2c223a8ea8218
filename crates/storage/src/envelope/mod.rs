//! Encryption of whole files.

mod azure;
mod chunked;
mod keys;
mod regions;

use std::io::Write;

use arrowmask_core::Result;
use serde::{Deserialize, Serialize};

pub use keys::{Keys, Named};

use crate::store::{Input, Metadata};
use regions::Regions;

/// How a whole file is encrypted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Envelope {
    /// Authenticated chunks, with the wrapped key in the file's own header
    #[default]
    Arrowmask,
    /// Azure Storage client-side encryption 2.0, with the wrapped key in the blob's metadata
    Azure,
}

impl Envelope {
    pub fn of(input: &Input) -> Result<Option<Self>> {
        let is_azure = input.metadata.contains_key(azure::METADATA);
        Ok(if is_azure {
            Some(Self::Azure)
        } else {
            input.starts_with(chunked::MAGIC)?.then_some(Self::Arrowmask)
        })
    }

    /// The file's contents, which are decrypted as they are read.
    pub fn open(self, input: Input, keys: &Keys) -> Result<Input> {
        match self {
            Self::Arrowmask => chunked::open(input.spooled()?, keys),
            Self::Azure => azure::open(input, keys),
        }
    }

    /// Makes a data key for `input`. Gives the metadata that its blob must have, too.
    pub fn seal(self, input: Input, master: &Named) -> Result<(Sealed, Metadata)> {
        match self {
            Self::Arrowmask => {
                let (header, regions) = chunked::create(master)?;
                Ok((Sealed { input, header, regions }, Metadata::new()))
            }
            Self::Azure => {
                let input = input.seekable()?;
                let (metadata, regions) = azure::create(master, input.size)?;
                Ok((Sealed { input, header: Vec::new(), regions }, metadata))
            }
        }
    }
}

/// A file that is encrypted as it is written.
pub struct Sealed {
    input: Input,
    header: Vec<u8>,
    regions: Regions,
}

impl Sealed {
    pub fn write(&self, output: &mut (dyn Write + Send), threads: usize) -> Result<()> {
        output.write_all(&self.header)?;
        self.regions.seal(&self.input, output, threads)
    }
}

/// What the user has put on a blob, which stays with it.
pub fn own_metadata(input: &Input) -> Metadata {
    input.metadata.clone().into_iter().filter(|(name, _)| name != azure::METADATA).collect()
}
