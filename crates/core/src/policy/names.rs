//! How the names in a policy are compared. Letter case and outer spaces count only to break a tie.

use foldhash::HashMap;

/// A path as it is compared. An XML attribute's `@` may be left out.
pub fn fold(path: &str) -> String {
    let names: Vec<&str> =
        path.split('.').map(|name| name.trim().trim_start_matches('@')).collect();
    names.join(".").to_lowercase()
}

/// Whether `path` is `outer` or lies below it.
pub fn is_within(path: &str, outer: &str) -> bool {
    fold(path)
        .strip_prefix(&fold(outer))
        .is_some_and(|below| below.is_empty() || below.starts_with('.'))
}

/// The paths that `path` lies below, and itself.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('.').map(|(dot, _)| &path[..dot]).chain([path])
}

/// A list of names, for looking many up.
#[derive(Clone, Default)]
pub struct Names(HashMap<String, Vec<(usize, String)>>);

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        let mut all = Self::default();
        for (position, name) in names.into_iter().enumerate() {
            all.0.entry(fold(name)).or_default().push((position, name.to_owned()));
        }
        all
    }
}

impl Names {
    /// The positions of all that match `wanted`, each with whether it does so exactly.
    pub fn matches(&self, wanted: &str) -> impl Iterator<Item = (usize, bool)> {
        let found = self.0.get(&fold(wanted)).into_iter().flatten();
        found.map(move |(position, name)| (*position, name == wanted))
    }

    /// The position of the exact match, or else of the first.
    pub fn position(&self, wanted: &str) -> Option<usize> {
        let best = self.matches(wanted).min_by_key(|(_, is_exact)| !is_exact);
        best.map(|(position, _)| position)
    }
}

/// Whether two names differ, punctuation aside, by at most a slip, or two in a long name.
pub fn is_slip_for(entry: &str, column: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let (entry, column) = (letters(entry), letters(column));
    let slips = if entry.chars().count() < 8 { 1 } else { 2 };
    column.len() <= entry.len() + 4 * slips && strsim::osa_distance(&entry, &column) <= slips
}
