//! Streams the tables of one side into profiles.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use arrowmask_core::Result;
use arrowmask_core::binder::Binder;
use arrowmask_core::column::threads;
use arrowmask_core::policy::Format;
use arrowmask_core::policy::names::fold;
use arrowmask_storage::pipeline::{in_order, lock};
use foldhash::HashMap;

use super::hashes::of_text;
use super::profile::Role;
use super::{Data, Profile, Profiler, Side, Verifier};
use crate::audit::residue::{Needles, Searcher};
use crate::dataset::{Dataset, Grouping, Part, Rows, View};

/// Parquet is decoded a part at a time, so that smaller parts mean more of it in parallel.
const SPLIT: u64 = 16 << 20;

/// One table of one side.
pub struct Reader<'a> {
    pub name: String,
    /// Whether its name is just that of a file.
    pub may_be_renamed: bool,
    data: Data<'a>,
    parts: Vec<Part>,
    /// The formats of the other side's files.
    pub other_formats: Vec<Format>,
    /// For a copy, its top-level columns that are nested in the source.
    pub nested: Vec<String>,
}

impl Reader<'_> {
    pub fn is_remote(&self) -> bool {
        matches!(self.data, Data::Elsewhere(_))
    }

    pub fn formats(&self, binder: &Binder) -> Result<Vec<Format>> {
        let (mut formats, view) =
            (Vec::new(), View { other_formats: Some(&self.other_formats), ..View::default() });
        let Data::Here(dataset) = self.data else { return Ok(formats) };
        for part in &self.parts {
            let format = dataset.format(part, binder, &view)?;
            formats.extend(format.filter(|format| !formats.contains(format)));
        }
        Ok(formats)
    }
}

/// One part to read, with the position of its table.
struct Task<'a> {
    table: usize,
    dataset: &'a dyn Dataset,
    part: &'a Part,
    view: View<'a>,
}

impl Verifier<'_> {
    pub(super) fn tables<'a>(&self, side: &Side<'a>) -> Result<Vec<Reader<'a>>> {
        let unnamed = match self.table {
            None if !self.policy.tables.is_empty() => Grouping::Sections(self.policy),
            table => Grouping::One(table.unwrap_or_default()),
        };
        let mut readers = Vec::new();
        for (given, data) in &side.data {
            let grouping = if given.is_empty() { unnamed } else { Grouping::One(given) };
            let catalog = match (data, grouping) {
                (Data::Here(dataset), _) => dataset.catalog(grouping, Some(SPLIT))?,
                (Data::Elsewhere(_), Grouping::One(name)) => [(name.to_owned(), Vec::new())].into(),
                (Data::Elsewhere(_), _) => [(String::new(), Vec::new())].into(),
            };
            readers.extend(catalog.into_iter().map(|(name, parts)| Reader {
                name,
                may_be_renamed: given.is_empty(),
                data: *data,
                parts,
                other_formats: Vec::new(),
                nested: Vec::new(),
            }));
        }
        Ok(readers)
    }

    /// Gives each table's profile, and up to `capacity` needles of them all. For a copy, `sources`
    /// has the source's profiles and their needles.
    pub(super) fn read(
        &self,
        readers: &[Reader],
        profilers: &[Profiler],
        capacity: usize,
        sources: Option<(&[Profile], &Searcher)>,
    ) -> Result<(Vec<Profile>, Needles)> {
        // Each thread borrows a profile, so that their samples stay as narrow as they have become.
        let idle: Vec<Mutex<Vec<Profile>>> = readers.iter().map(|_| Mutex::default()).collect();
        let (mut needles, limit) = (Needles::default(), self.limit.filter(|_| sources.is_none()));
        for (table, reader) in readers.iter().enumerate() {
            if let Data::Elsewhere(remote) = reader.data {
                let mut profile = remote.profile(&profilers[table].task)?;
                needles.merge(std::mem::take(&mut profile.needles), capacity);
                lock(&idle[table]).push(profile);
            }
        }
        let (tasks, workers) = self.tasks(readers, profilers, limit)?;
        let (needles, rows_read) = (Mutex::new(needles), AtomicUsize::new(0));
        let read = |task: &Task| {
            let (profiler, place) = (&profilers[task.table], task.dataset.describe(task.part));
            let with_profile = |work: &mut dyn FnMut(&mut Profile) -> Result<()>| {
                let mut profile = lock(&idle[task.table]).pop().unwrap_or_default();
                work(&mut profile)?;
                if profile.needles.count() > 0 {
                    lock(&needles).merge(std::mem::take(&mut profile.needles), capacity);
                }
                lock(&idle[task.table]).push(profile);
                Ok::<_, arrowmask_core::Error>(())
            };
            // Names that differ only in a folder's hidden value are different files.
            let label = format!("{:x} {place}", crc32fast::hash(task.part.name.as_bytes()));
            let add = |rows: Rows| {
                rows_read.fetch_add(rows.count, Ordering::Relaxed);
                let mut rows = Some(rows);
                with_profile(&mut |profile| {
                    profiler.add(rows.take().unwrap_or_default(), &label, profile)
                })
                .map(|()| true)
            };
            let view = View {
                limit: limit.map(|limit| limit.saturating_sub(rows_read.load(Ordering::Relaxed))),
                ..task.view
            };
            let mut binder = profiler.binder.clone();
            let ending = task.dataset.visit(task.part, &mut binder, &view, &add)?;
            with_profile(&mut |profile| {
                profile.padding += ending.padding as u64;
                profile.title_rows += ending.title_rows as u64;
                if let Some((sources, searcher)) = sources {
                    search_asides(task, profiler, &sources[task.table], searcher, profile)?;
                }
                profiler.end_part(&binder, profile)
            })
        };
        let in_file = |task: &Task| {
            read(task).map_err(|error| {
                if task.part.base.is_empty() {
                    // The rows of a table in memory count from 0.
                    error.map_row(|row| row.saturating_sub(1))
                } else {
                    error.in_file(task.dataset.describe(task.part))
                }
            })
        };
        let mut tasks = tasks.iter();
        in_order(workers, usize::MAX, || Ok(tasks.next()), in_file, Ok)?;

        let settled = idle.iter().zip(profilers).map(|(idle, profiler)| {
            let mut profiles = std::mem::take(&mut *lock(idle)).into_iter();
            let mut all = profiles.next().unwrap_or_default();
            profiles.for_each(|profile| all.merge(profile, capacity));
            profiler.settle(&mut all);
            all
        });
        Ok((settled.collect(), needles.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The parts that are read here, and how many at a time.
    fn tasks<'a>(
        &'a self,
        readers: &'a [Reader],
        profilers: &[Profiler],
        limit: Option<usize>,
    ) -> Result<(Vec<Task<'a>>, usize)> {
        let mut tasks = Vec::new();
        for (table, (reader, profiler)) in readers.iter().zip(profilers).enumerate() {
            let Data::Here(dataset) = reader.data else { continue };
            let is_source = profiler.binder.is_masking();
            let selection = self.selection.as_ref().filter(|_| is_source);
            let view = View {
                selection,
                other_formats: Some(&reader.other_formats),
                nested: &reader.nested,
                ..View::default()
            };
            for part in &reader.parts {
                // A name that masking refuses is refused here too.
                let name = if is_source {
                    dataset.name_in_copy(part, &reader.name, &mut profiler.binder.clone())?
                } else {
                    String::new()
                };
                tasks.push((name, Task { table, dataset, part, view }));
            }
        }
        // A limit counts rows in the order in which a job takes the parts.
        if limit.is_some() {
            tasks.sort_by(|(one, _), (other, _)| one.cmp(other));
        }
        let mut tasks: Vec<Task> = tasks.into_iter().map(|(_, task)| task).collect();
        let threads = threads::count(self.threads);
        let (largest, total) = tasks.iter().fold((0, 0), |(largest, total), task| {
            (task.part.size.max(largest), total + task.part.size)
        });
        // Parts side by side, unless one of them would keep the others waiting.
        if limit.is_none() && total > 0 && largest * threads as u64 <= total {
            return Ok((tasks, threads));
        }
        tasks.iter_mut().for_each(|task| task.view.threads = threads);
        Ok((tasks, 1))
    }
}

/// A listed value counts if it is distinctive, or is one that its own column hides.
fn search_asides(
    task: &Task,
    profiler: &Profiler,
    source: &Profile,
    searcher: &Searcher,
    profile: &mut Profile,
) -> Result<()> {
    let masked = source.columns.iter().filter(|column| matches!(column.role, Role::Masked(_)));
    let masked: HashMap<String, _> = masked
        .flat_map(|column| [(column.name.clone(), column), (fold(&column.name), column)])
        .collect();
    let is_wanted = |column: &str, value: &[u8]| {
        let is_hidden =
            masked.get(column).zip(str::from_utf8(value).ok()).is_some_and(|(column, text)| {
                let hash = of_text(&profiler.hasher, text, true);
                column.distinct.find(hash).flatten().is_some_and(|note| note.image != Some(hash))
            });
        is_hidden || searcher.knows(value)
    };
    task.dataset.asides(task.part, &profiler.binder, &task.view, &is_wanted, &mut |aside| {
        profiler.search_aside(&aside, profile)
    })
}
