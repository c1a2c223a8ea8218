//! Runs a text format's scanner over a stream, a piece at a time.

use std::io::{Read, Write};

use super::{Edits, Masked, Slots};
use crate::files::formats::TextWriter;
use crate::files::formats::limits::{MAX_RECORD, record_too_long};
use arrowmask_core::{Error, Result};
use arrowmask_storage::pipeline::in_order;

/// A piece, its values and its output fit a core's cache together.
const PIECE: usize = 256 << 10;

/// How far a scanner got.
pub enum Scanned {
    /// To a point where the piece may end.
    Paused(usize),
    /// To something that the input holds only the start of.
    Hungry(usize),
    /// To the end of what is wanted. The bytes close whatever is open there.
    Finished(usize, Vec<u8>),
}

pub trait Scanner: Send {
    /// How a value was written.
    type Style: Copy + Send;

    /// Scans `input` from `at`, and pauses at the first chance after `pause`. `last` says that
    /// the input ends the file.
    fn scan(
        &mut self,
        input: &[u8],
        at: usize,
        pause: usize,
        last: bool,
        edits: &mut Edits<Self::Style>,
    ) -> Result<Scanned>;

    /// The way to write a value in its style.
    fn writer(&self) -> impl Fn(&mut Vec<u8>, Self::Style, Masked) + Sync + use<Self>;
}

/// Gives the number of records. `start` is the beginning of the input, if some was read already.
pub fn run<S: Scanner>(
    scanner: &mut S,
    slots: &Slots,
    start: Vec<u8>,
    mut input: impl Read + Send,
    writer: &TextWriter,
    output: &mut (dyn Write + Send),
    threads: usize,
) -> Result<usize> {
    let (mut carried, mut records, mut last, mut finished) = (start, 0, false, false);
    let (write, piece) = (scanner.writer(), PIECE * slots.breadth());
    let next = || {
        if finished {
            return Ok(None);
        }
        let (mut bytes, mut edits, mut at) =
            (std::mem::take(&mut carried), Edits::new(slots, records), 0);
        let mut wanted = (piece + piece / 16).saturating_sub(bytes.len());
        let end = loop {
            if !last {
                bytes.reserve_exact(wanted);
                last = input.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted;
            }
            let row = |edits: &Edits<S::Style>, error: Error| {
                if error.row.is_some() { error } else { error.at_row(edits.row()) }
            };
            // What was read beyond a long record is halved with each piece, and so copied few times.
            match scanner
                .scan(&bytes, at, piece.max(bytes.len() / 2), last, &mut edits)
                .map_err(|error| row(&edits, error))?
            {
                Scanned::Paused(end) => break end,
                Scanned::Finished(end, closing) => {
                    bytes.splice(end.., closing);
                    finished = true;
                    break bytes.len();
                }
                Scanned::Hungry(_) if last => {
                    return Err(row(
                        &edits,
                        Error::data(
                            "the file ends in the middle of a record; it is cut short, or a quote is not closed",
                        ),
                    ));
                }
                Scanned::Hungry(_) if bytes.len() > MAX_RECORD => {
                    return Err(row(&edits, record_too_long()));
                }
                // Doubling keeps the rescanning of a long record linear.
                Scanned::Hungry(reached) => {
                    (at, wanted) = (reached, bytes.len().clamp(PIECE, MAX_RECORD / 8))
                }
            }
        };
        carried = bytes.split_off(end);
        records += edits.ended;
        Ok(Some((bytes, edits)))
    };
    let work = |(bytes, edits): (Vec<u8>, Edits<S::Style>)| {
        writer.encode(edits.apply(slots, &bytes, |output, style, value| {
            write(output, style, value);
            Ok(())
        })?)
    };
    in_order(threads, 4 * threads, next, work, |piece| Ok(output.write_all(&piece)?))?;
    Ok(records)
}
