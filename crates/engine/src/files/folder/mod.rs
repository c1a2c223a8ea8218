//! The transaction that every folder job runs in: claim the target, write, and mark it as whole.

mod manifest;
mod stamps;

use std::collections::{BTreeMap, BTreeSet};

use arrowmask_core::{Error, Result};
use arrowmask_storage::envelope::Keys;
use arrowmask_storage::pipeline::side_by_side;
use arrowmask_storage::store::{Listed, Location, exists_already};

pub use manifest::{
    IN_PLACE, MANIFEST, Manifest, UNFINISHED, check_finished, manifests_above, unfinished,
};
pub use stamps::restamp;

use super::listing::is_hidden;
use crate::dataset::Unit;

pub const SUCCESS: &str = "_SUCCESS";

pub struct Folder {
    pub manifest: Manifest,
    /// The name of the manifest.
    pub name: &'static str,
    /// What is in the target and must go before anything new appears beside it.
    pub stale: Vec<String>,
    pub marks_success: bool,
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
            MANIFEST => self.manifest.completed().write(&target.join(MANIFEST)),
            other => target.join(other).delete(),
        }
    }
}

/// A target folder, before a job has claimed it.
pub struct Unclaimed<'a> {
    pub target: &'a Location,
    pub keys: &'a Keys,
    pub overwrite: bool,
    pub may_resume: bool,
}

impl Unclaimed<'_> {
    /// The outputs that an unfinished run of this very job has left, and the files that must go.
    pub fn take_stock(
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
        let read = |name| Manifest::read_if_sound(&self.target.join(name), self.keys);
        let old = own_manifests.clone().next().map_or(Ok(None), read)?;
        let resumes = old
            .as_ref()
            .is_some_and(|old| old.job == manifest.job && !old.complete && self.may_resume);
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
        if !self.overwrite && in_the_way.iter().any(|file| !(resumes && was_ours(file))) {
            return Err(match &old {
                Some(old) if !old.complete && !resumes => Error::policy(
                    "it holds an unfinished job with another key, policy or options; rerun that one, or set `overwrite`",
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
