//! One table that the caller holds, or streams.

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_schema::{DataType, SchemaRef};
use arrowmask_core::Result;
use arrowmask_core::binder::Binder;
use arrowmask_core::column::types;
use arrowmask_storage::pipeline::lock;
use foldhash::HashMap;

use super::{Aside, Batches, Catalog, Dataset, Grouping, Part, Reading, Table, View};

const BATCH_ROWS: usize = 8192;
/// The most dictionary entries that are remembered for one table.
const MAX_ENTRIES: usize = 1 << 20;

type Open = dyn Fn() -> Result<(SchemaRef, Batches)> + Send + Sync;
/// The dictionary entries of each top-level column, and whether a row uses each.
type Entries = HashMap<(Arc<str>, Box<str>), bool>;

pub struct Memory {
    place: String,
    open: Box<Open>,
    entries: Arc<Mutex<Entries>>,
}

impl Memory {
    /// `open` is called each time that the table is read, which `verify` does once.
    pub fn new(
        place: String,
        open: impl Fn() -> Result<(SchemaRef, Batches)> + Send + Sync + 'static,
    ) -> Self {
        Self { place, open: Box::new(open), entries: Arc::default() }
    }

    pub fn of(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::new("a table".to_owned(), move || {
            Ok((schema.clone(), Box::new(batches.clone().into_iter().map(Ok))))
        })
    }
}

impl Dataset for Memory {
    fn place(&self) -> String {
        self.place.clone()
    }

    fn catalog(&self, grouping: Grouping, _: Option<u64>) -> Result<Catalog> {
        let name = if let Grouping::One(name) = grouping { name } else { "" };
        Ok([(name.to_owned(), vec![Part::default()])].into())
    }

    fn read(&self, _: &Part, binder: &mut Binder, reading: Reading) -> Result<Table> {
        let (schema, batches) = (self.open)()?;
        let entries = Some(self.entries.clone()).filter(|_| binder.is_opening());
        let slices = batches.flat_map(move |batch| {
            let batch = match batch {
                Ok(batch) => batch,
                failed => return vec![failed],
            };
            if let Some(entries) = &entries {
                let mut entries = lock(entries);
                for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                    note_entries(field.name(), column, &mut entries);
                }
            }
            let starts = (0..batch.num_rows()).step_by(BATCH_ROWS);
            starts
                .map(|start| Ok(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start))))
                .collect()
        });
        Ok(Table::of_batches(schema, slices).limited(reading.limit))
    }

    fn asides(
        &self,
        _: &Part,
        _: &Binder,
        _: &View,
        is_wanted: &dyn Fn(&str, &[u8]) -> bool,
        found: &mut dyn FnMut(Aside),
    ) -> Result<()> {
        let entries = lock(&self.entries);
        for ((column, entry), _) in entries.iter().filter(|(_, is_used)| !**is_used) {
            if is_wanted(column, entry.as_bytes()) {
                found(Aside::unused_entry(column, entry.as_bytes()));
            }
        }
        Ok(())
    }
}

fn note_entries(path: &str, array: &ArrayRef, entries: &mut Entries) {
    let Some(dictionary) = array.as_any_dictionary_opt() else {
        let children =
            types::children(array.data_type()).iter().zip(array.to_data().child_data().to_vec());
        for (field, child) in children {
            let is_named = matches!(array.data_type(), DataType::Struct(_));
            let path = if is_named { format!("{path}.{}", field.name()) } else { path.to_owned() };
            note_entries(&path, &make_array(child), entries);
        }
        return;
    };
    let Some(texts) = types::to_text(dictionary.values()).ok().filter(|texts| !texts.is_empty())
    else {
        return;
    };
    let mut are_used = vec![false; texts.len()];
    for (row, key) in dictionary.normalized_keys().into_iter().enumerate() {
        are_used[key] |= array.is_valid(row);
    }
    let path: Arc<str> = path.into();
    for (text, is_used) in texts.iter().zip(are_used) {
        let key = (path.clone(), text.unwrap_or_default().into());
        if entries.len() < MAX_ENTRIES || entries.contains_key(&key) {
            *entries.entry(key).or_default() |= is_used;
        }
    }
}
