//! Which columns are likely to be joined. Their names decide: small integers overlap everywhere.

use super::scan::words;

/// A column, as the position of its table and its own position there.
pub type Place = (usize, usize);

/// A column that points at another in some table.
pub struct Candidate {
    pub from: Place,
    pub to: Place,
    /// A name for what the two identify.
    pub subject: String,
}

const KEY_WORDS: &[&str] = &[
    "id", "key", "no", "nr", "num", "number", "code", "uuid", "guid", "ref", "sk", "fk", "pk",
    "nummer", "numero", "codigo",
];
/// Columns of these kinds identify someone well enough to join on.
const NATURAL_KEYS: &[&str] = &["email", "ssn", "iban", "username", "login", "sku", "vin"];
/// What points at another row of its own table.
const RELATIVES: &[&str] = &["parent", "manager", "supervisor", "referrer", "previous", "next"];

fn singular(word: &str) -> String {
    match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if word.ends_with("sses") => word[..word.len() - 2].to_owned(),
        None => {
            word.strip_suffix('s').filter(|stem| !stem.ends_with('s')).unwrap_or(word).to_owned()
        }
    }
}

/// What a key column identifies, and whether that is its own table's rows. `customer_id`,
/// `id_customer` and the `id` of `customers` all give `customer`.
fn subject(table: &str, path: &str) -> Option<(Vec<String>, bool)> {
    let own: Vec<String> = words(table.rsplit('.').next().unwrap_or_default())
        .iter()
        .filter(|word| !matches!(word.as_str(), "dim" | "fact" | "tbl"))
        .map(|word| singular(word))
        .collect();
    let mut name = words(path);
    if let Some(stem) = name
        .last()
        .and_then(|last| last.strip_suffix("id"))
        .filter(|stem| stem.len() > 3 && !matches!(*stem, "inval" | "unpa" | "prepa" | "hybr"))
        .map(str::to_owned)
    {
        name.splice(name.len() - 1.., [stem, "id".to_owned()]);
    }
    let is_key_word = |word: &String| KEY_WORDS.contains(&word.as_str());
    if let Some(natural) = name
        .iter()
        .find(|word| NATURAL_KEYS.contains(&word.as_str()))
        .filter(|_| !name.last().is_some_and(is_key_word))
    {
        return Some((vec![natural.clone()], false));
    }
    (name.last().is_some_and(is_key_word) || name.first().is_some_and(is_key_word)).then_some(())?;
    let named: Vec<String> =
        name.iter().filter(|word| !is_key_word(word)).map(|word| singular(word)).collect();
    match named.as_slice() {
        [] => Some((own, true)),
        [relative] if RELATIVES.contains(&relative.as_str()) => Some((own, false)),
        _ => Some((named.clone(), named == own)),
    }
}

/// `tables` are names with their columns' paths.
pub fn candidates(tables: &[(&str, Vec<&str>)]) -> Vec<Candidate> {
    let places = tables.iter().enumerate().flat_map(|(table, (name, paths))| {
        paths.iter().enumerate().map(move |(column, path)| ((table, column), subject(name, path)))
    });
    let keys: Vec<(Place, Vec<String>, bool)> = places
        .filter_map(|(place, subject)| subject.map(|(words, is_own)| (place, words, is_own)))
        .collect();
    let last_word = |(table, column): Place| words(tables[table].1[column]).pop();
    let mut candidates = Vec::new();
    for (from, name, is_own) in &keys {
        // Its table's own key, or failing one, the first column with the same subject. billing_customer_id counts too.
        let owners = keys.iter().filter(|(_, other, is_own)| {
            *is_own && name.ends_with(other) && (!other.is_empty() || name.is_empty())
        });
        let owner = owners.min_by_key(|(to, other, _)| {
            (usize::MAX - other.len(), last_word(*to) != last_word(*from))
        });
        let target = owner.or_else(|| {
            keys.iter().find(|(to, other, _)| other == name && to.0 != from.0 && to < from)
        });
        if let Some((to, subject, _)) =
            target.filter(|(to, ..)| to != from && !(*is_own && to.0 == from.0))
        {
            candidates.push(Candidate { from: *from, to: *to, subject: subject.join("_") });
        }
    }
    candidates
}
