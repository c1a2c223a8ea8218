//! The file that lets a folder job resume, and stops it from mixing keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Job, Task};
use crate::files::encryption::{Keys, Opener};
use crate::files::listing::Listing;
use arrowmask_core::policy::Stamps;
use arrowmask_core::{Error, ErrorKind, Result};
use arrowmask_storage::store::{Location, unless_outage};

/// A masked folder keeps its manifest. Spark ignores names that start with an underscore.
pub const MANIFEST: &str = "_arrowmask.json";
/// Other jobs have one only while they are unfinished.
pub const UNFINISHED: &str = "_arrowmask_unfinished.json";
pub const IN_PLACE: &str = "_arrowmask_in_place.json";

/// By table; a policy with no sections has the one table "".
type TableStamps = BTreeMap<String, Stamps>;

/// It holds no name of the source's, since folder names may be clear values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// A hash of all that decides the output.
    pub job: String,
    pub complete: bool,
    pub stamps: TableStamps,
    /// Each output file, with the version of its source.
    pub files: BTreeMap<String, String>,
    /// The files that were there before, each with its version then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaces: BTreeMap<String, String>,
}

pub fn unfinished() -> Error {
    Error::data("the job that wrote this folder did not finish; run it again")
}

/// Refuses a folder that has only some of its files so far.
pub fn check_finished(listing: &Listing, keys: &Keys) -> Result<()> {
    let is_near = |note: &&String| {
        let folder = note.trim_end_matches(|character| character != '/');
        listing.files.iter().any(|file| file.name.starts_with(folder))
    };
    for name in listing.notes.iter().filter(is_near) {
        let is_incomplete = name.ends_with(MANIFEST)
            && Manifest::read_if_sound(&listing.base.join(name), keys)?
                .is_some_and(|manifest| !manifest.complete);
        if is_incomplete || name.ends_with(UNFINISHED) {
            return Err(unfinished().in_file(&listing.base));
        }
    }
    Ok(())
}

impl Manifest {
    pub fn new(job: String, files: BTreeMap<String, String>) -> Self {
        Self { format: 1, job, files, ..Self::default() }
    }

    /// A masked folder may have been encrypted since, manifest and all.
    pub fn read(location: &Location, keys: &Keys) -> Result<Self> {
        let (input, _) = Opener { keys, location }.contents(location.open()?)?;
        let manifest = serde_json::from_slice(&input.read(0..input.size)?)
            .ok()
            .filter(|manifest: &Self| manifest.format == 1);
        manifest.ok_or_else(|| {
            Error::data("the manifest is damaged, or a newer arrowmask wrote it").in_file(location)
        })
    }

    /// `None` if it is damaged or locked. A failure to fetch it is still an error.
    pub fn read_if_sound(location: &Location, keys: &Keys) -> Result<Option<Self>> {
        match Self::read(location, keys) {
            Err(error) if error.kind == ErrorKind::Storage => Err(error.in_file(location)),
            other => Ok(other.ok()),
        }
    }

    pub fn write(&self, location: &Location) -> Result<()> {
        location.write(&serde_json::to_vec_pretty(self).map_err(std::io::Error::from)?)
    }

    /// A folder may have been masked with a section of the policy, and be unmasked with the whole.
    fn stamps_of(&self, table: &str) -> Option<&Stamps> {
        let is_sole = self.stamps.len() == 1 && (table.is_empty() || self.stamps.contains_key(""));
        self.stamps.get(table).or(self.stamps.values().next().filter(|_| is_sole))
    }
}

impl Job {
    /// The manifests of the folders above `location`, nearest first, each with the path from there.
    fn manifests_above(&self, location: &Location) -> Result<Vec<(String, Manifest)>> {
        let (mut found, mut below, mut path) = (Vec::new(), location.resolved(), String::new());
        while let Some(folder) = below.parent() {
            path = format!("{}/{path}", below.name());
            let manifest = folder.join(MANIFEST);
            if unless_outage(manifest.file()).map_err(|error| error.in_file(&manifest))?.is_some() {
                found.push((path.clone(), Manifest::read(&manifest, &self.keys)?));
            }
            below = folder;
        }
        Ok(found)
    }

    /// Refuses to write one file into a masked folder, whose manifest would then speak for it.
    pub(super) fn check_single_target(&self, target: &Location) -> Result<()> {
        let covers = |(path, manifest): &(String, Manifest)| {
            let path = path.trim_end_matches('/');
            !path.contains('/') || manifest.files.contains_key(path)
        };
        if matches!(self.task, Task::Rows(_)) && self.manifests_above(target)?.iter().any(covers) {
            return Err(Error::policy("it lies in a folder that one job masked as a whole; choose another DST, or mask the folder again").in_file(target));
        }
        Ok(())
    }

    /// Checks each file, given with its table, against the manifest that lists it. Gives the output's stamps.
    pub(super) fn restamp<'a>(
        &self,
        listing: &Listing,
        files: impl Iterator<Item = (&'a str, &'a Option<String>)>,
    ) -> Result<TableStamps> {
        let Task::Rows(treatment) = &self.task else { return Ok(TableStamps::new()) };
        let above = self.manifests_above(&listing.base)?;
        let mut within = Vec::new();
        for name in &listing.notes {
            if let Some(folder) = name.strip_suffix(MANIFEST) {
                within.push((folder, Manifest::read(&listing.base.join(name), &self.keys)?));
            }
        }
        within.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));

        let (mut stamps, mut seen) = (TableStamps::new(), BTreeSet::new());
        for (file, table) in files {
            let held = match within.iter().find(|(folder, _)| file.starts_with(folder)) {
                Some((folder, manifest)) if manifest.files.contains_key(&file[folder.len()..]) => {
                    Some(manifest)
                }
                Some(_) => {
                    return Err(Error::data("its folder's manifest does not list it, so another job wrote it; move it out of the folder").in_file(listing.base.join(file)));
                }
                None => above
                    .iter()
                    .find(|(path, manifest)| {
                        manifest.files.contains_key(format!("{path}{file}").trim_end_matches('/'))
                    })
                    .map(|(_, manifest)| manifest),
            };
            if !seen.insert((table, held.map(std::ptr::from_ref))) {
                continue;
            }
            let here = |error: Error| error.in_file(&listing.base);
            if listing.is_folder && held.is_some_and(|manifest| !manifest.complete) {
                return Err(here(unfinished()));
            }
            let name = table.clone().unwrap_or_default();
            let own = held.and_then(|manifest| manifest.stamps_of(&name));
            let after = treatment.for_table(table.as_deref())?.restamp(own).map_err(here)?;
            if stamps
                .insert(name, after.clone())
                .is_some_and(|other| !other.0.keys().eq(after.0.keys()))
            {
                return Err(here(Error::data(
                    "its parts were masked in different ways; take them one at a time",
                )));
            }
        }
        stamps.retain(|_, table| !table.0.is_empty());
        Ok(stamps)
    }
}
