//! Checks the sizes in a file before the Parquet library, which trusts them, acts on them.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use super::file::span;
use super::thrift;
use arrowmask_core::limits::MAX_DEPTH;
use arrowmask_core::limits::{check_columns, too_deep};
use arrowmask_core::{Error, Result};

const MAX_PAGE: u64 = 1 << 30;
/// Deflate cannot do better.
const GZIP_RATIO: u64 = 1032;

fn damaged() -> Error {
    Error::data("the Parquet file is damaged")
}

/// The library would follow a schema down until its stack ran out.
pub fn check_schema(footer: &[u8]) -> Result<()> {
    // For each group above the element at hand, how many of its children are still to come.
    let (mut open, mut leaves) = (Vec::<u64>::new(), 0);
    for element in thrift::structs(footer, 2).ok_or_else(damaged)? {
        while open.pop_if(|left| *left == 0).is_some() {}
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        match thrift::size(element, 5) {
            Some(children @ 1..) => open.push(children),
            _ => leaves += 1,
        }
        // A list takes two levels, and the root one.
        if open.len() > 2 * MAX_DEPTH + 1 {
            return Err(too_deep("Parquet schema"));
        }
        check_columns(leaves)?;
    }
    Ok(())
}

/// Looks at the header of each page of a chunk, unless it is encrypted and so authenticated.
pub fn check_pages(chunk: &ColumnChunkMetaData, file: &impl ChunkReader) -> Result<()> {
    let mut rest = span(chunk);
    while !rest.is_empty() && chunk.crypto_metadata().is_none() {
        let (left, mut wanted) = (rest.end - rest.start, 256);
        // Statistics can make a header long.
        let header = loop {
            let bytes = file.get_bytes(rest.start, left.min(wanted) as usize)?;
            match thrift::leading_struct(&bytes) {
                Some(header) => break bytes.slice_ref(header),
                None if wanted < left.min(16 << 20) => wanted *= 16,
                None => return Err(damaged()),
            }
        };
        let sizes = thrift::size(&header, 2).zip(thrift::size(&header, 3));
        let (size, stored) = sizes.filter(|(_, stored)| *stored <= left).ok_or_else(damaged)?;
        if size > MAX_PAGE {
            return Err(Error::data(
                "a Parquet page is larger than 1 GiB, the limit; write the file with smaller pages",
            ));
        }
        let entries = thrift::inner(&header, 7).and_then(|dictionary| thrift::size(dictionary, 1));
        // Levels come first in a page of version 2, and are not compressed.
        let version_2 = thrift::inner(&header, 8);
        let levels = version_2.map_or(0, |page| {
            [5, 6].iter().filter_map(|&field| thrift::size(page, field)).sum::<u64>()
        });
        let body = rest.start + header.len() as u64;
        let values = || file.get_bytes(body + levels, (stored - levels) as usize);
        // With these codecs the library unpacks all that there is, whatever the header says.
        let overflows = |values: &mut dyn Read| {
            io::copy(&mut values.take(size + 1), &mut io::sink()).is_ok_and(|found| found > size)
        };
        let is_false = match chunk.compression() {
            _ if levels > stored || entries.is_some_and(|entries| entries > 8 * size) => true,
            _ if version_2.is_some_and(|page| thrift::is_false(page, 7)) => false,
            Compression::GZIP(_) if stored > MAX_PAGE / GZIP_RATIO => {
                overflows(&mut MultiGzDecoder::new(&values()?[..]))
            }
            Compression::BROTLI(_) => {
                overflows(&mut brotli::Decompressor::new(&values()?[..], 4096))
            }
            _ => false,
        };
        if is_false {
            return Err(damaged());
        }
        rest.start = body + stored;
    }
    Ok(())
}
