//! Plans a folder job: what each file becomes, what is done already, and what must make way.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::manifest::{IN_PLACE, MANIFEST, Manifest, UNFINISHED, check_finished, unfinished};
use super::names::output_folders;
use super::{Job, Task, Unit, Work};
use crate::files::encryption::{self, Keys};
use crate::files::listing::{Listing, Partition, is_hidden};
use crate::files::{Format, Part};
use arrowmask_core::policy::fold;
use arrowmask_core::{Error, Policy, Result};
use arrowmask_storage::pipeline::side_by_side;
use arrowmask_storage::store::{Listed, Location, exists_already, is_leftover};

const SUCCESS: &str = "_SUCCESS";

pub(super) struct Folder {
    manifest: Manifest,
    name: &'static str,
    /// What is in the target and must go before anything new appears beside it.
    stale: Vec<String>,
    marks_success: bool,
    /// Copies of the source's own marks, which tell readers that all else is there.
    pub last: Vec<Unit>,
}

impl Folder {
    /// Whether new files take the place of old ones.
    pub fn replaces(&self) -> bool {
        self.name == IN_PLACE || !self.manifest.replaces.is_empty()
    }

    pub fn claim(&self, target: &Location) -> Result<()> {
        // If this is cut short, what remains of the old output must not pass as whole.
        if self.stale.iter().any(|name| name == MANIFEST)
            && let Some(old) = Manifest::read_if_sound(&target.join(MANIFEST), &Keys::default())?
        {
            Manifest { complete: false, ..old }.write(&target.join(MANIFEST))?;
        }
        // The mark goes first, and the list of what to delete last.
        let rank = |name: &String| match name.as_str() {
            MANIFEST | UNFINISHED => 2,
            name => usize::from(name != SUCCESS),
        };
        let stale: Vec<_> = self.stale.iter().filter(|name| *name != self.name).collect();
        for names in stale.chunk_by(|one, next| rank(one) == rank(next)) {
            side_by_side(names.iter(), |name| target.join(name).delete())?;
        }
        self.manifest.write(&target.join(self.name))
    }

    pub fn finish(&self, target: &Location) -> Result<()> {
        if self.marks_success {
            target.join(SUCCESS).write(b"")?;
        }
        match self.name {
            MANIFEST => {
                Manifest { complete: true, ..self.manifest.clone() }.write(&target.join(MANIFEST))
            }
            other => target.join(other).delete(),
        }
    }
}

impl Job {
    pub(super) fn plan_folder(&self, mut listing: Listing, split: Option<u64>) -> Result<Work> {
        let in_place = self.check_target(&listing)?;
        let has_success = listing.files.iter().any(|file| file.name == SUCCESS);
        let is_rerun = in_place && listing.notes.iter().any(|name| name == IN_PLACE);
        let leftovers = listing.files.extract_if(.., |file| is_leftover(&file.name));
        let leftovers: Vec<String> = leftovers.map(|file| file.name).collect();
        listing.files.retain(|file| !(is_rerun && file.name == IN_PLACE));
        if listing.files.iter().any(|file| file.name.ends_with(IN_PLACE)) {
            return Err(unfinished().in_file(&listing.base));
        }
        check_finished(&listing, &self.keys)?;
        // Whole-file encryption takes every file, and so does undoing it.
        let takes_all = match &self.task {
            Task::Rows(_) => false,
            Task::Encrypt(encryption) => encryption.is_whole_file(),
            Task::Decrypt | Task::Rekey(_) => self.is_whole_file_encrypted(&listing)?,
        };
        if !takes_all {
            listing.keep_data()?;
        }
        let (units, files) = self.units(&listing, split, in_place)?;
        self.check_shared(&units)?;
        let mut manifest = Manifest::new(self.identity(split), files);
        if in_place {
            self.check_in_place(&listing, &manifest, is_rerun)?;
            let folder = Folder {
                manifest,
                name: IN_PLACE,
                stale: Vec::new(),
                marks_success: false,
                last: Vec::new(),
            };
            return Ok(Work { units, resumed: 0, folder: Some(folder), leftovers });
        }
        manifest.stamps = self
            .restamp(&listing, units.iter().map(|unit| (unit.part.name.as_str(), &unit.table)))?;
        let name = if manifest.stamps.is_empty() { UNFINISHED } else { MANIFEST };
        let at_target = |error: Error| error.in_file(&self.target);
        let (leftovers, existing): (Vec<_>, _) = self
            .target
            .list()
            .map_err(at_target)?
            .into_iter()
            .partition(|file| is_leftover(&file.name));
        let (done, stale) = self.survey(existing, &mut manifest).map_err(at_target)?;
        let is_mark =
            |unit: &Unit| matches!(unit.target.rsplit('/').next(), Some(SUCCESS | MANIFEST));
        let (last, units) =
            units.into_iter().filter(|unit| !done.contains(&unit.target)).partition(is_mark);
        Ok(Work {
            units,
            resumed: done.len(),
            folder: Some(Folder {
                manifest,
                name,
                stale,
                marks_success: has_success && !takes_all,
                last,
            }),
            leftovers: leftovers.into_iter().map(|file| file.name).collect(),
        })
    }

    /// An unfinished job goes on as it began, or is undone. Only there may a file be in clear already.
    fn check_in_place(&self, listing: &Listing, manifest: &Manifest, is_rerun: bool) -> Result<()> {
        match (&self.task, is_rerun) {
            (Task::Decrypt, false) => side_by_side(listing.files.iter(), |file| {
                let file = listing.base.join(&file.name);
                let is_encrypted = encryption::is_encrypted(&file.open()?)?;
                is_encrypted.then_some(()).ok_or_else(|| Error::data("it is not encrypted, or its header is damaged").in_file(&file))
            }).map(drop),
            (Task::Encrypt(_) | Task::Rekey(_), true) if Manifest::read(&self.target.join(IN_PLACE), &self.keys)?.job != manifest.job => {
                Err(Error::policy("it holds an unfinished job with another key or options; rerun that one, or decrypt the folder").in_file(&self.target))
            }
            _ => Ok(()),
        }
    }

    /// Whether the job replaces the source's own files.
    fn check_target(&self, listing: &Listing) -> Result<bool> {
        let refuse = |cause: &str| Err(Error::policy(cause).in_file(&self.target));
        let (base, target) = (listing.base.resolved(), self.target.resolved());
        let lies_in_target = |file: &Listed| {
            let place = base.join(&file.name);
            target.is_prefix_of(&if file.is_linked { place.resolved() } else { place })
        };
        match (base.is_prefix_of(&target), target.is_prefix_of(&base)) {
            _ if matches!(self.target, Location::Pipe) || self.target.file()?.is_some() => {
                refuse("SRC is several files, so DST must be a folder")
            }
            (true, true) if matches!(self.task, Task::Rows(_)) => {
                refuse("a folder cannot be masked in place; write to another")
            }
            (true, true) if !self.request.overwrite => Err(exists_already().in_file(&self.target)),
            (true, true) => Ok(true),
            (_, true) => refuse("SRC lies inside DST; choose another DST"),
            (is_inside, _)
                if self.sources.0.contains(&self.target)
                    || (is_inside || self.request.overwrite)
                        && listing.files.iter().any(lies_in_target) =>
            {
                refuse("DST lies inside SRC, or SRC has links into it; choose another DST")
            }
            _ => Ok(false),
        }
    }

    /// The units, and the version of each one's source by the name of its output.
    fn units(
        &self,
        listing: &Listing,
        split: Option<u64>,
        in_place: bool,
    ) -> Result<(Vec<Unit>, BTreeMap<String, String>)> {
        let (mut units, mut versions, mut masked_folders) =
            (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for file in &listing.files {
            let here = |error: Error| error.in_file(listing.base.join(&file.name));
            if file.size == 0 && listing.base.join(&file.name).is_device() {
                return Err(here(Error::storage(
                    "it is a pipe or a device; move it out of the folder",
                )));
            }
            // A blob may be named like a drive, or have backslashes, and so lead out of DST.
            if cfg!(windows)
                && matches!(self.target, Location::Local(_))
                && file.name.contains([':', '\\'])
            {
                return Err(here(Error::storage("Windows has no such file names; rename it")));
            }
            if let Task::Encrypt(with) = &self.task {
                let wanted =
                    with.columns.iter().chain(with.column_keys.iter().map(|(column, _)| column));
                let names_folders = |column: &&String| {
                    Partition::of(&file.name).any(|own| fold(&own.column) == fold(column))
                };
                if let Some(column) = wanted.into_iter().find(names_folders) {
                    return Err(Error::policy("it names folders, which cannot be encrypted; mask it, or partition by another column").in_column(column));
                }
            }
            let table = self.table_of(&listing.base, &file.name)?;
            let (folders, name) =
                file.name.split_at(file.name.rfind('/').map_or(0, |slash| slash + 1));
            let mut target = file.name.clone();
            if let Task::Rows(treatment) = &self.task {
                Format::of(name, &self.request.options).map_err(here)?;
                let place = (table.clone(), folders);
                if !masked_folders.contains_key(&place) {
                    masked_folders.insert(
                        place.clone(),
                        output_folders(folders, &treatment.for_table(table.as_deref())?)
                            .map_err(here)?,
                    );
                }
                target = format!("{}{}", masked_folders[&place], self.output_name(name));
            }
            let split = split.filter(|_| matches!(self.task, Task::Rows(_)));
            for part in Part::split(listing, file, split, &self.request.options, &self.keys)? {
                let target = match (&part.row_groups, target.rsplit_once('.')) {
                    (Some(groups), Some((stem, extension))) => {
                        format!("{stem}-{:05}.{extension}", groups.start)
                    }
                    (Some(groups), None) => format!("{target}-{:05}", groups.start),
                    (None, _) => target.clone(),
                };
                if versions.insert(target.clone(), file.version.clone()).is_some() {
                    return Err(here(Error::policy(
                        "it and another file would get the same name in the output; give partition columns a one-to-one rule",
                    )));
                }
                units.push(Unit { part, target, table: table.clone(), in_folder: true, in_place });
            }
        }
        Ok((units, versions))
    }

    fn identity(&self, split: Option<u64>) -> String {
        fn describe(policy: &Policy) -> serde_json::Value {
            let entries: Vec<_> = policy
                .columns
                .entries()
                .iter()
                .map(|entry| (&entry.name, &entry.rule.stamp, &entry.rule.context))
                .collect();
            let tables: Vec<_> =
                policy.tables.iter().map(|(name, table)| (name, describe(table))).collect();
            json!([entries, format!("{:?} {:?}", policy.columns.others, policy.on_error), tables])
        }
        let keys = match &self.task {
            Task::Rows(treatment) => {
                treatment.stages.iter().map(|(policy, _)| describe(policy)).collect()
            }
            Task::Encrypt(with) | Task::Rekey(with) => json!([
                with.master.id(),
                with.column_keys.iter().map(|(column, key)| (column, key.id())).collect::<Vec<_>>()
            ]),
            Task::Decrypt => json!(null),
        };
        let (request, source) = (&self.request, self.sources.0.resolved());
        let all = json!([
            source.to_string(),
            source.path(),
            request.verb,
            request.table,
            request.options,
            request.columns,
            request.encrypt_footer,
            request.envelope,
            split,
            keys
        ]);
        hex::encode(Sha256::digest(all.to_string()))
    }

    /// The outputs that an unfinished run of this very job has left, and the files that must go.
    fn survey(
        &self,
        files: Vec<Listed>,
        manifest: &mut Manifest,
    ) -> Result<(BTreeSet<String>, Vec<String>)> {
        let versions: BTreeMap<String, String> =
            files.into_iter().map(|file| (file.name, file.version)).collect();
        let existing: BTreeSet<String> = versions.keys().cloned().collect();
        let own_manifests = [UNFINISHED, MANIFEST]
            .into_iter()
            .filter(|name| existing.contains(*name) && !manifest.files.contains_key(*name));
        let read = |name| Manifest::read_if_sound(&self.target.join(name), &self.keys);
        let old = own_manifests.clone().next().map_or(Ok(None), read)?;
        let resumes = old.as_ref().is_some_and(|old| {
            old.job == manifest.job && !old.complete && self.request.options.limit.is_none()
        });
        let was_ours = |file: &String| {
            old.as_ref().is_some_and(|old| {
                old.files.contains_key(file) && old.replaces.get(file) != versions.get(file)
            })
        };
        let is_current = |file: &&String| {
            resumes
                && was_ours(file)
                && old.as_ref().is_some_and(|old| {
                    old.files
                        .get(*file)
                        .is_some_and(|version| manifest.files.get(*file) == Some(version))
                })
        };

        let done: BTreeSet<String> = existing.iter().filter(is_current).cloned().collect();
        let in_the_way: Vec<&String> = existing
            .iter()
            .filter(|file| {
                !done.contains(*file)
                    && (was_ours(file) || manifest.files.contains_key(*file) || !is_hidden(file))
            })
            .collect();
        if !self.request.overwrite && in_the_way.iter().any(|file| !(resumes && was_ours(file))) {
            return Err(match &old {
                Some(old) if !old.complete && !resumes => Error::policy(
                    "it holds an unfinished job with another key, policy or options; rerun that one, or pass --overwrite",
                ),
                _ => exists_already(),
            });
        }
        if let Some(foreign) =
            in_the_way.iter().find(|file| !was_ours(file) && !manifest.files.contains_key(**file))
        {
            let cause = "this job would not replace it, and it would be mixed with the output; move it, or choose another DST";
            return Err(Error::policy(cause).in_file(self.target.join(foreign)));
        }
        let marks = [SUCCESS]
            .into_iter()
            .filter(|mark| existing.contains(*mark) && !manifest.files.contains_key(*mark));
        // Our own old output must not mix with the new. Any other file may be the only copy.
        let (ours, others): (Vec<_>, Vec<_>) =
            in_the_way.into_iter().partition(|file| was_ours(file));
        let stale = marks
            .map(str::to_owned)
            .chain(ours.into_iter().cloned())
            .chain(own_manifests.map(str::to_owned))
            .collect();
        manifest.replaces =
            others.into_iter().map(|file| (file.clone(), versions[file].clone())).collect();
        Ok((done, stale))
    }
}
