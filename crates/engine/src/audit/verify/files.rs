//! Verifies files, streaming both sides.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;

use super::{Profile, Profiler, Side, Verification, verify};
use crate::files::tables::Table;
use crate::files::{Format, Part, Reader};
use arrowmask_core::column::threads;
use arrowmask_core::{Error, Policy, Result};
use arrowmask_storage::pipeline::in_order;

/// Parquet is decoded a part at a time, so that smaller parts mean more of it in parallel.
const SPLIT: u64 = 16 << 20;

/// `table` picks the policy's section for every file.
pub fn verify_files(
    policy: &Policy,
    table: Option<&str>,
    source: &Reader,
    copy: &Reader,
    threads: usize,
) -> Result<Verification> {
    let (mut seed, threads) = ([0; 8], threads::count(threads));
    arrowmask_cipher::fill_random(&mut seed)?;
    let mut jobs = Vec::new();
    for (side, reader) in [(Side::Source, source), (Side::Copy, copy)] {
        let tables = match table {
            Some(table) => BTreeMap::from([(table.to_owned(), reader.parts(Some(SPLIT))?)]),
            None if policy.tables.is_empty() => {
                BTreeMap::from([(String::new(), reader.parts(Some(SPLIT))?)])
            }
            None => reader.tables(Some(policy), Some(SPLIT))?,
        };
        jobs.extend(tables.into_iter().map(|(name, parts)| (side, reader, name, parts)));
    }
    // One file may be compared with another of any name.
    if let [(_, _, name, _), (_, _, other, _)] = &mut jobs[..]
        && policy.find_table(other).is_none()
    {
        other.clone_from(name);
    }

    let mut formats = BTreeMap::new();
    for (_, _, name, parts) in jobs.iter().filter(|(side, ..)| *side == Side::Copy) {
        formats.insert(name.clone(), copy.format_of(&parts[0])?);
    }
    let mut tables: BTreeMap<String, (Option<Profile>, Option<Profile>)> = BTreeMap::new();
    for (side, reader, name, parts) in jobs {
        let profile = match (policy.tables.is_empty(), policy.find_table(&name), side) {
            (false, None, Side::Copy) => Profile::default(),
            (is_plain, ..) => profile(
                if is_plain { policy } else { policy.table(&name)? },
                side,
                reader,
                parts,
                formats.get(&name).copied().filter(|_| side == Side::Source),
                u64::from_le_bytes(seed),
                threads,
            )?,
        };
        let (of_source, of_copy) = tables.entry(name).or_default();
        *(if side == Side::Source { of_source } else { of_copy }) = Some(profile);
    }
    let mut verification = verify(
        policy,
        (source.place(), copy.place()),
        &tables.into_iter().map(|(name, (source, copy))| (name, source, copy)).collect::<Vec<_>>(),
    )?;
    verification.warnings.extend(
        copy.passed_over()?
            .iter()
            .map(|file| format!("{file} is hidden, so it was not read, and may be in clear.")),
    );
    Ok(verification)
}

/// For a source, `to` is the format of its copy.
fn profile(
    policy: &Policy,
    side: Side,
    reader: &Reader,
    parts: Vec<Part>,
    to: Option<Format>,
    seed: u64,
    threads: usize,
) -> Result<Profile> {
    // Each thread borrows a profile, so that their samples stay as narrow as they have become.
    let idle = Mutex::new(Vec::<Profile>::new());
    let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
    let lenient = Profiler::lenient(policy);
    let scan = |part: &Part, threads: usize| {
        let (mut table, file) = (reader.open(part, Some(&policy.columns))?, reader.describe(part));
        // Names that differ only in a folder's hidden value are different files.
        let label = format!("{:x} {file}", crc32fast::hash(part.name.as_bytes()));
        let masked = to.map_or(Ok(None), |to| reader.open_masked(part, &lenient, to))?;
        let mut masked = masked.map(|table| Rows { table, held: None });
        let (first, mut rows) = (table.batches.next().transpose()?, 0);
        let profiler = match masked {
            Some(_) => Profiler::unplanned(&lenient, side, seed),
            None => Profiler::new(&lenient, &table.schema, side, seed, first.as_slice())
                .map_err(|error| error.in_file(&file))?,
        };
        let first = first.unwrap_or_else(|| RecordBatch::new_empty(table.schema.clone()));
        let mut table = Rows { table, held: Some(first) };
        let next = || {
            let (before, pair) = (rows, table.next_with(masked.as_mut())?);
            rows += pair.as_ref().map_or(0, |(batch, _)| batch.num_rows());
            Ok(pair.map(|pair| (before, pair)))
        };
        let add = |(before, (batch, masked))| {
            let mut profile = idle().pop().unwrap_or_default();
            profiler
                .add_pair(&batch, masked, &label, &mut profile)
                .map_err(|error| error.map_row(|row| before + row + 1).in_file(&file))?;
            idle().push(profile);
            Ok(())
        };
        in_order(threads, 2 * threads, next, add, Ok)
    };
    let (workers, each) = if parts.len() >= threads { (threads, 1) } else { (1, threads) };
    let mut parts = parts.iter();
    in_order(workers, usize::MAX, || Ok(parts.next()), |part| scan(part, each), Ok)?;
    let mut all = Profile::default();
    idle().drain(..).for_each(|profile| all.merge(profile));
    Ok(all)
}

/// A table, with the rows that it has given too early.
struct Rows {
    table: Table,
    held: Option<RecordBatch>,
}

impl Rows {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.held.take().map(Ok).or_else(|| self.table.batches.next()).transpose()
    }

    /// Gives the first `count` rows of `batch`, and holds the rest.
    fn cut(&mut self, batch: RecordBatch, count: usize) -> RecordBatch {
        let rest = batch.num_rows() - count;
        self.held = (rest > 0).then(|| batch.slice(count, rest));
        batch.slice(0, count)
    }

    /// The next rows, and the same rows of `other`.
    fn next_with(
        &mut self,
        other: Option<&mut Self>,
    ) -> Result<Option<(RecordBatch, Option<RecordBatch>)>> {
        let Some(batch) = self.next()? else { return Ok(None) };
        let Some(other) = other.filter(|_| batch.num_rows() > 0) else {
            return Ok(Some((batch, None)));
        };
        let theirs = other
            .next()?
            .ok_or_else(|| Error::storage("the file changed while it was being read"))?;
        let count = batch.num_rows().min(theirs.num_rows());
        Ok(Some((self.cut(batch, count), Some(other.cut(theirs, count)))))
    }
}
