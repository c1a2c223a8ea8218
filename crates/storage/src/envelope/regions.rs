//! A file cut into regions that are each sealed with AES-256-GCM under a nonce made from their position.

use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::aead::{Aad, LessSafeKey, Nonce};
use bytes::Bytes;

use crate::pipeline::in_order;
use crate::store::{Input, Ranged};
use arrowmask_core::{Error, Result};

const NONCE: usize = 12;
const TAG: usize = 16;

/// How much is handled at once: little on a disk, to stay in the cache, and more over a network.
const PIECE: usize = 256 << 10;
const REMOTE_PIECE: usize = 4 << 20;

#[derive(Clone, Copy)]
pub enum Nonces {
    /// Never stored. The last region is always short, so that a cut shows.
    Derived([u8; NONCE]),
    /// Stored in front of each region.
    Stored(fn(u64) -> [u8; NONCE]),
}

pub struct Regions {
    pub key: LessSafeKey,
    pub nonces: Nonces,
    /// Of each region's plaintext.
    pub length: usize,
    /// The size of the whole plaintext, where the metadata vouches for it.
    pub promised: Option<u64>,
}

pub fn damaged() -> Error {
    Error::data("the file does not decrypt; it is damaged, cut short or has been altered")
}

impl Regions {
    fn nonce(&self, index: u64) -> [u8; NONCE] {
        match self.nonces {
            Nonces::Derived(base) => {
                std::array::from_fn(|at| base[at] ^ u128::from(index).to_be_bytes()[4 + at])
            }
            Nonces::Stored(nonce) => nonce(index),
        }
    }

    fn before(&self) -> usize {
        if matches!(self.nonces, Nonces::Stored(_)) { NONCE } else { 0 }
    }

    fn stride(&self) -> usize {
        self.before() + self.length + TAG
    }

    pub fn seal(
        &self,
        input: &Input,
        output: &mut (dyn Write + Send),
        threads: usize,
    ) -> Result<()> {
        let (mut stream, mut index, mut total, mut ended) = (input.stream(), 0, 0, false);
        let count = PIECE.div_ceil(self.length);
        // Each region is read straight into its place among the nonces and tags.
        let next = || {
            let (first, mut piece) = (index, Vec::with_capacity(count * self.stride()));
            while !ended && index < first + count as u64 {
                let start = piece.len();
                piece.extend_from_slice(&self.nonce(index)[..self.before()]);
                let read = stream.by_ref().take(self.length as u64).read_to_end(&mut piece)?;
                piece.resize(
                    if read == 0 && self.before() > 0 { start } else { piece.len() + TAG },
                    0,
                );
                (index, total, ended) = (index + 1, total + read as u64, read < self.length);
            }
            if ended && self.promised.is_some_and(|size| size != total) {
                return Err(Error::storage("the file changed while it was being read"));
            }
            Ok((!piece.is_empty()).then_some((first, piece)))
        };
        let work = |(first, mut piece): (u64, Vec<u8>)| {
            for (region, index) in piece.chunks_mut(self.stride()).zip(first..) {
                let end = region.len() - TAG;
                let (text, room) = region[self.before()..].split_at_mut(end - self.before());
                let tag = self.key.seal_in_place_separate_tag(
                    Nonce::assume_unique_for_key(self.nonce(index)),
                    Aad::empty(),
                    text,
                );
                room.copy_from_slice(
                    tag.map_err(|_| Error::data("a region cannot be encrypted"))?.as_ref(),
                );
            }
            Ok(piece)
        };
        in_order(threads, 2 * threads, next, work, |piece| Ok(output.write_all(&piece)?))
    }

    /// The plaintext of the regions that start at `start`. Its size is checked here, and each region
    /// whenever it is read.
    pub fn open(self, input: Input, start: u64) -> Result<Input> {
        let (stride, overhead) = (self.stride() as u64, (self.before() + TAG) as u64);
        let sealed = input.size.checked_sub(start).ok_or_else(damaged)?;
        let last = match (sealed % stride, self.nonces) {
            (0, Nonces::Stored(_)) => 0,
            (rest, _) => rest.checked_sub(overhead).ok_or_else(damaged)?,
        };
        let size = sealed / stride * self.length as u64 + last;
        if self.promised.is_some_and(|promised| promised != size) {
            return Err(damaged());
        }
        let opened = Opened { regions: self, input, start };
        // An empty last region is in no range, and must be genuine too.
        if last == 0 && sealed % stride > 0 {
            opened.regions(sealed / stride..sealed / stride + 1)?;
        }
        Ok(Input::ranged(Arc::new(opened), size))
    }
}

struct Opened {
    regions: Regions,
    input: Input,
    start: u64,
}

impl Opened {
    fn regions(&self, indices: Range<u64>) -> Result<Vec<u8>> {
        let Self { regions, input, start } = self;
        let offset = |index: u64| input.size.min(start + index * regions.stride() as u64);
        let mut bytes = Vec::from(input.read(offset(indices.start)..offset(indices.end))?);
        let mut filled = 0;
        for (from, index) in (0..bytes.len()).step_by(regions.stride()).zip(indices) {
            let (nonce, end) = (regions.nonce(index), bytes.len().min(from + regions.stride()));
            bytes[from..]
                .starts_with(&nonce[..regions.before()])
                .then_some(())
                .ok_or_else(damaged)?;
            // The plaintext lands right behind that of the region before.
            let sealed = from + regions.before() - filled..;
            let opened = regions.key.open_within(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut bytes[filled..end],
                sealed,
            );
            filled += opened.map_err(|_| damaged())?.len();
        }
        bytes.truncate(filled);
        Ok(bytes)
    }
}

impl Ranged for Opened {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let length = self.regions.length as u64;
        let plain = Bytes::from(self.regions(range.start / length..range.end.div_ceil(length))?);
        let skipped = (range.start % length) as usize;
        Ok(plain.slice(skipped..skipped + (range.end - range.start) as usize))
    }

    fn granule(&self) -> usize {
        if self.input.is_remote() { REMOTE_PIECE } else { PIECE }
            .next_multiple_of(self.regions.length)
    }
}
