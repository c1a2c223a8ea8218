//! Which columns are likely to be joined. Their names decide: small integers overlap everywhere.

use arrowmask_core::rules::Rule;
use foldhash::HashMap;

use arrowmask_core::detect::hints::words;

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
    if !name.last().is_some_and(is_key_word) && !name.first().is_some_and(is_key_word) {
        return None;
    }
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
    // For each subject: its first column, its table's own key, and that by the last word of its name.
    let (mut firsts, mut owners, mut owners_by_word) =
        (HashMap::default(), HashMap::default(), HashMap::default());
    for (place, subject, is_own) in &keys {
        firsts.entry(&subject[..]).or_insert(*place);
        if *is_own {
            owners.entry(&subject[..]).or_insert(*place);
            owners_by_word.entry((&subject[..], last_word(*place))).or_insert(*place);
        }
    }
    let mut candidates = Vec::new();
    for (from, name, is_own) in &keys {
        // billing_customer_id points at a customer too.
        let mut endings = (0..name.len().max(1)).map(|start| &name[start..]);
        let owner = endings.find_map(|subject| {
            let owner = owners_by_word.get(&(subject, last_word(*from))).or(owners.get(subject));
            Some((*owner?, subject))
        });
        let first = Some((firsts[&name[..]], &name[..])).filter(|(to, _)| to.0 != from.0);
        if let Some((to, subject)) =
            owner.or(first).filter(|(to, _)| to != from && !(*is_own && to.0 == from.0))
        {
            candidates.push(Candidate { from: *from, to, subject: subject.join("_") });
        }
    }
    candidates
}

/// Whether equal values stay equal under the two rules. `None` keeps them.
pub fn survive(one: Option<&Rule>, other: Option<&Rule>) -> bool {
    let identity =
        |rule: Option<&Rule>| rule.map(|rule| (rule.stamp.clone(), rule.spec.get("key").cloned()));
    identity(one) == identity(other) && one.is_none_or(|rule| rule.properties.deterministic)
}
