//! Finds the rule for a dotted path. Letter case and outer spaces count only to break a tie.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::error::suggestion;
use crate::rules::{Action, Rule};
use crate::{Error, Result};
use arrowmask_cipher::Direction;

/// What becomes of a column that the policy does not mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Error,
    Keep,
    Drop,
}

impl Others {
    pub(super) const CHOICES: &[(&str, Self)] =
        &[("error", Self::Error), ("keep", Self::Keep), ("drop", Self::Drop)];
}

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub rule: Arc<Rule>,
    /// Whether the data must have this column.
    pub required: bool,
    /// Whether it comes from the top level of a database's policy, and so is for any table that has it.
    pub shared: bool,
    /// The users and domains that may unmask it through the server.
    pub unmaskers: Vec<String>,
}

impl Entry {
    pub fn new(name: String, rule: Arc<Rule>) -> Self {
        // What lies outside an XML file's records is in no table made of them.
        Self { required: !name.starts_with('/'), name, rule, shared: false, unmaskers: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Columns {
    entries: Vec<Entry>,
    by_folded_name: HashMap<String, Vec<usize>>,
    /// Every path that has an entry somewhere below it.
    parents: HashSet<String>,
    pub others: Others,
}

/// A path as it is compared. An XML attribute's `@` may be left out.
pub fn fold(path: &str) -> String {
    path.split('.')
        .map(|name| name.trim().trim_start_matches('@'))
        .collect::<Vec<_>>()
        .join(".")
        .to_lowercase()
}

/// Whether `path` is `outer` or lies below it.
pub fn is_within(path: &str, outer: &str) -> bool {
    fold(path)
        .strip_prefix(&fold(outer))
        .is_some_and(|below| below.is_empty() || below.starts_with('.'))
}

impl Columns {
    pub fn new(entries: Vec<Entry>, others: Others) -> Self {
        let mut by_folded_name: HashMap<String, Vec<usize>> = HashMap::default();
        let mut parents = HashSet::default();
        for (index, entry) in entries.iter().enumerate() {
            let folded = fold(&entry.name);
            parents.extend(folded.match_indices('.').map(|(at, _)| folded[..at].to_owned()));
            by_folded_name.entry(folded).or_default().push(index);
        }
        Self { entries, by_folded_name, parents, others }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The position of the entry for exactly this path.
    pub fn find(&self, path: &str) -> Option<usize> {
        let candidates = self.by_folded_name.get(&fold(path))?;
        // Between spellings that are all inexact, the one that hides the values is the safe guess.
        let rank = |&index: &usize| {
            (
                self.entries[index].name != path,
                matches!(self.entries[index].rule.action, Action::Keep),
            )
        };
        candidates.iter().copied().min_by_key(rank)
    }

    /// The rule of the nearest entry at or above `path`. A map's keys have one only if it names them.
    pub fn rule_for(&self, path: &str) -> Option<&Rule> {
        let above = path.rmatch_indices('.').map(|(dot, _)| &path[..dot]);
        let mut rules = [path]
            .into_iter()
            .chain(above)
            .filter_map(|own| Some((own, &*self.entries[self.find(own)?].rule)));
        rules
            .next()
            .filter(|(own, rule)| {
                !path[own.len()..].contains(".$key") || matches!(rule.action, Action::Drop)
            })
            .map(|(_, rule)| rule)
    }

    pub fn has_entries_below(&self, path: &str) -> bool {
        self.parents.contains(&fold(path))
    }

    /// Whether masking needs the values of this top-level column.
    pub fn reads(&self, name: &str) -> bool {
        let changes =
            |index: usize| !matches!(self.entries[index].rule.action, Action::Keep | Action::Drop);
        self.find(name).is_some_and(changes)
            || self.has_entries_below(name)
            || self
                .entries
                .iter()
                .filter_map(|entry| entry.rule.context.as_deref())
                .any(|context| fold(context) == fold(name))
    }

    /// Refuses a column that would stay in clear only because a kept one has its name in another case.
    pub fn check_twins<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let all: HashSet<&str> = names.clone().collect();
        let is_twin = |name: &&str| {
            self.find(name).map(|index| &self.entries[index]).is_some_and(|entry| {
                matches!(entry.rule.action, Action::Keep)
                    && entry.name != *name
                    && all.contains(entry.name.as_str())
            })
        };
        let twin = names.into_iter().find(is_twin).filter(|_| self.others != Others::Keep);
        twin.map_or(Ok(()), |name| Err(Usage::unmentioned_error(name, &[])))
    }

    /// The position among `names` of a column that the policy refers to.
    pub fn position<'a>(
        wanted: &str,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<usize> {
        names
            .clone()
            .position(|name| name == wanted)
            .or_else(|| names.clone().position(|name| fold(name) == fold(wanted)))
    }
}

/// Whether two names differ, punctuation aside, by at most a slip, or two in a long name.
fn is_slip_for(entry: &str, column: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let (entry, column) = (letters(entry), letters(column));
    let slips = if entry.chars().count() < 8 { 1 } else { 2 };
    column.len() <= entry.len() + 4 * slips && strsim::osa_distance(&entry, &column) <= slips
}

/// Which entries the data has used, and which of its paths had none.
#[derive(Clone, Default)]
pub struct Usage {
    pub used: HashSet<usize>,
    pub unmentioned: Vec<String>,
}

impl Usage {
    /// The entries that the data should have had. Dropped columns are rightly gone when unmasking.
    pub fn missing<'a>(
        &self,
        columns: &'a Columns,
        direction: Direction,
    ) -> impl Iterator<Item = &'a Entry> {
        let gone = move |entry: &Entry| {
            direction == Direction::Unmask && matches!(entry.rule.action, Action::Drop)
        };
        let unused =
            columns.entries.iter().enumerate().filter(|(index, _)| !self.used.contains(index));
        // No table need have a shared entry, so only its likeness to a clear column shows a slip.
        let is_misspelt = move |entry: &Entry| {
            entry.shared
                && columns.others == Others::Keep
                && !matches!(entry.rule.action, Action::Keep)
                && self.unmentioned.iter().any(|name| is_slip_for(&entry.name, name))
        };
        unused
            .map(|(_, entry)| entry)
            .filter(move |entry| (entry.required || is_misspelt(entry)) && !gone(entry))
    }

    pub fn check(&self, columns: &Columns, direction: Direction) -> Result<()> {
        if let Some(entry) = self.missing(columns, direction).next() {
            let mut error = self.missing_error(&entry.name);
            if entry.shared {
                error.message +=
                    " If the two are different columns, list the data's under \"keep\"";
            }
            return Err(error);
        }
        match self.unmentioned.as_slice() {
            [first, rest @ ..] if columns.others == Others::Error => {
                Err(Self::unmentioned_error(first, rest))
            }
            _ => Ok(()),
        }
    }

    pub fn missing_error(&self, name: &str) -> Error {
        let mut hint = suggestion(name, self.unmentioned.iter().map(String::as_str));
        if hint.is_empty() {
            hint = "; correct its name or take it out of the policy".to_owned();
        }
        Error::policy(format!("the policy lists it, but the data has no such column{hint}"))
            .in_column(name)
    }

    pub fn unmentioned_error(first: &str, rest: &[String]) -> Error {
        let mut also: Vec<String> = rest.iter().take(20).map(|name| format!("{name:?}")).collect();
        if rest.len() > also.len() {
            also.push(format!("{} more", rest.len() - also.len()));
        }
        let also =
            if also.is_empty() { String::new() } else { format!(" (nor {})", also.join(", ")) };
        Error::policy(format!("the policy does not mention it{also}; give it a rule, list it under \"keep\", or set \"others\"")).in_column(first)
    }
}
