//! The file that lets a folder job resume, and stops it from mixing keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::files::listing::Listing;
use crate::formats::Opener;
use arrowmask_core::stamps::Stamps;
use arrowmask_core::{Error, ErrorKind, Result};
use arrowmask_storage::envelope::Keys;
use arrowmask_storage::store::{Location, unless_outage};

/// A masked folder keeps its manifest. Spark ignores names that start with an underscore.
pub const MANIFEST: &str = "_arrowmask.json";
/// Other jobs have one only while they are unfinished.
pub const UNFINISHED: &str = "_arrowmask_unfinished.json";
pub const IN_PLACE: &str = "_arrowmask_in_place.json";

/// By table; a policy with no sections has the one table "".
pub type TableStamps = BTreeMap<String, Stamps>;

/// Nothing in it depends on the source but through the key: names, sizes and times all tell of values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// Which release wrote it. The first left this out, and took no partition for a context.
    #[serde(default = "first_revision")]
    pub revision: u32,
    /// A keyed hash of all that decides the output, until that is complete.
    pub job: String,
    pub complete: bool,
    pub stamps: TableStamps,
    /// Each output file, until the folder is complete with a keyed hash of its source's version.
    pub files: BTreeMap<String, String>,
    /// The files that were there before, each with its version then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaces: BTreeMap<String, String>,
}

const REVISION: u32 = 2;

fn first_revision() -> u32 {
    1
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
        Self { format: 1, revision: REVISION, job, files, ..Self::default() }
    }

    /// Without what it took to resume the job.
    pub fn completed(&self) -> Self {
        let files = self.files.keys().map(|name| (name.clone(), String::new())).collect();
        Self {
            complete: true,
            job: String::new(),
            files,
            replaces: BTreeMap::new(),
            ..self.clone()
        }
    }

    /// A masked folder may have been encrypted since, manifest and all.
    pub fn read(location: &Location, keys: &Keys) -> Result<Self> {
        let (input, _) = Opener { keys, location: location.clone() }.contents(location.open()?)?;
        let manifest = serde_json::from_slice(&input.read(0..input.size)?)
            .ok()
            .filter(|manifest: &Self| manifest.format == 1 && manifest.revision <= REVISION);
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
    pub fn stamps_of(&self, table: &str) -> Option<&Stamps> {
        let is_sole = self.stamps.len() == 1 && (table.is_empty() || self.stamps.contains_key(""));
        self.stamps.get(table).or(self.stamps.values().next().filter(|_| is_sole))
    }
}

/// The manifests of the folders above `location`, nearest first, each with the path from there.
pub fn manifests_above(location: &Location, keys: &Keys) -> Result<Vec<(String, Manifest)>> {
    let (mut found, mut below, mut path) = (Vec::new(), location.resolved(), String::new());
    while let Some(folder) = below.parent() {
        path = format!("{}/{path}", below.name());
        let manifest = folder.join(MANIFEST);
        if unless_outage(manifest.file()).map_err(|error| error.in_file(&manifest))?.is_some() {
            found.push((path.clone(), Manifest::read(&manifest, keys)?));
        }
        below = folder;
    }
    Ok(found)
}
