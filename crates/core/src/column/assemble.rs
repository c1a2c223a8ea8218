//! Builds arrays from batches and from the parts that threads made. Arrow's own checks and copies run
//! on one core with no vector instructions, and would take a large share of the time.

#![allow(unsafe_code, reason = "what Arrow would check has been checked here, more quickly")]

use std::ops::Add;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type};
use arrow_array::{Array, ArrayRef, GenericByteArray};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;

use super::bytes::{fixed_array, fixed_values, fixed_width, too_large};
use super::{threads, types};
use crate::{Cells, Error, Result};

/// An array that grows by batches.
pub(super) struct Builder<T: ByteArrayType> {
    rows: usize,
    /// More than its bytes are likely to be, whatever the first batch suggests.
    most_bytes: usize,
    offsets: Vec<T::Offset>,
    bytes: Vec<u8>,
}

impl<T: ByteArrayType> Builder<T> {
    /// For the results of `input`.
    pub fn new(input: &dyn Array) -> Self {
        let rows = input.len();
        let most_bytes = 2 * input.get_buffer_memory_size() + 100 * rows;
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(T::Offset::usize_as(0));
        Self { rows, most_bytes, offsets, bytes: Vec::new() }
    }

    /// Makes room for `bytes` more in `rows` values, and gives where they start.
    fn make_room(&mut self, rows: usize, bytes: usize) -> Result<usize> {
        let start = self.bytes.len();
        T::Offset::from_usize(start + bytes).ok_or_else(too_large)?;
        if start == 0 {
            // The first values foretell the rest well enough to save copying as it grows.
            let expected = bytes.div_ceil(rows.max(1)).saturating_mul(self.rows);
            self.bytes.reserve(expected.saturating_add(expected / 8).min(self.most_bytes));
        }
        Ok(start)
    }

    pub fn append(&mut self, cells: &Cells) -> Result<()> {
        let start = self.make_room(cells.len(), cells.bytes.len())?;
        let ends = &cells.offsets;
        let ascend = ends.iter().zip(&ends[1..]).fold(0, |any, (a, b)| any | b.wrapping_sub(*a));
        if ascend > isize::MAX as usize
            || (ends[0], ends[cells.len()]) != (0, cells.bytes.len())
            || types::is_text(&T::DATA_TYPE) && !cells.are_text()
        {
            return Err(Error::data("a rule's result is not valid text"));
        }
        self.bytes.extend_from_slice(&cells.bytes);
        self.offsets.extend(ends[1..].iter().map(|end| T::Offset::usize_as(start + end)));
        Ok(())
    }

    fn join(mut self, waves: impl Iterator<Item = Result<Vec<ArrayRef>>>) -> Result<ArrayRef> {
        let nulls = each_wave(self.rows, waves, |parts| {
            let (mut ends, mut bytes) = (Vec::new(), Vec::new());
            let (mut rows, mut length) = (0, 0);
            for part in parts.iter().map(|part| part.as_bytes::<T>()) {
                let offsets = part.value_offsets();
                assert_eq!(offsets[0].as_usize(), 0, "the parts are fresh, and not slices");
                let used = offsets[part.len()].as_usize();
                ends.push((&offsets[1..], T::Offset::usize_as(self.bytes.len() + length)));
                bytes.push((&part.value_data()[..used], 0));
                (rows, length) = (rows + part.len(), length + used);
            }
            self.make_room(rows, length)?;
            extend(&mut self.offsets, ends)?;
            extend(&mut self.bytes, bytes)
        })?;
        Ok(Arc::new(self.finish(nulls)))
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> GenericByteArray<T> {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == self.offsets.len()));
        // SAFETY: the offsets ascend from zero to the end of the bytes, and text is UTF-8 between
        // them: `append` checked that, and `join` copied valid arrays.
        unsafe {
            let offsets = OffsetBuffer::new_unchecked(self.offsets.into());
            GenericByteArray::new_unchecked(offsets, self.bytes.into(), nulls)
        }
    }
}

/// Joins the parts of the result for `input`, which come a few at a time. Each is copied by a
/// thread of its own, while it is still in the cache.
pub(super) fn joined(
    input: &dyn Array,
    data_type: &DataType,
    waves: impl Iterator<Item = Result<Vec<ArrayRef>>>,
) -> Result<ArrayRef> {
    let rows = input.len();
    match (data_type, fixed_width(data_type)) {
        (DataType::Utf8, _) => Builder::<Utf8Type>::new(input).join(waves),
        (DataType::Binary, _) => Builder::<BinaryType>::new(input).join(waves),
        (DataType::LargeUtf8, _) => Builder::<LargeUtf8Type>::new(input).join(waves),
        (DataType::LargeBinary, _) => Builder::<LargeBinaryType>::new(input).join(waves),
        (_, Some(width)) => {
            let mut bytes = Vec::with_capacity(rows * width);
            let nulls = each_wave(rows, waves, |parts| {
                let values = |part: &ArrayRef| fixed_values(part, width);
                let buffers: Vec<Buffer> = parts.iter().map(values).collect();
                extend(&mut bytes, buffers.iter().map(|buffer| (buffer.as_slice(), 0)).collect())
            })?;
            fixed_array(data_type, rows, bytes, nulls)
        }
        _ => {
            let parts = waves.collect::<Result<Vec<_>>>()?.concat();
            Ok(arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        }
    }
}

/// Hands `take` the parts of each wave, and gives the nulls of them all.
fn each_wave(
    rows: usize,
    waves: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    mut take: impl FnMut(&[ArrayRef]) -> Result<()>,
) -> Result<Option<NullBuffer>> {
    let mut nulls = NullBufferBuilder::new(rows);
    for parts in waves {
        let parts = parts?;
        for part in &parts {
            match part.nulls() {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(part.len()),
            }
        }
        take(&parts)?;
    }
    Ok(nulls.finish())
}

/// Appends each source, with its shift added to each item.
fn extend<T>(target: &mut Vec<T>, sources: Vec<(&[T], T)>) -> Result<()>
where
    T: Copy + Send + Sync + Add<Output = T>,
{
    let added = sources.iter().map(|(items, _)| items.len()).sum();
    target.reserve(added);
    let mut spare = target.spare_capacity_mut();
    let mut room = |length| spare.split_off_mut(..length).expect("it was reserved");
    let shares = sources.into_iter().map(|(items, shift)| (room(items.len()), items, shift));
    threads::map(shares.collect(), |(room, items, shift)| {
        room.iter_mut().zip(items).for_each(|(slot, &item)| _ = slot.write(item + shift));
        Ok(())
    })?;
    // SAFETY: the shares cover just this much of the spare capacity, and each was written whole.
    unsafe { target.set_len(target.len() + added) };
    Ok(())
}
