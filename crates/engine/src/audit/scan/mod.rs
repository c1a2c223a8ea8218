//! `scan`: a first policy, from the columns' names and a sample of their values.

mod guess;
mod names;
mod toml;
mod values;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use guess::guess;
pub(super) use names::words;
pub(super) use values::sensitive_form;

use super::{Sample, joins, qualified};
use arrowmask_core::column::types::is_text;
use arrowmask_core::rules::Rule;
use arrowmask_core::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Secret,
    Email,
    Iban,
    Card,
    Ip,
    Phone,
    Birth,
    Age,
    Identifier,
    Login,
    Company,
    Postcode,
    Address,
    Place,
    Special,
    Pay,
    Person,
    Note,
    Uuid,
    Key,
    Label,
    Category,
    Measure,
}

/// Each kind, with its word in `names.txt` and what its values are called.
const KINDS: &[(Kind, &str, &str)] = &[
    (Kind::Secret, "secret", "passwords or tokens"),
    (Kind::Email, "email", "e-mail addresses"),
    (Kind::Iban, "iban", "bank account numbers"),
    (Kind::Card, "card", "card numbers"),
    (Kind::Ip, "ip", "IP addresses"),
    (Kind::Phone, "phone", "phone numbers"),
    (Kind::Birth, "birth", "dates of birth or death"),
    (Kind::Age, "age", "ages"),
    (Kind::Identifier, "identifier", "official or account numbers"),
    (Kind::Login, "login", "user names or links"),
    (Kind::Company, "company", "company names"),
    (Kind::Postcode, "postcode", "postcodes"),
    (Kind::Address, "address", "addresses"),
    (Kind::Place, "place", "coordinates"),
    (Kind::Special, "special", "a sensitive trait"),
    (Kind::Pay, "pay", "pay"),
    (Kind::Person, "person", "people's names"),
    (Kind::Note, "note", "free text"),
    (Kind::Uuid, "uuid", "UUIDs"),
    (Kind::Key, "key", "identifiers"),
    (Kind::Label, "label", "labels"),
    (Kind::Category, "category", "categories"),
    (Kind::Measure, "measure", "measurements"),
];

impl Kind {
    /// The kinds that a value's form can show.
    const FORMS: [Self; 7] =
        [Self::Email, Self::Iban, Self::Card, Self::Ip, Self::Phone, Self::Identifier, Self::Uuid];

    fn named(word: &str) -> Option<Self> {
        KINDS.iter().find(|(_, own, _)| *own == word).map(|(kind, ..)| *kind)
    }

    pub fn plural(self) -> &'static str {
        KINDS.iter().find(|(kind, ..)| *kind == self).map_or("", |(.., plural)| plural)
    }

    fn is_sensitive(self) -> bool {
        !matches!(self, Self::Label | Self::Category | Self::Measure)
    }
}

/// A proposed policy. It prints as commented TOML.
#[derive(Serialize)]
pub struct Draft {
    /// The rules that likely join keys share, by name.
    pub rules: Vec<(String, Value)>,
    pub columns: Vec<Proposal>,
}

#[derive(Serialize)]
pub struct Proposal {
    pub table: String,
    pub column: String,
    /// A rule, or the name of one in `rules`.
    pub rule: Value,
    pub reason: String,
}

pub fn scan(samples: &[Sample]) -> Result<Draft> {
    let columns = samples.iter().map(Sample::columns).collect::<Result<Vec<_>>>()?;
    if columns.iter().all(Vec::is_empty) {
        return Err(Error::data("the data is empty, so it has no columns to draft a policy for"));
    }
    let mut guesses: Vec<Vec<guess::Guess>> =
        columns.iter().map(|table| table.iter().map(guess).collect()).collect();

    // Columns that point at one another, directly or not, with a name for the group.
    let tables: Vec<(&str, Vec<&str>)> = samples
        .iter()
        .zip(&columns)
        .map(|(sample, columns)| {
            (&*sample.table, columns.iter().map(|column| &*column.path).collect())
        })
        .collect();
    let mut groups: Vec<(String, Vec<joins::Place>)> = Vec::new();
    for joins::Candidate { from, to, subject } in joins::candidates(&tables) {
        let (joined, apart): (Vec<_>, Vec<_>) = groups
            .into_iter()
            .partition(|(_, places)| places.contains(&from) || places.contains(&to));
        let mut places: Vec<_> =
            joined.into_iter().flat_map(|(_, places)| places).chain([to, from]).collect();
        places.sort_unstable();
        places.dedup();
        groups = apart.into_iter().chain([(subject, places)]).collect();
    }

    let mut rules: Vec<(String, Value)> = Vec::new();
    for (subject, places) in groups {
        let masked: Vec<&Value> = places
            .iter()
            .map(|&(table, column)| &guesses[table][column])
            .filter(|guess| !guess.is_kept())
            .map(|guess| &guess.rule)
            .collect();
        let Some(&first) = masked.first() else { continue };
        let all = |test: &dyn Fn(&super::sample::Values) -> bool| {
            places.iter().all(|&(table, column)| test(&columns[table][column]))
        };
        let rule: Value = if masked.len() == places.len()
            && masked.iter().all(|rule| *rule == first)
            && *first != "aes"
        {
            first.clone()
        } else if all(&|column| {
            column.data_type.is_integer()
                || is_text(&column.data_type) && column.iter().all(values::is_whole)
        }) {
            "integer".into()
        } else if all(&|column| is_text(&column.data_type) || column.data_type.is_null()) {
            masked
                .iter()
                .find(|rule| matches!(rule.as_str(), Some("uuid" | "email" | "iban")))
                .map_or("text".into(), |&rule| rule.clone())
        } else {
            // The one rule that gives equal results for equal values of any types.
            "hash".into()
        };
        let names = (1..).map(|number| {
            format!(
                "{}_key{}",
                if subject.is_empty() { "row" } else { &subject },
                if number > 1 { format!("_{number}") } else { String::new() }
            )
        });
        let name = names
            .into_iter()
            .find(|name| {
                rules.iter().all(|(taken, _)| taken != name)
                    && Rule::names().all(|taken| taken != name)
            })
            .unwrap_or_default();
        for &(table, column) in &places {
            let (other_table, other) = places
                .iter()
                .copied()
                .find(|&place| place != (table, column))
                .unwrap_or((table, column));
            let guess = &mut guesses[table][column];
            (guess.rule, guess.reason) = (
                name.as_str().into(),
                format!(
                    "a likely join key, with {}",
                    qualified(tables[other_table].0, tables[other_table].1[other])
                ),
            );
        }
        rules.push((name, rule));
    }

    let mut proposals: Vec<Proposal> = Vec::new();
    for ((table, paths), guesses) in tables.iter().zip(guesses) {
        for (path, guess) in paths.iter().zip(guesses) {
            // Two columns of one name share a rule, which must hide both.
            match proposals.iter_mut().find(|known| known.table == *table && known.column == *path)
            {
                Some(known) if known.rule == "keep" => {
                    (known.rule, known.reason) = (guess.rule, guess.reason)
                }
                Some(_) => {}
                None => proposals.push(Proposal {
                    table: (*table).to_owned(),
                    column: (*path).to_owned(),
                    rule: guess.rule,
                    reason: guess.reason,
                }),
            }
        }
    }
    Ok(Draft { rules, columns: proposals })
}
