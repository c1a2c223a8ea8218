//! Dictionary columns are masked once for each entry. The result is pruned and sorted afresh, since
//! unused entries and the order of the clear ones would leak.

use arrow_array::{AnyDictionaryArray, Array, ArrayRef, UInt64Array, make_array};
use arrow_buffer::NullBuffer;
use arrow_ord::ord::make_comparator;
use arrow_ord::sort::sort_to_indices;
use arrow_schema::{DataType, SortOptions};
use arrow_select::take::take;

use super::types;
use crate::Result;

pub(super) fn map(
    array: &dyn AnyDictionaryArray,
    nulls: Option<&NullBuffer>,
    rule: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let keys = if array.values().is_empty() { Vec::new() } else { array.normalized_keys() };
    let valid = |row: usize| row < keys.len() && nulls.is_none_or(|nulls| nulls.is_valid(row));

    // In order of first use, so that the first bad entry is also the first bad row.
    let mut first_rows = Vec::new();
    let mut positions = vec![usize::MAX; array.values().len()];
    for row in (0..keys.len()).filter(|&row| valid(row)) {
        if positions[keys[row]] == usize::MAX {
            positions[keys[row]] = first_rows.len();
            first_rows.push(row);
        }
    }
    let used = take(
        array.values(),
        &UInt64Array::from_iter_values(first_rows.iter().map(|&row| keys[row] as u64)),
        None,
    )?;
    let masked = rule(&used).map_err(|error| error.map_row(|position| first_rows[position]))?;

    let compare = make_comparator(&masked, &masked, SortOptions::default())?;
    let mut entries: Vec<u64> = Vec::new();
    let mut new_keys = vec![None; masked.len()];
    for position in
        sort_to_indices(&masked, None, None)?.values().iter().map(|&position| position as usize)
    {
        if masked.is_valid(position) {
            if entries.last().is_none_or(|&last| compare(last as usize, position).is_ne()) {
                entries.push(position as u64);
            }
            new_keys[position] = Some(entries.len() as u64 - 1);
        }
    }
    let values = take(&masked, &UInt64Array::from(entries), None)?;
    let key_type = array.keys().data_type();
    let new_keys: UInt64Array = (0..array.len())
        .map(|row| valid(row).then(|| new_keys[positions[keys[row]]]).flatten())
        .collect();
    let data_type =
        DataType::Dictionary(Box::new(key_type.clone()), Box::new(values.data_type().clone()));
    let data = types::cast(&new_keys, key_type)?
        .to_data()
        .into_builder()
        .data_type(data_type)
        .add_child_data(values.to_data());
    Ok(make_array(data.build()?))
}
