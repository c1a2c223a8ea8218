//! Text files as Arrow tables.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrowmask_core::binder::Binder;
use arrowmask_core::column::types;
use arrowmask_core::limits::check_columns;
use arrowmask_core::text::csv::Layout;
use arrowmask_core::text::{Detail, Kind, Piece};
use arrowmask_core::{Error, Result};

use super::Scan;
use super::tree::{self, ABSENT, Tree};
use crate::dataset::{Batches, Chunk, Reading, Shape, Table, type_of_text};
use crate::formats::Source;

/// Learns a file's types, and then builds its batches.
#[derive(Clone)]
struct Builder {
    /// For CSV.
    layout: Option<Arc<Layout>>,
    infers: bool,
    /// The shape of a record, or of each column of a CSV file.
    shapes: Vec<Shape>,
}

impl Builder {
    fn learn(&mut self, piece: &Piece) -> Result<()> {
        let Some(layout) = &self.layout else {
            tree::learn(&mut self.shapes[0], piece, self.infers)?;
            return check_columns(self.shapes[0].leaves());
        };
        let mut text = Vec::new();
        for row in piece.tokens.chunks(layout.names.len() + 1) {
            for (token, shape) in row.iter().zip(&mut self.shapes) {
                if token.kind == Kind::Text && !matches!(shape, Shape::Scalar(DataType::Utf8)) {
                    text.clear();
                    piece.read(token, &mut text)?;
                    shape.add_scalar(if self.infers {
                        type_of_text(&String::from_utf8_lossy(&text))
                    } else {
                        DataType::Utf8
                    });
                }
            }
        }
        Ok(())
    }

    fn schema(&self) -> Schema {
        let Some(layout) = &self.layout else { return Schema::new(self.shapes[0].fields()) };
        // Spreadsheets leave unnamed, empty columns at the right.
        let is_used = |&position: &usize| {
            !layout.unnamed[position] || !matches!(self.shapes[position], Shape::Unknown)
        };
        let width = (0..layout.names.len()).rfind(is_used).map_or(0, |last| last + 1);
        let fields = layout.names.iter().zip(&self.shapes).take(width);
        let fields = fields.map(|(name, shape)| {
            Field::new(name, if self.infers { shape.data_type() } else { DataType::Utf8 }, true)
        });
        Schema::new(fields.collect::<Vec<_>>())
    }

    /// Whether the rows can show more of the schema than the header does.
    fn needs_rows(&self) -> bool {
        self.infers
            || self.layout.as_ref().is_none_or(|layout| layout.unnamed.last() == Some(&true))
    }

    fn batches(&self, piece: Piece, schema: SchemaRef) -> Result<Batches> {
        let Some(layout) = &self.layout else {
            return Ok(Tree::new(piece).batches(schema, self.shapes[0].leaves()));
        };
        let stride = layout.names.len() + 1;
        let column = |(position, field): (usize, &Arc<Field>)| -> Result<ArrayRef> {
            let cells = (0..piece.rows).map(|row| row * stride + position);
            let cells = cells
                .map(|at| if piece.tokens[at].kind == Kind::Null { ABSENT } else { at as u32 });
            tree::scalars(&piece, cells, field.data_type())
        };
        let columns = schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
        Ok(Box::new(std::iter::once(types::batch(schema, columns, piece.rows))))
    }
}

/// A file with no schema is read twice, the first time to learn it, unless its start may stand for it.
pub fn read(source: &Source, binder: &Binder, reading: Reading) -> Result<Table> {
    let infers = source.options.infer == Some(true);
    let mut source = source.clone();
    if infers || !source.format.is_delimited() {
        source.input = source.input.seekable()?;
    }
    let start = || Scan::new(&source, binder.clone(), Detail::Records, reading.limit);
    let is_for_job = reading.is_for_job;
    let next = move |scan: &mut Scan| {
        if is_for_job { scan.next_checked() } else { scan.pieces.next_piece() }
    };

    let mut scan = start()?;
    let shapes = vec![Shape::Unknown; scan.layout.as_ref().map_or(1, |layout| layout.names.len())];
    let mut builder = Builder { layout: scan.layout.clone().map(Arc::new), infers, shapes };
    let mut first = None;
    if builder.needs_rows() {
        first = next(&mut scan)?;
        first.iter().try_for_each(|piece| builder.learn(piece))?;
    }
    let is_open = builder.needs_rows() && !scan.pieces.is_finished();
    let is_guessed = is_open && (reading.may_guess || !source.input.is_replayable());
    if is_open && !is_guessed {
        while let Some(piece) = next(&mut scan)? {
            builder.learn(&piece)?;
        }
        (scan, first) = (start()?, None);
    }

    let (schema, title_rows) = (Arc::new(builder.schema()), scan.title_rows());
    let (builder, chunk_schema) = (Arc::new(builder), schema.clone());
    let pieces =
        first.map(Ok).into_iter().chain(std::iter::from_fn(move || next(&mut scan).transpose()));
    let chunks = pieces.filter(|piece| piece.as_ref().map_or(true, |piece| piece.rows > 0)).map(
        move |piece| {
            let (piece, builder, schema) = (piece?, builder.clone(), chunk_schema.clone());
            Ok(Chunk::lazy(piece.rows, move || {
                if is_guessed {
                    let mut wider = Builder::clone(&builder);
                    wider.learn(&piece)?;
                    // Only a pipe, which cannot be read again, gives the user this error, and only as CSV.
                    if wider.schema() != *schema {
                        return Err(Error::data(
                            "a column with no name holds a value; give it a name in the header",
                        ));
                    }
                }
                builder.batches(piece, schema)
            }))
        },
    );
    Ok(Table {
        is_guessed: is_guessed && source.input.is_replayable(),
        title_rows,
        ..Table::new(schema, chunks)
    })
}
