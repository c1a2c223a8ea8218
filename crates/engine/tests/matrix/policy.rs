//! Generated policies, and a plain model of what they do that shares no code with the binder.

use arrowmask_core::key::Keyring;
use arrowmask_core::{Key, Policy};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::schema::{CONTEXT, Field, Kind, SECRET, join, paths};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Keep,
    Drop,
    Null,
    Integer,
    Text,
    Hash,
    Redact,
    Aes,
    /// `aes`, with this column as its context.
    Tied(&'static str),
}

const FOR_TEXT: [Rule; 5] = [Rule::Text, Rule::Hash, Rule::Redact, Rule::Aes, Rule::Tied(CONTEXT)];

impl Rule {
    pub fn removes(self) -> bool {
        matches!(self, Self::Drop | Self::Null)
    }

    pub fn is_one_way(self) -> bool {
        matches!(self, Self::Hash | Self::Redact)
    }

    fn masks(self) -> bool {
        !matches!(self, Self::Keep | Self::Drop)
    }

    fn spec(self) -> Value {
        match self {
            Self::Aes => json!({"rule": "aes", "deterministic": true}),
            Self::Tied(context) => {
                json!({"rule": "aes", "deterministic": true, "context": context})
            }
            _ => format!("{self:?}").to_lowercase().into(),
        }
    }
}

#[derive(Clone)]
pub struct Model {
    /// The entries for the fields of records.
    pub entries: Vec<(String, Rule)>,
    /// `None` makes an unmentioned field an error.
    pub others: Option<Rule>,
    pub file_names: Option<Rule>,
    /// The rule for the attribute of an XML file's root.
    pub root_attribute: Rule,
    pub keeps_metadata: bool,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Model {
    /// A policy that fits `fields`.
    pub fn generate(rng: &mut Rng, fields: &[Field]) -> Self {
        let mut model = Self {
            entries: Vec::new(),
            others: pick(rng, &[None, None, Some(Rule::Keep), Some(Rule::Drop)]),
            file_names: pick(rng, &[None, Some(Rule::Keep), Some(Rule::Text), Some(Rule::Hash)]),
            root_attribute: pick(rng, &[Rule::Keep, Rule::Drop, Rule::Text]),
            keeps_metadata: rng.u8(0..4) == 0,
        };
        model.cover(rng, "", fields);
        model
    }

    fn cover(&mut self, rng: &mut Rng, parent: &str, fields: &[Field]) {
        for Field { name, kind } in fields {
            let path = join(parent, name);
            let is_struct = matches!(kind.element(), Kind::Struct(_));
            let may_be_left_out = is_struct || self.rule(&path).is_some();
            let rule = match path.as_str() {
                CONTEXT => Some(pick(rng, &[Rule::Keep, Rule::Integer])),
                SECRET => Some(pick(rng, &FOR_TEXT)),
                _ if may_be_left_out && rng.bool() => None,
                _ => Some(fitting_rule(rng, kind)),
            };
            self.entries.extend(rule.map(|rule| (path.clone(), rule)));
            if let Kind::Struct(inner) = kind.element() {
                self.cover(rng, &path, inner);
            }
            let keys = join(&path, "$key");
            if kind.has_keys() && (self.rule(&keys).is_none() || is_struct || rng.bool()) {
                let rule = pick(rng, &[Rule::Keep, Rule::Text, Rule::Hash]);
                self.entries
                    .push((keys, if self.drops_all(&path, kind) { Rule::Drop } else { rule }));
            }
        }
    }

    /// A map's keys cannot stay without any of its values.
    fn drops_all(&self, path: &str, kind: &Kind) -> bool {
        match kind.element() {
            Kind::Struct(inner) => {
                inner.iter().all(|field| self.drops_all(&join(path, &field.name), &field.kind))
            }
            _ => self.rule(path) == Some(Rule::Drop),
        }
    }

    pub fn entry(&self, path: &str) -> Option<Rule> {
        let mut entries = self.entries.iter();
        entries.find(|(name, _)| name.eq_ignore_ascii_case(path)).map(|(_, rule)| *rule)
    }

    pub fn has_entries_below(&self, path: &str) -> bool {
        let prefix = format!("{path}.").to_lowercase();
        self.entries.iter().any(|(name, _)| name.to_lowercase().starts_with(&prefix))
    }

    fn nearest_entry(&self, path: &str) -> Option<Rule> {
        self.entry(path).or_else(|| self.nearest_entry(path.rsplit_once('.')?.0))
    }

    /// What becomes of the values at `path`, unless the policy does not say.
    pub fn rule(&self, path: &str) -> Option<Rule> {
        let nearest = self.nearest_entry(path);
        let Some(map) = path.strip_suffix(".$key").filter(|_| self.entry(path).is_none()) else {
            return nearest.or(self.others);
        };
        match nearest {
            // A rule for a map is for its values. Keeping or dropping it covers its keys too.
            Some(rule) if !rule.masks() => nearest,
            None if !self.has_entries_below(map) => self.others,
            // Dropping the keys would drop values that the policy asks for.
            _ => self.others.filter(|others| *others == Rule::Keep),
        }
    }

    /// Whether a table with these fields is to be masked, and not refused.
    pub fn fits(&self, fields: &[Field]) -> bool {
        let (mut names, mut leaves) = (Vec::new(), Vec::new());
        for (path, kind) in paths("", fields) {
            if kind.has_keys() {
                leaves.push(join(&path, "$key"));
            }
            if !matches!(kind.element(), Kind::Struct(_)) {
                leaves.push(path.clone());
            }
            names.push(path);
        }
        let keys = leaves.iter().filter(|leaf| leaf.ends_with("$key"));
        names.extend(keys.cloned());

        let is_used = |(entry, rule): &(String, Rule)| match names
            .iter()
            .filter(|name| name.eq_ignore_ascii_case(entry))
            .count()
        {
            0 => false,
            1 => true,
            _ => *rule != Rule::Keep || self.others == Some(Rule::Keep),
        };
        let is_settled = |leaf: &String| match self.rule(leaf) {
            Some(Rule::Tied(context)) => {
                context == CONTEXT && self.rule(context) != Some(Rule::Drop)
            }
            rule => rule.is_some(),
        };
        self.entries.iter().all(is_used) && leaves.iter().all(is_settled)
    }

    pub fn spec(&self) -> Value {
        let outside = [("$file", self.file_names), ("/rows.author", Some(self.root_attribute))];
        let outside = outside.into_iter().filter_map(|(name, rule)| Some((name, rule?)));
        let (mut columns, mut keep) = (Map::new(), Vec::new());
        for (name, rule) in self.entries.iter().map(|(name, rule)| (&**name, *rule)).chain(outside)
        {
            if rule == Rule::Keep {
                keep.push(name);
            } else {
                columns.insert(name.to_owned(), rule.spec());
            }
        }
        json!({
            "columns": columns,
            "keep": keep,
            "others": self.others.map_or("error".into(), Rule::spec),
            "keep_metadata": if self.keeps_metadata { vec!["remark"] } else { Vec::new() },
        })
    }

    pub fn build(&self) -> Policy {
        let key = Key::from_bytes(&[7; 32]).unwrap();
        Policy::new(self.spec(), Keyring::with_default(Some(key))).unwrap()
    }
}

/// Rules for text stay off integers, which CSV and XML hold as text and the other formats do not.
fn fitting_rule(rng: &mut Rng, kind: &Kind) -> Rule {
    let has_integers = kind.contains(&|inner| matches!(inner, Kind::Integer));
    let has_text = kind.contains(&|inner| matches!(inner, Kind::Text));
    match rng.u8(0..10) {
        0..2 => Rule::Keep,
        2 => Rule::Drop,
        3 => Rule::Null,
        _ if !has_integers => pick(rng, &FOR_TEXT),
        _ if !has_text => Rule::Integer,
        _ => Rule::Keep,
    }
}
