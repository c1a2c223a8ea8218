//! Masks a row format without re-encoding it.
//!
//! A format's scanner notes where each value to be masked or dropped lies. The values are masked
//! in batches, and spliced back between the bytes around them, which are copied as they are.

mod paths;
mod text;

use std::ops::Range;

use arrow_schema::DataType;

pub use paths::{Paths, Place};
pub use text::{Scanned, Scanner, run};

use super::Treatment;
use arrowmask_cipher::cells::append;
use arrowmask_core::column::{Leaf, OnError, literals_to_text};
use arrowmask_core::rules::{Action, Batch, Effect};
use arrowmask_core::{Cells, Direction, Error, Result};

/// The rules for each kind of value that a scanner collects.
#[derive(Default)]
pub struct Slots {
    slots: Vec<Option<Slot>>,
    /// The context columns, each with the slot that unmasks it if it is masked itself.
    pub contexts: Vec<(String, Option<Leaf>)>,
}

struct Slot {
    /// One for each stage, with the type that it takes.
    leaves: Vec<(Leaf, DataType)>,
    context: Option<usize>,
}

impl Slots {
    /// A slot for the text of each of the policy's entries, at the entry's position.
    pub fn for_text(treatment: &Treatment) -> Result<Self> {
        let mut slots = Self::default();
        for (index, entry) in treatment.columns().entries().iter().enumerate() {
            if entry.rule.effect(treatment.direction()) != Effect::Change {
                slots.slots.push(None);
                continue;
            }
            let leaves = treatment.stages.iter().map(|(policy, direction)| {
                let rule = policy.columns.entries()[index].rule.clone();
                Ok((
                    Leaf::new(
                        rule,
                        *direction,
                        policy.on_error,
                        &entry.name,
                        &DataType::Utf8,
                        None,
                    )?
                    .for_text(),
                    DataType::Utf8,
                ))
            });
            slots.add(treatment, leaves.collect::<Result<_>>()?)?;
        }
        Ok(slots)
    }

    /// The same contexts, for a format that adds a slot for each field of its schema.
    pub fn without_slots(&self) -> Self {
        Self { slots: Vec::new(), contexts: self.contexts.clone() }
    }

    /// How many times the usual size a piece takes to give each slot a batch worth the set-up.
    pub fn breadth(&self) -> usize {
        (self.slots.iter().flatten().count() / 32).clamp(1, 8)
    }

    pub fn is_encrypted_context(&self, context: usize) -> bool {
        self.contexts[context]
            .1
            .as_ref()
            .is_some_and(|leaf| matches!(leaf.rule.action, Action::Encrypt(_)))
    }

    /// Adds a slot, and gives its position.
    pub fn add(&mut self, treatment: &Treatment, leaves: Vec<(Leaf, DataType)>) -> Result<usize> {
        let first = &leaves[0].0;
        let context = first.rule.context.as_deref().map(|name| {
            self.context(treatment, name).map_err(|error| error.in_column(&first.name))
        });
        self.slots.push(Some(Slot { context: context.transpose()?, leaves }));
        Ok(self.slots.len() - 1)
    }

    fn context(&mut self, treatment: &Treatment, name: &str) -> Result<usize> {
        if let Some(known) = self.contexts.iter().position(|(known, _)| {
            arrowmask_core::policy::fold(known) == arrowmask_core::policy::fold(name)
        }) {
            return Ok(known);
        }
        let (columns, direction) = (treatment.columns(), treatment.direction());
        treatment.policy().context_position(name, [name].into_iter(), direction)?;
        let masked = columns.find(name).map(|index| &columns.entries()[index].rule);
        let masked = masked.filter(|rule| {
            direction == Direction::Unmask && rule.effect(direction) == Effect::Change
        });
        let leaf = masked
            .map(|rule| {
                Leaf::new(rule.clone(), direction, OnError::Stop, name, &DataType::Utf8, None)
            })
            .transpose()?;
        self.contexts.push((name.to_owned(), leaf.map(Leaf::for_text)));
        Ok(self.contexts.len() - 1)
    }

    /// The position of the context that the top-level field `name` is, if it is one.
    pub fn context_named(&self, name: &str) -> Option<usize> {
        self.contexts.iter().position(|(known, _)| {
            arrowmask_core::policy::fold(known) == arrowmask_core::policy::fold(name)
        })
    }
}

const NO_SLOT: u32 = u32::MAX;

struct Edit<S> {
    span: Range<usize>,
    /// The slot whose next value goes here, and how to write it. With none, the span is removed.
    value: Option<(u32, S)>,
}

/// A value that the rules have been through.
pub enum Masked<'a> {
    Text(&'a [u8]),
    /// A JSON number or boolean.
    Literal(&'a [u8]),
    Null,
}

/// What a scanner found in one piece of a file. `S` says how a value was written.
pub struct Edits<S> {
    edits: Vec<Edit<S>>,
    batches: Vec<Batch>,
    /// For each slot, the record of each value.
    records: Vec<Vec<u32>>,
    /// For each context, a cell for each record.
    contexts: Vec<Batch>,
    /// How many records the file had before this piece, and how many have ended in it.
    before: usize,
    pub ended: usize,
}

impl<S: Copy> Edits<S> {
    pub fn new(slots: &Slots, before: usize) -> Self {
        let batches = |count| std::iter::repeat_with(Batch::default).take(count).collect();
        let records = vec![Vec::new(); slots.slots.len()];
        Self {
            edits: Vec::new(),
            batches: batches(slots.slots.len()),
            records,
            contexts: batches(slots.contexts.len()),
            before,
            ended: 0,
        }
    }

    /// The number of the record at hand, from 1.
    pub fn row(&self) -> usize {
        self.before + self.ended + 1
    }

    #[inline]
    pub fn remove(&mut self, span: Range<usize>) {
        match self.edits.last_mut() {
            Some(last) if last.value.is_none() && last.span.end == span.start => {
                last.span.end = span.end
            }
            _ => self.edits.push(Edit { span, value: None }),
        }
    }

    /// Notes that `span` holds `value`, which is to be masked.
    #[inline]
    pub fn mask(&mut self, span: Range<usize>, slot: usize, style: S, value: &[u8]) {
        self.edits.push(Edit { span, value: Some((slot as u32, style)) });
        self.batches[slot].cells.push(value);
        self.records[slot].push(self.ended as u32);
    }

    /// Has `span` written anew from `style` alone.
    pub fn replace(&mut self, span: Range<usize>, style: S) {
        self.edits.push(Edit { span, value: Some((NO_SLOT, style)) });
    }

    /// Says that the value just given to `slot` is a JSON number or boolean.
    pub fn mark_literal(&mut self, slot: usize) {
        let batch = &mut self.batches[slot];
        batch.literals.push(batch.cells.len() - 1);
    }

    pub fn set_context(&mut self, context: usize, value: &[u8], literal: bool) {
        let batch = &mut self.contexts[context];
        if batch.cells.len() == self.ended {
            batch.literals.extend(literal.then_some(self.ended));
            batch.cells.push(value);
        }
    }

    #[inline]
    pub fn end_record(&mut self) {
        (0..self.contexts.len()).for_each(|context| self.set_context(context, b"", false));
        self.ended += 1;
    }

    /// Masks the values, and gives `input` with each written in its place by `write`.
    pub fn apply(
        mut self,
        slots: &Slots,
        input: &[u8],
        mut write: impl FnMut(&mut Vec<u8>, S, Masked) -> Result<(), &'static str>,
    ) -> Result<Vec<u8>> {
        self.mask_values(slots)?;
        let mut cursors: Vec<_> = self
            .batches
            .iter()
            .map(|batch| {
                (
                    0,
                    batch.faults.positions().into_iter().peekable(),
                    batch.literals.iter().peekable(),
                )
            })
            .collect();
        let mut output = Vec::with_capacity(input.len() + input.len() / 16);
        let mut copied = 0;
        for Edit { span, value } in &self.edits {
            append::<32>(&mut output, input, copied..span.start);
            copied = span.end;
            let Some((slot, style)) = value.map(|(slot, style)| (slot as usize, style)) else {
                continue;
            };
            let Some((next, nulls, literals)) = cursors.get_mut(slot) else {
                write(&mut output, style, Masked::Null).map_err(Error::data)?;
                continue;
            };
            let index = std::mem::replace(next, *next + 1);
            let cell = self.batches[slot].cells.get(index);
            let masked = match (nulls.next_if_eq(&index), literals.next_if_eq(&&index)) {
                (Some(_), _) => Masked::Null,
                (None, Some(_)) => Masked::Literal(cell),
                (None, None) => Masked::Text(cell),
            };
            write(&mut output, style, masked)
                .map_err(|cause| self.locate(slots, slot, Error::data(cause).at_row(index)))?;
        }
        output.extend_from_slice(&input[copied..]);
        Ok(output)
    }

    fn locate(&self, slots: &Slots, slot: usize, error: Error) -> Error {
        let name = slots.slots[slot].as_ref().map_or("", |slot| &slot.leaves[0].0.name);
        error.map_row(|index| self.before + self.records[slot][index] as usize + 1).in_column(name)
    }

    fn mask_values(&mut self, slots: &Slots) -> Result<()> {
        let contexts = std::mem::take(&mut self.contexts).into_iter().zip(&slots.contexts);
        let contexts: Vec<Cells> = contexts
            .map(|(batch, (name, leaf))| {
                clear_context(batch, leaf.as_ref()).map_err(|error| {
                    error.map_row(|record| self.before + record + 1).in_column(name)
                })
            })
            .collect::<Result<_>>()?;
        let mut first: Option<Error> = None;
        for (position, slot) in slots
            .slots
            .iter()
            .enumerate()
            .filter_map(|(position, slot)| Some((position, slot.as_ref()?)))
        {
            let batch = &mut self.batches[position];
            if batch.cells.is_empty() {
                continue;
            }
            let outcome = slot.leaves.iter().try_for_each(|(leaf, input)| {
                batch.contexts = slot.context.map(|context| {
                    self.records[position]
                        .iter()
                        .map(|&record| contexts[context].get(record as usize))
                        .collect()
                });
                if input == &DataType::Utf8 && leaf.output == DataType::Utf8 {
                    leaf.apply_text(batch)
                } else {
                    leaf.apply_stored(input, batch)
                }?;
                batch.faults.first().filter(|_| leaf.on_error == OnError::Stop).map_or(Ok(()), Err)
            });
            if let Err(error) = outcome.map_err(|error| self.locate(slots, position, error)) {
                first = first.filter(|earlier| earlier.row <= error.row).or(Some(error));
            }
        }
        first.map_or(Ok(()), Err)
    }
}

/// Unmasks a context column if need be. Its empty cells are nulls, and stay empty.
fn clear_context(mut given: Batch, leaf: Option<&Leaf>) -> Result<Cells> {
    let Some(leaf) = leaf else {
        literals_to_text(&mut given);
        return Ok(given.cells);
    };
    let rows: Vec<usize> =
        (0..given.cells.len()).filter(|&row| !given.cells.get(row).is_empty()).collect();
    let literals = given.literals.iter().filter_map(|row| rows.binary_search(row).ok()).collect();
    let mut batch = Batch {
        cells: rows.iter().map(|&row| given.cells.get(row)).collect(),
        literals,
        ..Batch::default()
    };
    leaf.apply_text(&mut batch)?;
    batch.faults.first().map_or(Ok(()), |error| Err(error.map_row(|index| rows[index])))?;
    literals_to_text(&mut batch);
    let mut clear = batch.cells.iter();
    Ok(given
        .cells
        .iter()
        .map(|cell| if cell.is_empty() { cell } else { clear.next().unwrap_or_default() })
        .collect())
}
