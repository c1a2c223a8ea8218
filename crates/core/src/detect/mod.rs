//! What values and names look like.

pub mod hints;
pub mod names;
pub mod values;

use serde::{Deserialize, Serialize};

/// A kind of data.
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

/// Each kind, with its word in `hints.txt` and what its values are called.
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
    pub const FORMS: [Self; 7] =
        [Self::Email, Self::Iban, Self::Card, Self::Ip, Self::Phone, Self::Identifier, Self::Uuid];

    pub fn named(word: &str) -> Option<Self> {
        KINDS.iter().find(|(_, own, _)| *own == word).map(|(kind, ..)| *kind)
    }

    pub fn plural(self) -> &'static str {
        KINDS.iter().find(|(kind, ..)| *kind == self).map_or("", |(.., plural)| plural)
    }

    pub fn is_sensitive(self) -> bool {
        !matches!(self, Self::Label | Self::Category | Self::Measure)
    }
}
