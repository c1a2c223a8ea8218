//! CSV and TSV.

mod layout;
mod records;
mod table;

use std::io::Write;

pub use layout::{given_dialect, without_names};
pub use table::read;

use super::{Masking, TextReader};
use crate::files::Options;
use crate::files::splice::{self, Edits, Masked, Paths, Place, Scanned, Scanner, Slots};
use arrowmask_core::policy::Others;
use arrowmask_core::rules::Effect;
use arrowmask_core::{Error, Result};
use layout::Layout;
use records::{Field, Records};

pub fn mask(
    job: &Masking,
    mut reader: TextReader,
    usual_separator: u8,
    output: &mut (dyn Write + Send),
) -> Result<usize> {
    let (layout, sample) = Layout::detect(
        &mut reader.text,
        job.options,
        usual_separator,
        Some(job.treatment.columns()),
    )?;
    let slots = Slots::for_text(job.treatment)?;
    let mut paths = Paths::new(job.treatment, &slots);
    let mut places = Vec::new();
    for (name, &unnamed) in layout.names.iter().zip(&layout.unnamed) {
        // Spreadsheets leave unnamed, empty columns at the right. They count once they hold something.
        let place = if unnamed && paths.columns().find(name).is_none() {
            None
        } else {
            Some(paths.child(paths.root(), name.as_bytes(), || Ok(vec![name.clone()]))?)
        };
        place.iter().try_for_each(|place| paths.check_scalar(*place))?;
        places.push(place);
    }
    // Spark writes an empty file for an empty partition.
    paths
        .finish(layout.names.len(), false)
        .map_err(|error| without_names(error, layout.names.iter(), paths.columns(), job.options))?;
    paths.columns().check_twins(layout.names.iter().map(String::as_str))?;
    let writer = reader.writer(job.gzip, job.options)?;
    let null = job.options.null.clone().unwrap_or_default().into_bytes();
    let mut scanner = CsvScanner {
        rows: Rows::new(&layout, job.options),
        layout,
        paths,
        places,
        null,
        limit: job.options.limit,
        started: false,
    };
    let rows =
        splice::run(&mut scanner, &slots, sample, reader.text, &writer, output, job.threads)?;
    Ok(if scanner.is_full(rows) { rows } else { rows - scanner.rows.empty })
}

/// The checks that keep values in their own columns.
struct Rows {
    width: usize,
    may_be_short: bool,
    /// How many rows in a row have had only empty cells. At the end of a file they are a
    /// spreadsheet's padding, and anywhere else rows of nulls.
    empty: usize,
    fields: Vec<Field>,
    scratch: Vec<u8>,
}

impl Rows {
    fn new(layout: &Layout, options: &Options) -> Self {
        Self {
            width: layout.names.len(),
            may_be_short: options.short_rows,
            empty: 0,
            fields: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Whether the record in `fields` is a row, rather than a blank line.
    #[inline]
    fn is_row(&mut self, input: &[u8]) -> Result<bool> {
        let (count, width) = (self.fields.len(), self.width);
        let is_empty = |field: &Field| field.is_blank(input) && !(field.quoted && count == width);
        if self.fields.iter().all(is_empty) {
            self.empty += usize::from(count == width);
            return Ok(count == width);
        }
        self.empty = 0;
        if count > width {
            return Err(Error::data(format!(
                "the row has {count} cells and the header {width}, so its values may sit in the wrong columns; quote values that hold the separator"
            )));
        }
        if count < width && !self.may_be_short {
            return Err(Error::data(format!(
                "the row has {count} of the header's {width} cells, so it may be a footer or part of a value with a line break; \
                 remove it or quote that value, or pass --short-rows if the file leaves out empty cells at the end of a row"
            )));
        }
        Ok(true)
    }
}

struct CsvScanner<'a> {
    layout: Layout,
    paths: Paths<'a>,
    /// `None` for an unnamed column that has been empty so far.
    places: Vec<Option<Place>>,
    rows: Rows,
    null: Vec<u8>,
    limit: Option<usize>,
    started: bool,
}

impl CsvScanner<'_> {
    fn is_full(&self, rows: usize) -> bool {
        self.limit.is_some_and(|limit| rows >= limit)
    }

    #[inline]
    fn note(&mut self, input: &[u8], is_data: bool, edits: &mut Edits<bool>) -> Result<()> {
        let Rows { fields, scratch, .. } = &mut self.rows;
        let dialect = self.layout.dialect;
        let mut kept_any = false;
        for (position, (field, place)) in fields.iter().zip(&mut self.places).enumerate() {
            if place.is_none() && !field.is_blank(input) {
                let name = &self.layout.names[position];
                *place = Some(
                    self.paths
                        .child(self.paths.root(), name.as_bytes(), || Ok(vec![name.clone()]))?,
                );
                self.paths.check_mentioned()?;
            }
            let unnamed_and_dropped = || self.paths.columns().others == Others::Drop;
            let effect = place.map_or_else(
                || if unnamed_and_dropped() { Effect::Drop } else { Effect::Keep },
                |place| place.effect,
            );
            if effect == Effect::Drop {
                // With the separator before it, or for a leading column the one after.
                let end = if kept_any {
                    None
                } else {
                    fields.get(position + 1).map(|next| next.span.start)
                };
                let start = if kept_any { fields[position - 1].span.end } else { field.span.start };
                edits.remove(start..end.unwrap_or(field.span.end));
            }
            kept_any |= effect != Effect::Drop;
            let Some(place) = place
                .filter(|place| is_data && (effect == Effect::Change || place.context.is_some()))
            else {
                continue;
            };
            let value = field.value(input, dialect, scratch);
            if !field.quoted && (value.is_empty() || value == self.null) {
                continue;
            }
            place.context.into_iter().for_each(|context| edits.set_context(context, value, false));
            if let (Effect::Change, Some(slot)) = (effect, place.entry) {
                edits.mask(field.span.clone(), slot, field.quoted, value);
            }
        }
        Ok(())
    }
}

impl<'a> Scanner for CsvScanner<'a> {
    /// Whether the value was in quotes.
    type Style = bool;

    fn scan(
        &mut self,
        input: &[u8],
        mut at: usize,
        pause: usize,
        last: bool,
        edits: &mut Edits<Self::Style>,
    ) -> Result<Scanned> {
        let mut records = Records::new(input, self.layout.dialect, last);
        if !std::mem::replace(&mut self.started, true) {
            edits.remove(self.layout.titles.clone());
            at = self.layout.body;
            if self.layout.titles.end < at
                && Records::new(&input[..at], self.layout.dialect, true)
                    .read(self.layout.titles.end, &mut self.rows.fields)?
                    .is_some()
            {
                self.note(input, false, edits)?;
            }
        }
        loop {
            if at == input.len() && last || self.is_full(edits.row() - 1) {
                return Ok(Scanned::Finished(at, Vec::new()));
            }
            if at >= pause {
                return Ok(Scanned::Paused(at));
            }
            let Some(next) = records.read(at, &mut self.rows.fields)? else {
                return Ok(Scanned::Hungry(at));
            };
            let is_row = self.rows.is_row(input)?;
            self.note(input, is_row && self.rows.empty == 0, edits)?;
            if is_row {
                edits.end_record();
            }
            at = next;
        }
    }

    fn writer(&self) -> impl Fn(&mut Vec<u8>, bool, Masked) + Sync + use<'a> {
        let (dialect, null) = (self.layout.dialect, self.null.clone());
        move |output, quoted, value| match value {
            Masked::Text(value) | Masked::Literal(value) => {
                dialect.write(output, value, quoted || value == null)
            }
            Masked::Null => output.extend_from_slice(&null),
        }
    }
}
