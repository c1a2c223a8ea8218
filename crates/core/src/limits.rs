//! What keeps a damaged file, or a small one that unpacks without end, from taking all memory.

use crate::column::MAX_CELL_BYTES;
use crate::{Error, Result};

/// The deepest that fields may nest.
pub const MAX_DEPTH: usize = 64;
/// The most that is held in order to be understood: a record of text, an Avro block or a footer.
pub const MAX_RECORD: usize = 4 * MAX_CELL_BYTES;
pub const MAX_COLUMNS: usize = 100_000;

#[cold]
pub fn record_too_long() -> Error {
    Error::data(
        "the record is longer than 256 MiB, the limit; a quote or a tag may not be closed, or the whole file may be one record",
    )
}

#[cold]
pub fn too_deep(format: &str) -> Error {
    Error::data(format!("the {format} nests more than {MAX_DEPTH} deep, the limit"))
}

#[inline]
pub fn check_columns(count: usize) -> Result<()> {
    if count > MAX_COLUMNS {
        return Err(Error::data("there are more than 100,000 columns, the limit"));
    }
    Ok(())
}

/// How many rows of a wide table are decoded at once. An absent value takes room too.
pub fn batch_rows(columns: usize) -> usize {
    ((1 << 22) / columns.max(1)).max(1)
}
