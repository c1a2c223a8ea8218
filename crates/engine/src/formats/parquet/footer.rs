//! Makes footers that the pyarrow versions on cloud platforms accept.
//!
//! pyarrow 19.0.0 fails on size statistics as the Rust library writes them. And up to at least that
//! version, it checks a signature by writing out again what it has understood of the footer, so that
//! any newer field fails the check.

use std::io::{self, Write};

use parquet::file::writer::SerializedFileWriter;

use super::pages::Scheme;
use super::thrift;
use arrowmask_core::{Error, Result};

/// Passes bytes on, until the footer is due.
pub struct Holding<'a> {
    output: &'a mut (dyn Write + Send),
    held: Option<Vec<u8>>,
}

impl<'a> Holding<'a> {
    pub fn new(output: &'a mut (dyn Write + Send)) -> Self {
        Self { output, held: None }
    }
}

impl Write for Holding<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.held {
            Some(held) => held.write(bytes),
            None => self.output.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

pub fn close(mut writer: SerializedFileWriter<Holding>) -> Result<()> {
    let keys = writer.properties().file_encryption_properties().cloned();
    writer.flush()?;
    writer.inner_mut().held =
        keys.as_ref().is_none_or(|keys| !keys.encrypt_footer()).then(Vec::new);
    let Holding { output, held: Some(tail) } = writer.into_inner()? else { return Ok(()) };
    let tail = for_older_readers(&tail, keys.as_ref().map(|keys| &keys.footer_key()[..]));
    Ok(output.write_all(&tail.ok_or_else(|| Error::data("the footer could not be written"))?)?)
}

/// `tail` is the end of a file, whose footer is signed if there is a key.
fn for_older_readers(tail: &[u8], key: Option<&[u8]>) -> Option<Vec<u8>> {
    let (rest, ending) = tail.split_last_chunk::<8>()?;
    let (before, footer) =
        rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*ending.first_chunk()?) as usize)?);
    let mut footer = thrift::renumber(footer, &|path| match *path {
        // A column chunk's size statistics.
        [4, 1, 3, 16] => None,
        // Its other new fields, and those of its statistics.
        [4, 1, 3, (15..)] | [4, 1, 3, 12, (7..)] if key.is_some() => None,
        // Floats are then ordered like every other type.
        [7, _] if key.is_some() => Some(1),
        _ => path.last().copied(),
    })?;
    if let Some(key) = key {
        footer.extend(Scheme::from_footer(&footer, false, &[])?.sign(key, &footer)?);
    }
    Some([before, &footer, &(footer.len() as u32).to_le_bytes(), &ending[4..]].concat())
}
