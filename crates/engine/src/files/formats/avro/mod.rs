//! Avro container files. Fields that the policy does not touch are copied byte for byte.

mod container;
mod plan;
mod schema;
mod table;

use std::io::{BufReader, Write};

use arrow_array::types::Date32Type;
use arrow_schema::DataType;

pub use table::{read, write};

use super::Masking;
use crate::files::Options;
use crate::files::splice::{Edits, Masked, Paths, Slots};
use arrowmask_core::{Error, Result};
use arrowmask_storage::pipeline::in_order;
use arrowmask_storage::store::Input;
use container::{Codec, Header, damaged, push_bytes, push_long, take_long};
use plan::{Form, Planner, Rewriter, Scalar, Step};
use schema::{Id, Kind, Schema, Wire, take, take_branch};

/// Writers make blocks so small that several are needed to fill the cipher's lanes.
const PIECE: usize = 128 << 10;
/// Enough, too, however well they are compressed.
const PIECE_ROWS: usize = 8192;

fn chosen_codec(options: &Options) -> Result<Option<Codec>> {
    let unknown = || {
        Error::policy(
            "Avro's compression is none, snappy, deflate, deflate:0 to 9, zstd, or zstd:1 to 22",
        )
    };
    options.compression.as_deref().map(|name| Codec::parse(name).ok_or_else(unknown)).transpose()
}

pub fn mask(job: &Masking, input: &Input, output: &mut (dyn Write + Send)) -> Result<usize> {
    let mut input = BufReader::with_capacity(PIECE, input.stream());
    let header = Header::read(&mut input)?;
    let schema = Schema::parse(&header.schema)?;
    let text_slots = Slots::for_text(job.treatment)?;
    let paths = Paths::new(job.treatment, &text_slots);
    let (stamps, held) = (header.stamps.clone(), header.stamps.clone());
    let mut planner = Planner {
        schema: &schema,
        treatment: job.treatment,
        paths,
        slots: text_slots.without_slots(),
        stamps,
        held,
        steps: 0,
    };
    let root = planner.step(0, planner.paths.root(), "", 0, false)?;
    planner.paths.finish(1, false)?;
    let slots = planner.slots;

    let mut written = header.clone();
    (written.stamps, written.codec) =
        (planner.stamps, chosen_codec(job.options)?.unwrap_or(header.codec));
    if root.changes_schema() {
        written.schema = Rewriter::default().json(&schema, 0, Some(&root)).to_string().into();
    }
    output.write_all(&written.to_bytes())?;

    let piece = PIECE * slots.breadth();
    let (mut records, limit) = (0, job.options.limit.unwrap_or(usize::MAX));
    let next = || {
        let (before, mut blocks, mut size) = (records, Vec::new(), 0);
        while size < piece
            && records < limit.min(before + PIECE_ROWS)
            && let Some((count, block)) = header.read_block(&mut input)?
        {
            (records, size) = (limit.min(records + count), size + block.len() + 1);
            blocks.push(block);
        }
        Ok((!blocks.is_empty()).then_some((before, records - before, blocks)))
    };
    let work = |(before, count, blocks): (usize, usize, Vec<Vec<u8>>)| {
        let mut bytes = Vec::new();
        blocks.iter().try_for_each(|block| header.codec.decompress(block, &mut bytes))?;
        let mut walker = Walker {
            schema: &schema,
            slots: &slots,
            rest: &bytes,
            length: bytes.len(),
            edits: Edits::new(&slots, before),
        };
        for _ in 0..schema.check_count(0, count, &bytes)? {
            walker.walk(&root, None).map_err(|error| error.at_row(walker.edits.row()))?;
            walker.edits.end_record();
        }
        (walker.rest.is_empty() || before + count == limit).then_some(()).ok_or_else(damaged)?;
        let end = walker.at();
        written.block(count, walker.edits.apply(&slots, &bytes[..end], write_value)?)
    };
    in_order(job.threads, 4 * job.threads, next, work, |block| Ok(output.write_all(&block)?))?;
    Ok(records)
}

/// A union's branch, and its null branch if it has one.
type Branch = (usize, Option<usize>);

#[derive(Clone, Copy)]
enum Style {
    Scalar(Form, Option<Branch>),
    /// The count of a block of items, in place of one that also gave their size.
    Count(usize),
}

struct Walker<'a> {
    schema: &'a Schema,
    slots: &'a Slots,
    rest: &'a [u8],
    length: usize,
    edits: Edits<Style>,
}

impl Walker<'_> {
    fn at(&self) -> usize {
        self.length - self.rest.len()
    }

    /// `within` is the union around this value, with where that starts.
    fn walk(&mut self, step: &Step, within: Option<(usize, Branch)>) -> Result<()> {
        let start = self.at();
        match step {
            Step::Keep(id) => self.schema.skip(*id, &mut self.rest, 0),
            Step::Drop(id) => self
                .schema
                .skip(*id, &mut self.rest, 0)
                .map(|()| self.edits.remove(start..self.at())),
            Step::Mask(_, scalar) => self.scalar(scalar, within),
            Step::Union(_, branches, null) => {
                let (index, branch) = take_branch(branches, &mut self.rest)?;
                self.walk(branch, Some((start, (index, *null))))
            }
            Step::Record(_, fields) => fields.iter().try_for_each(|(field, context)| {
                context
                    .iter()
                    .try_for_each(|&context| self.context(context, field.id(), self.rest))?;
                self.walk(field, None)
            }),
            Step::Items(id, keys, items) => loop {
                let (start, is_sized) =
                    (self.at(), self.rest.first().is_some_and(|first| first & 1 == 1));
                let count @ 1.. = self.schema.take_count(items.id(), &mut self.rest)? else {
                    return Ok(());
                };
                if is_sized {
                    self.edits.replace(start..self.at(), Style::Count(count));
                }
                let is_idle = self.schema.has_empty_items(*id) && !items.changes_schema();
                for _ in 0..if is_idle { 0 } else { count } {
                    match keys {
                        Some(Some(scalar)) => self.scalar(scalar, None)?,
                        Some(None) => drop(take(Wire::Sized, &mut self.rest)?),
                        None => {}
                    }
                    self.walk(items, None)?;
                }
            },
        }
    }

    /// Notes a value as Arrow would store it.
    fn scalar(&mut self, scalar: &Scalar, within: Option<(usize, Branch)>) -> Result<()> {
        let start = within.map_or(self.at(), |(start, _)| start);
        let mut bytes = take(scalar.input.wire, &mut self.rest)?;
        let number;
        if scalar.input.wire == Wire::Varint {
            number = i128::from(take_long(&mut bytes)?).to_le_bytes();
            bytes = &number[..if scalar.input.narrow { 4 } else { 8 }];
        } else if scalar.input.decimal {
            let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
            number = bytes
                .iter()
                .fold(sign, |number, &byte| number << 8 | i128::from(byte))
                .to_le_bytes();
            bytes = &number;
        }
        self.edits.mask(
            start..self.at(),
            scalar.slot,
            Style::Scalar(scalar.output, within.map(|(_, branch)| branch)),
            bytes,
        );
        Ok(())
    }

    /// Notes the value at the start of `bytes` as the record's context, spelt as text.
    fn context(&mut self, context: usize, id: Id, mut bytes: &[u8]) -> Result<()> {
        let of = &self.schema.types[id];
        let spelling = match (&of.kind, of.arrow()) {
            (Kind::Null, _) => return Ok(()),
            (Kind::Union(branches), _) => {
                return self.context(context, *take_branch(branches, &mut bytes)?.1, bytes);
            }
            (_, Some(DataType::Int32 | DataType::Int64)) => {
                take_long(&mut bytes)?.to_string().into()
            }
            (_, Some(DataType::Date32)) => {
                Date32Type::to_naive_date_opt(take_long(&mut bytes)? as i32)
                    .ok_or_else(damaged)?
                    .to_string()
                    .into()
            }
            (_, Some(DataType::Binary)) if self.slots.is_encrypted_context(context) => {
                base64_simd::STANDARD.encode_to_string(take(Wire::Sized, &mut bytes)?).into()
            }
            (_, Some(DataType::Utf8 | DataType::Binary)) => take(Wire::Sized, &mut bytes)?.to_vec(),
            _ => {
                return Err(Error::policy(
                    "in Avro, a context column is a string, bytes, an integer or a date",
                ));
            }
        };
        self.edits.set_context(context, &spelling, false);
        Ok(())
    }
}

fn write_value(output: &mut Vec<u8>, style: Style, value: Masked) -> Result<(), &'static str> {
    let (form, branch, bytes) = match (style, value) {
        (Style::Count(count), _) | (Style::Scalar(_, Some((_, Some(count)))), Masked::Null) => {
            push_long(output, count as i64);
            return Ok(());
        }
        (_, Masked::Null) => {
            return Err("the rule refused the value, and the field cannot be null");
        }
        (Style::Scalar(form, branch), Masked::Text(bytes) | Masked::Literal(bytes)) => {
            (form, branch, bytes)
        }
    };
    branch.into_iter().for_each(|(index, _)| push_long(output, index as i64));
    let sign = -i128::from(bytes.last().is_some_and(|last| *last >= 0x80));
    let number = || bytes.iter().rfold(sign, |number, &byte| number << 8 | i128::from(byte));
    match form.wire {
        Wire::Varint => push_long(output, number() as i64),
        Wire::Fixed(size) if form.decimal => {
            output.extend((0..size).rev().map(|at| (number() >> (8 * at).min(127)) as u8))
        }
        Wire::Fixed(_) => output.extend_from_slice(bytes),
        Wire::Sized if form.decimal => push_bytes(
            output,
            &number().to_be_bytes()[((number() ^ sign).leading_zeros() as usize - 1) / 8..],
        ),
        Wire::Sized => push_bytes(output, bytes),
    }
    Ok(())
}
