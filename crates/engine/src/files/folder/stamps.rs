//! Checks a source's files against the stamps in its manifests, and works out those of the output.

use std::collections::BTreeSet;

use arrowmask_core::policy::TablePolicy;
use arrowmask_core::policy::names::fold;
use arrowmask_core::rules::Effect;
use arrowmask_core::stamps::{Stamp, Stamps};
use arrowmask_core::{Direction, Error, Result};
use arrowmask_storage::envelope::Keys;

use super::manifest::{MANIFEST, Manifest, TableStamps, manifests_above, unfinished};
use crate::dataset::Unit;
use crate::files::listing::Listing;
use crate::job::Masking;

/// Also notes in each unit which revision of the manifest lists its source.
pub fn restamp(
    masking: &Masking,
    listing: &Listing,
    keys: &Keys,
    units: &mut [Unit],
) -> Result<TableStamps> {
    let above = manifests_above(&listing.base, keys)?;
    let mut within = Vec::new();
    for name in &listing.notes {
        if let Some(folder) = name.strip_suffix(MANIFEST) {
            within.push((folder, Manifest::read(&listing.base.join(name), keys)?));
        }
    }
    within.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));

    let (mut stamps, mut seen) = (TableStamps::new(), BTreeSet::new());
    for unit in units {
        let (file, table) = (&unit.part.name, &unit.table);
        let held = match within.iter().find(|(folder, _)| file.starts_with(folder)) {
            Some((folder, manifest)) if manifest.files.contains_key(&file[folder.len()..]) => {
                Some(manifest)
            }
            Some(_) => {
                let cause = "its folder's manifest does not list it, so another job wrote it; move it out of the folder";
                return Err(Error::data(cause).in_file(listing.base.join(file)));
            }
            None => {
                let lists = |(path, manifest): &&(String, Manifest)| {
                    manifest.files.contains_key(format!("{path}{file}").trim_end_matches('/'))
                };
                above.iter().find(lists).map(|(_, manifest)| manifest)
            }
        };
        unit.is_first_revision = held.is_some_and(|manifest| manifest.revision == 1);
        if !seen.insert((table.clone(), held.map(std::ptr::from_ref))) {
            continue;
        }
        let here = |error: Error| error.in_file(&listing.base);
        if listing.is_folder && held.is_some_and(|manifest| !manifest.complete) {
            return Err(here(unfinished()));
        }
        let after = after(masking, table, held.and_then(|manifest| manifest.stamps_of(table)))
            .map_err(here)?;
        if stamps
            .insert(table.clone(), after.clone())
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

/// A table's stamps once the job has run.
fn after(masking: &Masking, table: &str, held: Option<&Stamps>) -> Result<Stamps> {
    let (policy, direction) = (masking.policy.table(table)?, masking.direction);
    let new: Option<&TablePolicy> = match (&masking.rekeyed, direction) {
        (Some(rekeyed), _) => Some(rekeyed.table(table)?),
        (None, Direction::Mask) => Some(policy),
        (None, Direction::Unmask) => None,
    };
    let mut stamps = held.cloned().unwrap_or_default();
    let entries = policy.entries().iter().enumerate();
    for (position, entry) in
        entries.filter(|(_, entry)| entry.rule.effect(direction) == Effect::Change)
    {
        // Names that differ in their case alone go by their own spelling.
        let is_listed = |name: &String| held.is_some_and(|held| held.0.contains_key(name));
        let is_exact =
            policy.has_twin(entry) && (direction == Direction::Mask || is_listed(&entry.name));
        let name = if is_exact { entry.name.clone() } else { fold(&entry.name) };
        let own = held.and_then(|held| held.0.get(&name));
        Stamp::check(own, &entry.rule, direction).map_err(|error| error.in_column(&entry.name))?;
        if direction == Direction::Unmask && held.is_some() && own.is_none() {
            let cause =
                "the folder's manifest says that it was not masked; use the policy that masked it";
            return Err(Error::key(cause).in_column(&entry.name));
        }
        stamps.set(
            &name,
            new.map(|new| Stamp {
                stamp: new.entries()[position].rule.stamp.clone(),
                original: None,
            }),
        );
    }
    Ok(stamps)
}
