//! Plans a job: what each file becomes, what is done already, and what must make way.

use std::collections::BTreeMap;

use arrowmask_core::policy::names::fold;
use arrowmask_core::{Error, Key, Result};
use arrowmask_storage::pipeline::side_by_side;
use arrowmask_storage::store::{Listed, Location, exists_already, is_leftover};
use serde_json::{Value, json};

use super::{Job, Task, Work};
use crate::dataset::{Dataset, Part, Unit, View};
use crate::files::encryption;
use crate::files::folder::{
    Folder, IN_PLACE, MANIFEST, Manifest, SUCCESS, UNFINISHED, Unclaimed, check_finished,
    manifests_above, restamp, unfinished,
};
use crate::files::listing::{Listing, is_hidden};
use crate::files::names::{Partition, find_table};
use crate::job::Survey;

impl Job {
    /// Lists the files and decides what becomes of each, without writing anything. With `split`, a
    /// Parquet file larger than that becomes several.
    pub(super) fn plan(&self, split: Option<u64>, survey: Survey) -> Result<Work> {
        let mut listing = self.source.pattern.list()?;
        if !listing.is_folder && self.target.is_folder() && split.is_some() {
            listing.files[0].name = listing.base.name();
            (listing.base, listing.is_folder) =
                (listing.base.parent().unwrap_or(listing.base), true);
        }
        let work = if listing.is_folder {
            self.plan_folder(listing, split, survey)
        } else {
            self.plan_file(&listing, survey)
        }?;
        for key in self.key_files.iter().filter(|key| self.target.contains(key)) {
            if work.units.iter().any(|unit| self.target.join(&unit.target).contains(key)) {
                let cause =
                    "the job would replace this file, which holds its key; keep keys outside DST";
                return Err(Error::policy(cause).in_file(key));
            }
        }
        Ok(work)
    }

    fn plan_file(&self, listing: &Listing, survey: Survey) -> Result<Work> {
        let part = self.source.split(listing, &listing.files[0], None)?.remove(0);
        let mut unit = Unit { table: self.table_of(&listing.base, "")?, part, ..Unit::default() };
        if self.target.is_folder() {
            let named = Part { name: listing.base.name(), ..Part::default() };
            unit.target = self.name_in_copy(&named, &unit.table)?;
        }
        let target = self.target.join(&unit.target);
        let exists = || {
            Ok::<_, Error>(
                target.file().map_err(|error| error.in_file(&target))?.is_some()
                    && !target.is_device(),
            )
        };
        if !self.request.overwrite && exists()? {
            return Err(exists_already().in_file(&target));
        }
        let mut work = Work { units: vec![unit], ..Work::default() };
        let Task::Mask(masking) = &self.task else { return Ok(work) };
        restamp(masking, listing, &self.source.keys, &mut work.units)?;
        let covers = |(path, manifest): &(String, Manifest)| {
            let path = path.trim_end_matches('/');
            !path.contains('/') || manifest.files.contains_key(path)
        };
        if manifests_above(&target, &self.source.keys)?.iter().any(covers) {
            let cause = "it lies in a folder that one job masked as a whole; choose another DST, or mask the folder again";
            return Err(Error::policy(cause).in_file(target));
        }
        // A whole file shows by its end what it has, which is before it appears, unless in a pipe.
        // A job that runs elsewhere is rehearsed on a few rows.
        let is_seen_whole =
            masking.limit.is_none() && !target.is_device() && matches!(survey, Survey::Whole);
        if !is_seen_whole && !listing.base.is_device() {
            work.needs_survey = !masking.survey(&self.source, &mut work.units, survey)?;
        }
        Ok(work)
    }

    fn plan_folder(
        &self,
        mut listing: Listing,
        split: Option<u64>,
        survey: Survey,
    ) -> Result<Work> {
        let is_in_place = self.check_target(&listing)?;
        let has_success = listing.files.iter().any(|file| file.name == SUCCESS);
        let is_rerun = is_in_place && listing.notes.iter().any(|name| name == IN_PLACE);
        let leftovers = listing.files.extract_if(.., |file| is_leftover(&file.name));
        let leftovers: Vec<String> = leftovers.map(|file| file.name).collect();
        listing.files.retain(|file| !(is_rerun && file.name == IN_PLACE));
        if listing.files.iter().any(|file| file.name.ends_with(IN_PLACE)) {
            return Err(unfinished().in_file(&listing.base));
        }
        check_finished(&listing, &self.source.keys)?;
        let takes_all = self.takes_hidden_files(&listing)?;
        if !takes_all {
            listing.keep_data()?;
        }
        let (mut units, versions) = self.units(&listing, split)?;
        let mut manifest = Manifest::new(self.identity(split), versions);
        if is_in_place {
            self.check_in_place(&listing, &manifest, is_rerun)?;
            units.iter_mut().for_each(|unit| unit.is_in_place = true);
            let folder = Folder {
                manifest,
                name: IN_PLACE,
                stale: Vec::new(),
                marks_success: false,
                last: Vec::new(),
            };
            return Ok(Work { units, folder: Some(folder), leftovers, ..Work::default() });
        }
        if let Task::Mask(masking) = &self.task {
            manifest.stamps = restamp(masking, &listing, &self.source.keys, &mut units)?;
            if units.iter().any(|unit| unit.is_first_revision) && masking.rekeyed.is_some() {
                manifest.revision = 1;
            }
            if !masking.survey(&self.source, &mut units, survey)? {
                return Ok(Work { units, needs_survey: true, ..Work::default() });
            }
        }

        let at_target = |error: Error| error.in_file(&self.target);
        let (leftovers, existing): (Vec<_>, _) = self
            .target
            .list()
            .map_err(at_target)?
            .into_iter()
            .partition(|file| is_leftover(&file.name));
        let target = Unclaimed {
            target: &self.target,
            keys: &self.source.keys,
            overwrite: self.request.overwrite,
            may_resume: self.request.options.limit.is_none(),
        };
        let (done, stale) = target.take_stock(existing, &mut manifest).map_err(at_target)?;
        let is_mark =
            |unit: &Unit| matches!(unit.target.rsplit('/').next(), Some(SUCCESS | MANIFEST));
        let (last, units) =
            units.into_iter().filter(|unit| !done.contains(&unit.target)).partition(is_mark);
        let name = if manifest.stamps.is_empty() { UNFINISHED } else { MANIFEST };
        Ok(Work {
            units,
            needs_survey: false,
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

    /// Whole-file encryption takes every file, and so does undoing it.
    fn takes_hidden_files(&self, listing: &Listing) -> Result<bool> {
        match &self.task {
            Task::Mask(_) => return Ok(false),
            Task::Encrypt(encryption) => return Ok(encryption.is_whole_file()),
            Task::Decrypt | Task::Rekey(_) => {}
        }
        for file in listing.files.iter().filter(|file| is_hidden(&file.name)) {
            if encryption::is_encrypted(&listing.base.join(&file.name).open()?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// An unfinished job goes on as it began, or is undone. Only there may a file be in clear already.
    fn check_in_place(&self, listing: &Listing, manifest: &Manifest, is_rerun: bool) -> Result<()> {
        match (&self.task, is_rerun) {
            (Task::Decrypt, false) => side_by_side(listing.files.iter(), |file| {
                let file = listing.base.join(&file.name);
                let is_encrypted = encryption::is_encrypted(&file.open()?)?;
                if is_encrypted { Ok(()) } else { Err(Error::data("it is not encrypted, or its header is damaged").in_file(&file)) }
            }).map(drop),
            (Task::Encrypt(_) | Task::Rekey(_), true) if Manifest::read(&self.target.join(IN_PLACE), &self.source.keys)?.job != manifest.job => {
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
            (true, true) if matches!(self.task, Task::Mask(_)) => {
                refuse("a folder cannot be masked in place; write to another")
            }
            (true, true) if !self.request.overwrite => Err(exists_already().in_file(&self.target)),
            (true, true) => Ok(true),
            (_, true) => refuse("SRC lies inside DST; choose another DST"),
            (is_inside, _)
                if self.source.pattern.0.contains(&self.target)
                    || (is_inside || self.request.overwrite)
                        && listing.files.iter().any(lies_in_target) =>
            {
                refuse("DST lies inside SRC, or SRC has links into it; choose another DST")
            }
            _ => Ok(false),
        }
    }

    fn table_of(&self, base: &Location, name: &str) -> Result<String> {
        let Task::Mask(masking) = &self.task else { return Ok(String::new()) };
        match &self.request.table {
            None if masking.policy.tables.is_empty() => Ok(String::new()),
            None => find_table(&masking.policy, base, name).ok_or_else(|| {
                let cause = "no [tables.NAME] section of the policy is named like this file or its folder; add one, or set `table`";
                Error::policy(cause).in_file(base.join(name))
            }),
            Some(table) => {
                masking.policy.table(table)?;
                Ok(masking.policy.find_table(table).map(|(name, _)| name.clone()).unwrap_or_default())
            }
        }
    }

    fn name_in_copy(&self, part: &Part, table: &str) -> Result<String> {
        match &self.task {
            Task::Mask(masking) => {
                self.source.name_in_copy(part, table, &mut masking.binder(table)?)
            }
            _ => Ok(part.name.clone()),
        }
    }

    /// Refuses a file that cannot be taken, or whose name cannot be.
    fn check_file(&self, location: &Location, file: &Listed) -> Result<()> {
        if file.size == 0 && location.is_device() {
            return Err(Error::storage("it is a pipe or a device; move it out of the folder"));
        }
        // A blob may be named like a drive, or have backslashes, and so lead out of DST.
        if cfg!(windows)
            && matches!(self.target, Location::Local(_))
            && file.name.contains([':', '\\'])
        {
            return Err(Error::storage("Windows has no such file names; rename it"));
        }
        let Task::Encrypt(with) = &self.task else { return Ok(()) };
        let mut wanted =
            with.columns.iter().chain(with.column_keys.iter().map(|(column, _)| column));
        match wanted.find(|column| Partition::of(&file.name).any(|own| fold(&own.column) == fold(column))) {
            Some(column) => Err(Error::policy("it names folders, which cannot be encrypted; mask it, or partition by another column").in_column(column)),
            None => Ok(()),
        }
    }

    /// The units, and the version of each one's source by the name of its output. They are in the
    /// order of those names, since the order of the source's would show in the files' times.
    fn units(
        &self,
        listing: &Listing,
        split: Option<u64>,
    ) -> Result<(Vec<Unit>, BTreeMap<String, String>)> {
        let (mut units, mut versions) = (Vec::new(), BTreeMap::new());
        for file in &listing.files {
            let location = listing.base.join(&file.name);
            self.check_file(&location, file).map_err(|error| error.in_file(&location))?;
            let (table, whole) = (
                self.table_of(&listing.base, &file.name)?,
                self.source.split(listing, file, None)?.remove(0),
            );
            let mut may_split = false;
            if let Task::Mask(masking) = &self.task {
                let binder = masking.binder(&table)?;
                self.source.format(&whole, &binder, &View::default())?;
                // A number added to a masked name could not be told from it.
                may_split = !binder.masks_file_names();
            }
            let name = self.name_in_copy(&whole, &table)?;
            for part in self.source.split(listing, file, split.filter(|_| may_split))? {
                let target = match (&part.row_groups, name.rsplit_once('.')) {
                    (Some(groups), Some((stem, extension))) => {
                        format!("{stem}-{:05}.{extension}", groups.start)
                    }
                    (Some(groups), None) => format!("{name}-{:05}", groups.start),
                    (None, _) => name.clone(),
                };
                if versions
                    .insert(target.clone(), self.keyed_hash(&json!([target, file.version])))
                    .is_some()
                {
                    let cause = "it and another file would get the same name in the output; give what names them a one-to-one rule";
                    return Err(Error::policy(cause).in_file(location));
                }
                units.push(Unit { part, target, table: table.clone(), ..Unit::default() });
            }
        }
        units.sort_by(|one, other| one.target.cmp(&other.target));
        Ok((units, versions))
    }

    /// Under a key of the policy's. A job with none writes nothing that it would hide.
    fn keyed_hash(&self, value: &Value) -> String {
        let keys =
            if let Task::Mask(masking) = &self.task { Some(&masking.policy.keys) } else { None };
        let key =
            keys.and_then(|keys| keys.default.clone().or(keys.fetched.values().next().cloned()));
        hex::encode(
            *key.unwrap_or_else(|| Key::secret(&[]))
                .subkey::<16>(&["manifest", &value.to_string()]),
        )
    }

    fn identity(&self, split: Option<u64>) -> String {
        let keys = match &self.task {
            Task::Mask(masking) => {
                let policies =
                    [Some(&masking.policy), masking.rekeyed.as_ref()].into_iter().flatten();
                let tables = policies.flat_map(|policy| {
                    policy.tables.iter().map(|(_, table)| table).chain([&policy.top])
                });
                tables.map(|table| table.effects()).collect()
            }
            Task::Encrypt(with) | Task::Rekey(with) => {
                json!([
                    with.master.id(),
                    with.column_keys
                        .iter()
                        .map(|(column, key)| (column, key.id()))
                        .collect::<Vec<_>>()
                ])
            }
            Task::Decrypt => Value::Null,
        };
        let (request, source) = (&self.request, self.source.pattern.0.resolved());
        let settings = json!([
            request.verb,
            request.table,
            request.options,
            request.columns,
            request.encrypt_footer,
            request.envelope
        ]);
        self.keyed_hash(&json!([source.to_string(), source.path(), settings, split, keys]))
    }
}
