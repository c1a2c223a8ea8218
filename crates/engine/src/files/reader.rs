//! Reads files or a folder as one table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::encryption::{Keys, Opener};
use super::formats::Extension;
use super::formats::parquet::Source;
use super::listing::{Listing, Partition, Sources, find_table, is_hidden};
use super::tables::{Reading, Selection, Shape, Table};
use super::{Access, Format, Options, Progress};
use arrowmask_core::column::types;
use arrowmask_core::key::Keyring;
use arrowmask_core::policy::Columns;
use arrowmask_core::{Policy, Result};
use arrowmask_storage::pipeline::{in_order, side_by_side};
use arrowmask_storage::store::{Input, Listed, Location};

/// A file, or some row groups of one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    /// The folder's path, or the file's if there is no name.
    pub(super) base: String,
    pub name: String,
    pub(super) row_groups: Option<Range<usize>>,
    pub size: u64,
}

impl Part {
    pub(super) fn location(&self, sources: &Sources) -> Location {
        sources.0.with_path(&self.base).join(&self.name)
    }

    /// Cuts a Parquet file that is larger than `split` between its row groups.
    pub(super) fn split(
        listing: &Listing,
        file: &Listed,
        split: Option<u64>,
        options: &Options,
        keys: &Keys,
    ) -> Result<Vec<Self>> {
        let whole = Self {
            base: listing.base.path(),
            name: file.name.clone(),
            row_groups: None,
            size: file.size,
        };
        let location = listing.base.join(&file.name);
        let Some(split) = split.filter(|&split| {
            file.size > split
                && Format::of(&location.name(), options)
                    .is_ok_and(|format| format == Format::Parquet)
        }) else {
            return Ok(vec![whole]);
        };
        let opener = Opener { keys, location: &location };
        let source = location
            .open()
            .and_then(|input| Source::open(opener.contents(input)?.0, &opener, false))
            .map_err(|error| error.in_file(&location))?;
        let mut parts: Vec<Self> = Vec::new();
        for (number, group) in source.metadata().row_groups().iter().enumerate() {
            let size = group.compressed_size() as u64;
            match parts.last_mut() {
                Some(Self { row_groups: Some(groups), size: total, .. })
                    if *total + size <= split =>
                {
                    (groups.end, *total) = (number + 1, *total + size)
                }
                _ => {
                    parts.push(Self { row_groups: Some(number..number + 1), size, ..whole.clone() })
                }
            }
        }
        Ok(if parts.len() < 2 { vec![whole] } else { parts })
    }
}

pub struct Reader {
    pub source: String,
    pub options: Options,
    pub access: Access,
    pub progress: Arc<Progress>,
    pub(super) sources: Sources,
    keys: Keys,
    selection: Option<Selection>,
}

impl Reader {
    pub fn new(
        source: String,
        options: Options,
        mut access: Access,
        keyring: &mut Keyring,
    ) -> Result<Self> {
        let (settings, keys) = access.resolve(keyring)?;
        Ok(Self {
            sources: Sources::new(&source, &settings)?,
            selection: Selection::parse(&options.select)?,
            source,
            options,
            access,
            keys,
            progress: Arc::default(),
        })
    }

    pub fn parts(&self, split: Option<u64>) -> Result<Vec<Part>> {
        let mut listing = self.sources.list()?;
        super::job::check_finished(&listing, &self.keys)?;
        listing.keep_data()?;
        let parts = listing
            .files
            .iter()
            .map(|file| Part::split(&listing, file, split, &self.options, &self.keys));
        Ok(parts.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The parts of each table: by the sections of `policy`, or with none, by each file's or top
    /// folder's name. Files that all have the same columns are one table, whose name is empty.
    pub(crate) fn tables(
        &self,
        policy: Option<&Policy>,
        split: Option<u64>,
    ) -> Result<BTreeMap<String, Vec<Part>>> {
        let mut tables: BTreeMap<String, Vec<Part>> = BTreeMap::new();
        for part in self.parts(split)? {
            let top =
                part.name.split('/').next().filter(|top| !top.contains('=')).unwrap_or_default();
            let own = if part.name.contains('/') { top } else { Extension::stem(top) };
            let name = match policy {
                Some(policy) if policy.tables.is_empty() => String::new(),
                Some(policy) => {
                    find_table(policy, &self.sources.0.with_path(&part.base), &part.name)
                        .unwrap_or_else(|| own.to_owned())
                }
                None => own.to_owned(),
            };
            tables.entry(name).or_default().push(part);
        }
        if policy.is_none() {
            // A file with no schema may lack an optional field, so most of the names are enough.
            let names = |parts: &Vec<Part>| {
                Ok(self
                    .schema_of(&parts[0])?
                    .fields()
                    .iter()
                    .map(|field| arrowmask_core::policy::fold(field.name()))
                    .collect())
            };
            let all: Vec<BTreeSet<String>> = side_by_side(tables.values(), names)?;
            let are_numbered = tables
                .keys()
                .map(|name| name.split(|c: char| c.is_ascii_digit()).next())
                .collect::<BTreeSet<_>>()
                .len()
                == 1;
            if all.iter().all(|own| {
                own.is_empty()
                    || *own == all[0]
                    || are_numbered && 2 * own.intersection(&all[0]).count() > own.len()
            }) {
                return Ok(BTreeMap::from([(
                    String::new(),
                    tables.into_values().flatten().collect(),
                )]));
            }
        }
        Ok(tables)
    }

    /// The hidden files, other than marks, checksums and manifests.
    pub(crate) fn passed_over(&self) -> Result<Vec<String>> {
        let Listing { base, files, .. } = self.sources.list()?;
        let is_bookkeeping = |file: &Listed| {
            file.size == 0
                || file.name.ends_with(".crc")
                || file.name.ends_with(super::job::MANIFEST)
        };
        Ok(files
            .iter()
            .filter(|file| is_hidden(&file.name) && !is_bookkeeping(file))
            .map(|file| base.join(&file.name).to_string())
            .collect())
    }

    /// Where the files are, with no signature.
    pub fn place(&self) -> String {
        self.sources.0.to_string()
    }

    /// A part's place, with no value from a folder's name.
    pub(crate) fn describe(&self, part: &Part) -> String {
        part.location(&self.sources).to_string()
    }

    /// One part as it is stored, with its partitions as text columns. `policy` helps to find a header.
    pub(crate) fn open(&self, part: &Part, policy: Option<&Columns>) -> Result<Table> {
        self.open_through(part, policy, |input| input, (&part.name, &self.options))
    }

    /// The same for what `change` makes of the part's contents, as if they lay at `name` and took
    /// these `options`.
    pub(super) fn open_through(
        &self,
        part: &Part,
        policy: Option<&Columns>,
        change: impl FnOnce(Input) -> Input,
        (name, options): (&str, &Options),
    ) -> Result<Table> {
        let location = part.location(&self.sources);
        let opener = Opener { keys: &self.keys, location: &location };
        let is_selected =
            |name: &str| self.selection.as_ref().is_some_and(|selection| selection.has(name));
        let wanted = self.selection.as_ref().map(|_| &is_selected as &dyn Fn(&str) -> bool);
        let table = Format::of(&location.name(), &self.options).and_then(|format| {
            let reading = Reading {
                format,
                options,
                opener: &opener,
                policy,
                row_groups: part.row_groups.clone(),
                wanted,
            };
            reading.open(change(opener.contents(location.open()?.watched(&self.progress))?.0))
        });
        let Table { schema, batches } = table.map_err(|error| error.in_file(&location))?;

        let partitions: Vec<Partition> = Partition::of(name)
            .filter(|partition| schema.field_with_name(&partition.column).is_err())
            .collect();
        let added = partitions
            .iter()
            .map(|partition| Arc::new(Field::new(&partition.column, DataType::Utf8, true)));
        let schema = Arc::new(Schema::new_with_metadata(
            schema.fields().iter().cloned().chain(added).collect::<Vec<_>>(),
            schema.metadata().clone(),
        ));
        let batch_schema = schema.clone();
        let widen = move |batch: RecordBatch| {
            let repeated = |partition: &Partition| {
                Arc::new(StringArray::from(vec![partition.value.as_deref(); batch.num_rows()]))
                    as ArrayRef
            };
            types::batch(
                batch_schema.clone(),
                batch.columns().iter().cloned().chain(partitions.iter().map(repeated)).collect(),
                batch.num_rows(),
            )
        };
        Ok(Table {
            schema,
            batches: Box::new(batches.map(move |batch| {
                batch.and_then(&widen).map_err(|error| error.in_file(&location))
            })),
        })
    }

    pub fn schema_of(&self, part: &Part) -> Result<SchemaRef> {
        Ok(self.open(part, None)?.schema)
    }

    /// A schema that holds the rows of them all. Columns go by name.
    pub fn merge(schemas: &[SchemaRef]) -> SchemaRef {
        let schemas: Vec<&SchemaRef> =
            schemas.iter().filter(|schema| !schema.fields().is_empty()).collect();
        if let Some(first) = schemas
            .first()
            .filter(|first| schemas.iter().all(|other| other.fields() == first.fields()))
        {
            return SchemaRef::clone(first);
        }
        let mut columns: Vec<Vec<&FieldRef>> = Vec::new();
        for field in schemas.iter().flat_map(|schema| schema.fields()) {
            match columns.iter_mut().find(|fields| fields[0].name() == field.name()) {
                Some(fields) => fields.push(field),
                None => columns.push(vec![field]),
            }
        }
        let merged = columns.into_iter().map(|mut fields| {
            let first = fields[0].as_ref().clone().with_nullable(true);
            fields.retain(|field| field.data_type() != &DataType::Null);
            match fields.first() {
                Some(typed)
                    if fields.iter().all(|other| other.data_type() == typed.data_type()) =>
                {
                    first.with_data_type(typed.data_type().clone())
                }
                _ => {
                    let mut shape = Shape::default();
                    fields.iter().for_each(|field| shape.add_type(field.data_type()));
                    first.with_data_type(shape.data_type())
                }
            }
        });
        Arc::new(Schema::new(merged.collect::<Vec<_>>()))
    }

    /// What the selection makes of the `merged` schema.
    pub fn output(&self, merged: &SchemaRef) -> Result<SchemaRef> {
        self.selection
            .as_ref()
            .map_or_else(|| Ok(merged.clone()), |selection| Ok(selection.check(merged)?.schema))
    }

    fn conformed(&self, table: Table, merged: &SchemaRef) -> Result<Table> {
        let table = table.cast(merged.clone());
        let Some(selection) = &self.selection else { return Ok(table) };
        let selected = selection.check(merged)?;
        Ok(table.map(selected.schema.clone(), move |batch| selected.apply(batch)))
    }

    /// One part's rows, in the [`output`](Self::output) schema.
    pub fn batches(
        &self,
        part: &Part,
        merged: &SchemaRef,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        Ok(self.conformed(self.open(part, None)?, merged)?.batches)
    }

    /// Everything, in memory.
    pub fn read(&self, threads: usize) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let (mut parts, mut tables) = (self.parts(Some(16 << 20))?.into_iter(), Vec::new());
        let rows = std::sync::atomic::AtomicUsize::new(0);
        let is_enough = || {
            self.options.limit.is_some_and(|limit| {
                rows.load(std::sync::atomic::Ordering::Relaxed) >= limit.max(1)
            })
        };
        let load = |part: Part| {
            self.open(&part, None)
                .and_then(|table| Ok((table.schema, table.batches.collect::<Result<Vec<_>>>()?)))
        };
        let threads = if self.options.limit.is_some() {
            1
        } else {
            arrowmask_core::column::threads::count(threads)
        };
        in_order(
            threads,
            2 * threads,
            || Ok(parts.next().filter(|_| !is_enough())),
            load,
            |table| {
                rows.fetch_add(
                    table.1.iter().map(RecordBatch::num_rows).sum(),
                    std::sync::atomic::Ordering::Relaxed,
                );
                tables.push(table);
                Ok(())
            },
        )?;
        let merged =
            Self::merge(&tables.iter().map(|(schema, _)| schema.clone()).collect::<Vec<_>>());
        let all = Table {
            schema: merged.clone(),
            batches: Box::new(tables.into_iter().flat_map(|(_, batches)| batches).map(Ok)),
        };
        let table = self.conformed(all.limited(self.options.limit), &merged)?;
        Ok((table.schema, table.batches.collect::<Result<_>>()?))
    }
}
