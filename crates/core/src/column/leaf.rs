//! One rule applied to one column of scalars.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;

use super::types::{self, is_binary, is_text};
use super::{OnError, assemble, bytes, context, dictionary, encrypted, literals, numbers, threads};
use crate::rules::{AcceptedTypes, Action, BATCH_ROWS, Batch, Faults, ReplaceNumbers, Rule};
use crate::{Error, Result};
use arrowmask_cipher::Direction;
use arrowmask_cipher::cells::{from_hex, to_hex};

/// The longest value that is masked.
pub const MAX_CELL_BYTES: usize = 64 << 20;

/// The fewest rows that are worth another thread.
const ROWS_PER_THREAD: usize = 8192;

/// Threads take several parts between copies, so that a slow core holds up no other.
const PARTS_PER_THREAD: usize = 16;
const MOST_ROWS_PER_PART: usize = 8 * BATCH_ROWS;

#[derive(Clone)]
pub struct Leaf {
    pub rule: Arc<Rule>,
    pub direction: Direction,
    pub on_error: OnError,
    /// The dotted path, for errors.
    pub name: String,
    /// The position of the rule's context among the policy's inputs.
    pub context: Option<usize>,
    /// When moving to another key, the leaf that unmasks the values first.
    pub unmasking: Option<Box<Leaf>>,
    pub input: DataType,
    pub output: DataType,
}

impl Leaf {
    /// Checks that `rule` fits `input`. `original` is the type before masking, where that is known.
    pub fn new(
        rule: Arc<Rule>,
        direction: Direction,
        on_error: OnError,
        name: &str,
        input: &DataType,
        original: Option<DataType>,
    ) -> Result<Self> {
        if let (Some(cause), Direction::Mask) = (rule.refusal, direction) {
            return Err(Error::policy(cause).in_column(name));
        }
        let values = output_type(&rule, direction, types::decoded(input), original)
            .map_err(|error| error.in_column(name))?;
        let output = match input {
            // Otherwise equal values differ once masked, and a dictionary would tell that they were equal.
            _ if !rule.properties.deterministic || rule.context.is_some() => values,
            DataType::Dictionary(keys, _) => DataType::Dictionary(keys.clone(), Box::new(values)),
            DataType::RunEndEncoded(ends, field) => DataType::RunEndEncoded(
                ends.clone(),
                Arc::new(field.as_ref().clone().with_data_type(values)),
            ),
            _ => values,
        };
        let on_error = if matches!(rule.action, Action::Null) { OnError::Null } else { on_error };
        Ok(Self {
            rule,
            direction,
            on_error,
            name: name.to_owned(),
            context: None,
            unmasking: None,
            input: input.clone(),
            output,
        })
    }

    /// The same, for a format in which every value is text, whatever type it once had.
    pub fn for_text(self) -> Self {
        Self { output: DataType::Utf8, ..self }
    }

    /// Masks a batch of text that came from somewhere other than Arrow. Faults stay in the batch.
    pub fn apply_text(&self, batch: &mut Batch) -> Result<()> {
        self.refuse_long_cells(batch);
        match &self.rule.action {
            Action::Encrypt(aes) => encrypted::text(aes, self.direction, batch),
            Action::Replace(rule) if batch.literals.is_empty() => rule.text(self.direction, batch),
            Action::Replace(rule) => literals::apply(rule.as_ref(), self.direction, batch),
            Action::Null => {
                (0..batch.cells.len())
                    .for_each(|index| batch.faults.add(index, "the value is nulled"));
                Ok(())
            }
            Action::Keep | Action::Drop => Ok(()),
        }
    }

    /// Masks a batch of text, or of other values as Arrow would store them. Faults stay in the batch.
    pub fn apply_cells(&self, batch: &mut Batch) -> Result<()> {
        if let Some(unmasking) = &self.unmasking {
            let contexts = batch.contexts.clone();
            unmasking.apply_cells(batch)?;
            batch.contexts = contexts;
        }
        if self.input == DataType::Utf8 && self.output == DataType::Utf8 {
            return self.apply_text(batch);
        }
        let array = bytes::from_cells(&batch.cells, &self.input)?;
        let context = batch
            .contexts
            .as_ref()
            .map(|cells| bytes::from_cells(cells, &DataType::LargeBinary))
            .transpose()?;
        let masked = self.plain(&array, context.as_ref(), None)?;
        (0..masked.len())
            .filter(|&row| masked.is_null(row))
            .for_each(|row| batch.faults.add(row, "the value was refused"));
        batch.cells = bytes::to_cells(&masked)?;
        Ok(())
    }

    fn refuse_long_cells(&self, batch: &mut Batch) {
        // Encryption makes cells grow.
        let limit =
            if self.direction == Direction::Mask { MAX_CELL_BYTES } else { 2 * MAX_CELL_BYTES };
        if batch.cells.bytes.len() > limit {
            batch.rewrite_bytes(|_, cell, output| {
                if cell.len() > limit {
                    return Err("the value is longer than 64 MiB, the limit");
                }
                output.extend_from_slice(cell);
                Ok(())
            });
        }
    }

    /// Masks `array`. Rows that `hidden` marks as null, under a null parent, come out null.
    pub fn apply(
        &self,
        array: &ArrayRef,
        context: Option<&ArrayRef>,
        hidden: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        let array = &match &self.unmasking {
            Some(unmasking) => unmasking.apply(array, context, hidden)?,
            None => array.clone(),
        };
        let nulls = NullBuffer::union(array.logical_nulls().as_ref(), hidden);
        let decode = |array: &ArrayRef| types::cast(array, types::decoded(array.data_type()));
        let result = match (array.as_any_dictionary_opt(), &self.output) {
            _ if types::decoded(array.data_type()) == &DataType::Null => {
                Ok(new_null_array(&self.output, array.len()))
            }
            (Some(entries), DataType::Dictionary(..)) => {
                dictionary::map(entries, nulls.as_ref(), |used| {
                    self.in_parallel(&decode(used)?, None, None)
                })
            }
            _ => self
                .in_parallel(&decode(array)?, context, nulls.as_ref())
                .and_then(|values| types::cast(&values, &self.output)),
        };
        result.map_err(|error| error.in_column(&self.name))
    }

    fn in_parallel(
        &self,
        array: &ArrayRef,
        context: Option<&ArrayRef>,
        nulls: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        let threads = (array.len() / ROWS_PER_THREAD).min(threads::available());
        if threads <= 1 {
            return self.plain(array, context, nulls.cloned());
        }
        let size = array.len().div_ceil(threads).min(MOST_ROWS_PER_PART);
        let part = |start: usize| {
            let length = size.min(array.len() - start);
            let context = context.map(|context| context.slice(start, length));
            self.plain(
                &array.slice(start, length),
                context.as_ref(),
                nulls.map(|nulls| nulls.slice(start, length)),
            )
            .map_err(|error| error.map_row(|row| start + row))
        };
        let starts: Vec<usize> = (0..array.len()).step_by(size).collect();
        let waves = starts
            .chunks(PARTS_PER_THREAD * threads)
            .map(|starts| threads::map(starts.to_vec(), part));
        assemble::joined(array, types::decoded(&self.output), waves)
    }

    fn plain(
        &self,
        array: &ArrayRef,
        context: Option<&ArrayRef>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let validity = Validity::new(nulls, array.len(), self.on_error);
        let (input, output) = (array.data_type(), types::decoded(&self.output));
        match (&self.rule.action, self.direction) {
            (Action::Keep | Action::Drop, _) => Ok(array.clone()),
            (Action::Null, _) => Ok(new_null_array(output, array.len())),
            (Action::Encrypt(aes), Direction::Mask) => {
                encrypted::encrypt(aes, array, context, validity, output)
            }
            (Action::Encrypt(aes), Direction::Unmask) => {
                encrypted::decrypt(aes, array, context, validity, output)
            }
            (Action::Replace(rule), direction) => {
                let as_text = |text: &dyn Array, validity| {
                    bytes::map(text, context, validity, &DataType::Utf8, |batch| {
                        self.apply_text(batch)
                    })
                };
                match route(rule.accepts(), input) {
                    Some(Route::Numbers(rule)) => {
                        numbers::map(array, context, validity, rule, direction)
                    }
                    Some(Route::Spelt) => types::cast(
                        &as_text(&types::cast(array, &DataType::Utf8)?, validity)?,
                        output,
                    ),
                    Some(Route::ToText) => as_text(&context::spell(array, false)?, validity),
                    Some(Route::Hexadecimal) => {
                        bytes::map(array, context, validity, output, |batch| {
                            self.apply_hexadecimal(batch)
                        })
                    }
                    Some(Route::Bytes) | None => {
                        bytes::map(array, context, validity, output, |batch| self.apply_text(batch))
                    }
                }
            }
        }
    }

    /// Masks cells of sixteen bytes in hexadecimal, and any others as the text that they are.
    fn apply_hexadecimal(&self, batch: &mut Batch) -> Result<()> {
        let are_raw: Vec<bool> = batch.cells.iter().map(|cell| cell.len() == 16).collect();
        batch.rewrite_bytes(|_, cell, output| {
            match <&[u8; 16]>::try_from(cell) {
                Ok(raw) => output.extend_from_slice(to_hex(raw).as_flattened()),
                Err(_) => output.extend_from_slice(cell),
            }
            Ok(())
        });
        self.apply_text(batch)?;
        batch.rewrite_bytes(|index, cell, output| {
            match cell.first_chunk().filter(|_| are_raw[index]) {
                Some(digits) => output.extend_from_slice(&from_hex(digits)),
                None => output.extend_from_slice(cell),
            }
            Ok(())
        });
        Ok(())
    }
}

/// How a column's values reach a rule.
enum Route<'a> {
    Bytes,
    Hexadecimal,
    Numbers(&'a dyn ReplaceNumbers),
    /// Written as text, and read back.
    Spelt,
    /// Written as text, which it then stays.
    ToText,
}

fn route<'a>(also: AcceptedTypes<'a>, input: &DataType) -> Option<Route<'a>> {
    let is_fixed = matches!(input, DataType::FixedSizeBinary(_));
    match (also, input) {
        (AcceptedTypes::UuidBytes, _) if is_fixed || is_binary(input) => Some(Route::Hexadecimal),
        (AcceptedTypes::AnythingAsText, _)
            if is_fixed || input.is_primitive() || input == &DataType::Boolean =>
        {
            Some(Route::ToText)
        }
        _ if is_fixed || is_text(input) || is_binary(input) => Some(Route::Bytes),
        (AcceptedTypes::Integers(rule), number) if numbers::supports(number) => {
            Some(Route::Numbers(rule))
        }
        (AcceptedTypes::Integers(_), DataType::Decimal256(_, 0..)) => Some(Route::Spelt),
        (
            AcceptedTypes::Moments(rule),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..),
        ) => Some(Route::Numbers(rule)),
        _ => None,
    }
}

fn output_type(
    rule: &Rule,
    direction: Direction,
    input: &DataType,
    original: Option<DataType>,
) -> Result<DataType> {
    let misfit = |remedy: &str| {
        Err(Error::policy(format!(
            "the {} rule does not fit a column of type {input}; {remedy}",
            rule.name
        )))
    };
    match (&rule.action, direction) {
        _ if input == &DataType::Null => Ok(DataType::Null),
        (Action::Keep | Action::Drop | Action::Null, _) => Ok(input.clone()),
        (Action::Replace(rule), _) => match (route(rule.accepts(), input), rule.accepts()) {
            (Some(Route::ToText), _) => Ok(DataType::Utf8),
            (Some(_), _) => Ok(input.clone()),
            (None, AcceptedTypes::TextOnly) if input.is_numeric() => misfit(
                "a leading zero would be lost, so use the integer rule, or cast the column to text",
            ),
            (None, _) if input.is_temporal() => misfit("use the date, date_shift or aes rule"),
            (None, _) => misfit("use the aes rule, or cast the column to text"),
        },
        (Action::Encrypt(aes), _) => {
            let named = types::named_by(rule)?;
            let holds_cells = is_text(input) || is_binary(input);
            match (direction, named.or(original)) {
                (Direction::Mask, _) if holds_cells => Ok(input.clone()),
                (Direction::Mask, _)
                    if input == &DataType::Boolean && !aes.typed && aes.pad_booleans.is_none() =>
                {
                    Err(Error::policy(encrypted::BOOLEAN_SHOWS))
                }
                (Direction::Mask, _) if encrypted::supports(aes, input) => Ok(DataType::Binary),
                (Direction::Mask, _) => misfit("cast the column to text"),
                (Direction::Unmask, _) if !holds_cells => misfit("its cells are text or binary"),
                (Direction::Unmask, Some(DataType::Utf8)) if is_text(input) => Ok(input.clone()),
                (Direction::Unmask, Some(DataType::Binary)) if is_binary(input) => {
                    Ok(input.clone())
                }
                (Direction::Unmask, Some(output)) if !encrypted::supports(aes, &output) => {
                    misfit(&format!("it cannot unmask to {output}"))
                }
                (Direction::Unmask, output) => Ok(output.unwrap_or_else(|| input.clone())),
            }
        }
    }
}

/// Which rows have a value: those that came with one, less those that `on_error` nulled.
pub(super) struct Validity {
    given: Option<NullBuffer>,
    length: usize,
    on_error: OnError,
    refused: Vec<usize>,
}

impl Validity {
    pub fn new(given: Option<NullBuffer>, length: usize, on_error: OnError) -> Self {
        Self {
            given: given.filter(|nulls| nulls.null_count() > 0),
            length,
            on_error,
            refused: Vec::new(),
        }
    }

    pub fn given(&self) -> Option<&NullBuffer> {
        self.given.as_ref()
    }

    /// The rows that a batch over `rows` holds.
    pub fn valid(&self, rows: Range<usize>) -> impl Iterator<Item = usize> {
        rows.filter(|&row| self.given.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
    }

    /// Stops at, or takes note of, the faults of the batch over `rows`.
    pub fn settle(&mut self, faults: &Faults, rows: Range<usize>) -> Result<()> {
        let Some(error) = faults.first() else { return Ok(()) };
        let rows: Vec<usize> = self.valid(rows).collect();
        if self.on_error == OnError::Stop {
            return Err(error.map_row(|index| rows[index]));
        }
        self.refused.extend(faults.positions().into_iter().map(|index| rows[index]));
        Ok(())
    }

    pub fn finish(self) -> Option<NullBuffer> {
        if self.refused.is_empty() {
            return self.given;
        }
        let mut accepted = BooleanBufferBuilder::new(self.length);
        accepted.append_n(self.length, true);
        self.refused.into_iter().for_each(|row| accepted.set_bit(row, false));
        NullBuffer::union(self.given.as_ref(), Some(&accepted.finish().into()))
    }
}
