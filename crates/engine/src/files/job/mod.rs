//! A job on a file or a folder. It is planned once, and its units can then run anywhere.

mod folder;
mod manifest;
mod names;
mod unit;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::encryption::{Encryption, Envelope, Keys, Named};
use super::listing::Sources;
use super::tables::Selection;
use super::{Access, Options, Part, Progress, Treatment};
use arrowmask_core::column::threads;
use arrowmask_core::key::Keyring;
use arrowmask_core::{Direction, Error, Policy, Result};
use arrowmask_storage::pipeline::{WAITERS, in_order, side_by_side};
use arrowmask_storage::store::{Location, exists_already};
use folder::Folder;
pub(super) use manifest::{MANIFEST, check_finished};
pub(super) use names::output_folders;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    #[default]
    Mask,
    Unmask,
    Encrypt,
    Decrypt,
    Rekey,
}

/// All that a job is asked to do. It may hold secrets, and so has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    pub verb: Verb,
    pub source: String,
    pub target: String,
    pub overwrite: bool,
    /// The section of the policy to use for every file.
    pub table: Option<String>,
    pub options: Options,
    pub access: Access,
    /// The key to encrypt with, or to move to.
    pub new_key: Option<String>,
    pub columns: Vec<String>,
    pub column_keys: BTreeMap<String, String>,
    pub encrypt_footer: bool,
    pub envelope: Envelope,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each job")]
enum Task {
    Rows(Treatment),
    Encrypt(Encryption),
    Decrypt,
    Rekey(Encryption),
}

/// One output file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    pub part: Part,
    /// Its name below the target, which is empty if that is the file itself.
    target: String,
    table: Option<String>,
    in_folder: bool,
    in_place: bool,
}

/// What is left to do.
pub struct Work {
    pub units: Vec<Unit>,
    /// How many files an earlier run has finished.
    pub resumed: usize,
    folder: Option<Folder>,
    /// What killed jobs have left in the target folder.
    leftovers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub files: usize,
    /// Files that an earlier run had finished.
    pub resumed: usize,
    pub rows: usize,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub seconds: f64,
}

impl Report {
    fn add(&mut self, other: Self) {
        self.files += other.files;
        self.resumed += other.resumed;
        self.rows += other.rows;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
    }
}

/// A file's table, and the columns that name its folders.
type Place = (Option<String>, Vec<String>);

pub struct Job {
    pub request: Request,
    pub progress: Arc<Progress>,
    sources: Sources,
    target: Location,
    task: Task,
    keys: Keys,
    selection: Option<Selection>,
    key_files: Vec<Location>,
    treatments: Mutex<BTreeMap<Place, Arc<Treatment>>>,
}

impl Job {
    /// Checks the request and fetches its keys into `keyring`. It touches no file.
    pub fn new(
        mut request: Request,
        policy: Option<Policy>,
        keyring: &mut Keyring,
    ) -> Result<Self> {
        let (settings, mut keys) = request.access.resolve(keyring)?;
        let (sources, target) = (
            Sources::new(&request.source, &settings)?,
            Location::parse(&request.target, &settings)?,
        );
        if let Some(policy) = policy.as_ref().filter(|_| keys.is_empty()) {
            keys.masters.extend(policy.keys.default.clone().map(Named::from));
        }
        let mut key_files = policy.as_ref().map(|policy| policy.keys.files()).unwrap_or_default();
        let task = Task::new(&request, policy, keyring)?;
        key_files.extend(keyring.files());
        if request.envelope == Envelope::Azure && !matches!(target, Location::Blob(..)) {
            return Err(Error::policy(
                "Azure's format keeps its key in a blob's metadata, so DST must be a blob",
            ));
        }
        Ok(Self {
            selection: Selection::parse(&request.options.select)?,
            request,
            progress: Arc::default(),
            sources,
            target,
            task,
            keys,
            key_files: key_files.into_iter().map(Location::Local).collect(),
            treatments: Mutex::default(),
        })
    }

    /// Lists the files and decides what becomes of each, without writing anything. With `split`, a
    /// Parquet file larger than that becomes several.
    fn plan(&self, split: Option<u64>) -> Result<Work> {
        let work = self.plan_units(split)?;
        for key in self.key_files.iter().filter(|key| self.target.contains(key)) {
            if work.units.iter().any(|unit| self.target.join(&unit.target).contains(key)) {
                return Err(Error::policy(
                    "the job would replace this file, which holds its key; keep keys outside DST",
                )
                .in_file(key));
            }
        }
        Ok(work)
    }

    fn plan_units(&self, split: Option<u64>) -> Result<Work> {
        let mut listing = self.sources.list()?;
        let into_folder = self.target.is_folder();
        if !listing.is_folder && into_folder && split.is_some() {
            listing.files[0].name = listing.base.name();
            (listing.base, listing.is_folder) =
                (listing.base.parent().unwrap_or(listing.base), true);
        }
        if listing.is_folder {
            return self.plan_folder(listing, split);
        }
        let name = if into_folder { self.output_name(&listing.base.name()) } else { String::new() };
        let target = self.target.join(&name);
        if !self.request.overwrite
            && target
                .file()
                .map_err(|error| error.in_file(&target))?
                .is_some_and(|_| !target.is_device())
        {
            return Err(exists_already().in_file(&target));
        }
        let table = self.table_of(&listing.base, "")?;
        self.restamp(&listing, [("", &table)].into_iter())?;
        self.check_single_target(&target)?;
        let part =
            Part::split(&listing, &listing.files[0], None, &self.request.options, &self.keys)?
                .remove(0);
        Ok(Work {
            units: vec![Unit { part, target: name, table, in_folder: false, in_place: false }],
            resumed: 0,
            folder: None,
            leftovers: Vec::new(),
        })
    }

    /// Prepares a job whose units are to run elsewhere, and checks what can be checked here first.
    pub fn start(&self, split: u64) -> Result<Work> {
        let work = self.plan(Some(split))?;
        if self.request.options.limit.is_some() && work.units.len() > 1 {
            return Err(Error::policy(
                "a limit cannot be shared between executors; use arrowmask.mask_files for a sample",
            ));
        }
        work.units.first().map_or(Ok(()), |unit| self.rehearse(unit))?;
        self.sweep(&work)?;
        self.claim(&work)?;
        Ok(work)
    }

    /// Deletes the part-written files that a kill leaves where files cannot be nameless.
    fn sweep(&self, work: &Work) -> Result<()> {
        match &work.folder {
            Some(_) => side_by_side(work.leftovers.iter(), |name| self.target.join(name).delete())
                .map(drop),
            None => work.units.iter().try_for_each(|unit| self.target.join(&unit.target).sweep()),
        }
        .map_err(|error| error.in_file(&self.target))
    }

    /// Makes the target folder this job's: its old files go, and a manifest says what is to come.
    fn claim(&self, work: &Work) -> Result<()> {
        work.folder.as_ref().map_or(Ok(()), |folder| {
            folder.claim(&self.target).map_err(|error| error.in_file(&self.target))
        })
    }

    /// Marks a folder as whole. The report is of the files that had to wait until now.
    pub fn finish(&self, work: &Work) -> Result<Report> {
        let mut report = Report::default();
        let Some(folder) = &work.folder else { return Ok(report) };
        for unit in &folder.last {
            report.add(self.run_anywhere(unit, 1)?);
        }
        folder.finish(&self.target).map_err(|error| error.in_file(&self.target))?;
        Ok(report)
    }

    /// How many files are worked on at once, and with how many threads each.
    fn share(&self, work: &Work, threads: usize) -> (usize, usize) {
        let sizes = work.units.iter().map(|unit| unit.part.size);
        let (total, largest) = (sizes.clone().sum::<u64>(), sizes.max().unwrap_or(0));
        // Files side by side, unless one of them would keep the others waiting.
        if self.request.options.limit.is_some() || largest * 2 * threads as u64 > total {
            return (1, threads);
        }
        let is_remote = [&self.sources.0, &self.target]
            .iter()
            .any(|location| matches!(location, Location::Blob(..)));
        // A network has time for more, and so has a disk that must confirm each replacement.
        let workers = match is_remote || work.folder.as_ref().is_some_and(Folder::replaces) {
            true if largest <= 1 << 20 => WAITERS.max(2 * threads),
            true if is_remote => 2 * threads,
            _ => threads,
        };
        (workers.min(work.units.len()), 1)
    }

    /// Does the whole job here, on `threads` threads, or one for each core if that is 0.
    pub fn run(&self, threads: usize) -> Result<Report> {
        let (started, threads) = (Instant::now(), threads::count(threads));
        let work = self.plan(None)?;
        self.sweep(&work)?;
        let total = work.units.iter().map(|unit| unit.part.size).sum();
        self.progress.total.store(total, Ordering::Relaxed);

        // A job that fails on its first file has touched nothing.
        let claimed = OnceLock::new();
        let claim = || claimed.get_or_init(|| self.claim(&work)).clone();
        let (workers, each) = self.share(&work, threads);

        let (mut units, rows) = (work.units.iter(), AtomicUsize::new(0));
        let mut report = Report { resumed: work.resumed, ..Report::default() };
        let run = |unit: &Unit| {
            let left = self.request.options.limit.map(|limit| limit - rows.load(Ordering::Relaxed));
            if left == Some(0) && rows.load(Ordering::Relaxed) > 0 {
                return Ok(Report::default());
            }
            let done = self.run_unit(unit, left, each, self.request.overwrite, &claim)?;
            rows.fetch_add(done.rows, Ordering::Relaxed);
            Ok(done)
        };
        in_order(
            workers,
            usize::MAX,
            || Ok(units.next()),
            run,
            |done| {
                report.add(done);
                Ok(())
            },
        )?;
        claim()?;
        report.add(self.finish(&work)?);
        Ok(Report { seconds: started.elapsed().as_secs_f64(), ..report })
    }
}

impl Task {
    fn new(request: &Request, policy: Option<Policy>, keyring: &mut Keyring) -> Result<Self> {
        let new_key = || {
            request
                .new_key
                .as_deref()
                .ok_or_else(|| Error::key("the key to encrypt with is missing"))
        };
        let encryption = |keyring: &mut Keyring| {
            let column_keys = request
                .column_keys
                .iter()
                .map(|(column, reference)| Ok((column.clone(), Named::parse(reference, keyring)?)));
            let column_keys = column_keys.collect::<Result<_>>()?;
            let master = Named::parse(new_key()?, keyring)?;
            let encryption = Encryption {
                master,
                envelope: request.envelope,
                columns: request.columns.clone(),
                column_keys,
                hide_footer: request.encrypt_footer,
            };
            match (encryption.is_whole_file(), request.envelope) {
                (false, Envelope::Azure) => Err(Error::policy(
                    "Azure's format encrypts whole files, and cannot go with --columns or --encrypt-footer",
                )),
                _ => Ok(encryption),
            }
        };
        match (request.verb, policy) {
            (Verb::Mask, Some(policy)) => Ok(Self::Rows(Treatment::new(policy, Direction::Mask))),
            (Verb::Unmask, Some(policy)) => {
                Ok(Self::Rows(Treatment::new(policy, Direction::Unmask)))
            }
            (Verb::Mask | Verb::Unmask, None) => Err(Error::policy("masking needs a policy")),
            (Verb::Rekey, Some(policy)) => Ok(Self::Rows(Treatment::rekey(
                policy.under_key(keyring.key(new_key()?)?)?,
                policy,
            ))),
            (Verb::Rekey, None) => encryption(keyring).map(Self::Rekey),
            (Verb::Encrypt, _) => encryption(keyring).map(Self::Encrypt),
            (Verb::Decrypt, _) => Ok(Self::Decrypt),
        }
    }
}
