//! Text files field by field, each value as it is spelt and as masking in place treats it.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::{ArrayRef, NullArray, StringArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrowmask_core::binder::Binder;
use arrowmask_core::policy::Format;
use arrowmask_core::text::json::JsonScanner;
use arrowmask_core::text::{Detail, Kind, Piece, Pieces, Values};
use arrowmask_core::{Cells, Result};
use arrowmask_storage::pipeline::in_order;

use super::{Scan, write};
use crate::dataset::{Aside, Batches, Ending, FieldValues, Reading, Rows, View, Visit};
use crate::formats::Source;

pub fn visit(source: &Source, binder: &mut Binder, view: &View, visit: Visit) -> Result<Ending> {
    let mut scan = Scan::new(source, binder.clone(), Detail::Values, view.limit)?;
    let mut padding = 0;
    if source.format.is_delimited() && !view.nested.is_empty() {
        while scan.pieces.next_piece()?.is_some() {}
        padding = scan.pieces.padding();
        scan.pieces = as_json(source, binder, view)?;
    }
    let wants_more = AtomicBool::new(true);
    let next =
        || if wants_more.load(Ordering::Relaxed) { scan.pieces.next_piece() } else { Ok(None) };
    let each = |piece: Piece| {
        let rows = rows_of(&piece, source.format)?;
        let more = visit(rows).map_err(|error| error.map_row(|row| piece.rows_before + row + 1))?;
        wants_more.fetch_and(more, Ordering::Relaxed);
        Ok(())
    };
    let threads = view.threads.max(1);
    in_order(threads, 2 * threads, next, each, Ok)?;

    // An empty list, or a column of a file with no rows, is a field too.
    let ending = Ending { title_rows: scan.title_rows(), padding: padding + scan.pieces.padding() };
    *binder = scan.pieces.binder;
    let fields =
        binder.leaves().map(|field| FieldValues::new(field, Arc::new(NullArray::new(0)), None));
    visit(Rows { fields: fields.collect(), ..Rows::default() })?;
    Ok(ending)
}

fn rows_of(piece: &Piece, format: Format) -> Result<Rows> {
    let mut rows = Rows {
        before: piece.rows_before,
        count: piece.rows,
        starts_in_record: piece.starts_in_record,
        ends_in_record: piece.ends_in_record,
        ..Rows::default()
    };
    let kind = if format == Format::Xml {
        "a comment or declaration"
    } else {
        "the rows above the header"
    };
    for token in piece.tokens.iter().filter(|token| token.kind == Kind::Aside) {
        rows.asides.push(Aside::new(kind, "", &piece.bytes[token.span()]));
    }
    let mut values = Values::of(piece, true)?;
    // A copy whose contexts do not unmask is a finding, not a failure.
    let contexts = values
        .contexts(&piece.inputs)
        .map_err(|error| rows.refusals.push(error.map_row(|row| row - piece.rows_before - 1)));
    values.slots.sort_by_key(|slot| slot.key);
    for mut slot in values.slots {
        let (field, literals) = (&piece.fields()[slot.key], slot.batch.literals.len());
        let (mut clear, mut treated) = (None, None);
        if let (Some(leaf), Ok(contexts)) = (field.text_leaf(), &contexts) {
            clear = Some(slot.batch.cells.clone());
            match slot.mask(leaf, contexts) {
                Ok(()) => {
                    treated = Some(texts(
                        std::mem::take(&mut slot.batch.cells),
                        &slot.batch.faults.positions(),
                    ))
                }
                Err(error) => rows.refusals.push(error),
            }
        }
        let values = texts(clear.unwrap_or(slot.batch.cells), &[]);
        // Values outside an XML file's records are in no row.
        let records = if field.path.starts_with('/') { Vec::new() } else { slot.records };
        rows.fields.push(FieldValues {
            treated,
            nulls: slot.nulls,
            literals,
            ..FieldValues::new(field, values, Some(records))
        });
    }
    Ok(rows)
}

/// Bytes that are not UTF-8 are replaced, alike in a source and its copy.
fn texts(mut cells: Cells, refused: &[usize]) -> ArrayRef {
    if !cells.are_text() {
        cells = cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
    }
    let mut nulls = None;
    if !refused.is_empty() {
        let mut valid = BooleanBufferBuilder::new(cells.len());
        valid.append_n(cells.len(), true);
        refused.iter().for_each(|&index| valid.set_bit(index, false));
        nulls = Some(NullBuffer::from(valid.finish()));
    }
    let offsets = OffsetBuffer::new(cells.offsets.iter().map(|&offset| offset as i32).collect());
    Arc::new(StringArray::new(offsets, cells.bytes.into(), nulls))
}

/// A CSV file whose nested columns hold JSON, scanned as the JSON that it stands for.
fn as_json(source: &Source, binder: &Binder, view: &View) -> Result<Pieces> {
    let table = super::read(source, binder, Reading { limit: view.limit, ..Reading::default() })?;
    let lines = JsonLines {
        batches: table.batches(),
        nested: view.nested.to_vec(),
        text: Cursor::default(),
    };
    Pieces::new(
        Box::new(JsonScanner::new(None)),
        binder.clone(),
        Detail::Values,
        Vec::new(),
        Box::new(lines),
    )
}

struct JsonLines {
    batches: Batches,
    nested: Vec<String>,
    text: Cursor<Vec<u8>>,
}

impl Read for JsonLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(batch) = self.batches.next() else { return Ok(0) };
            self.text = Cursor::new(write::json_lines(&batch?, &self.nested)?);
        }
    }
}
