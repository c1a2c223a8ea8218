//! The rules, one to a file. Each turns values into the integers that get permuted, and back.

mod aes;
mod batch;
mod bucket;
pub mod checked;
pub mod date;
mod fake;
mod fpe;
mod hash;
mod integer;
mod options;
mod pattern;
mod prefix;
mod redact;
mod symbols;
mod text;

use std::sync::Arc;

use serde_json::{Map, Value};

pub use aes::Aes;
pub use batch::{BATCH_ROWS, Batch, Faults};
pub use options::Options;

use crate::error::suggestion;
use crate::key::{Key, Keyring};
use crate::{Cells, Error, Result};
use arrowmask_cipher::{Direction, Hmac};

type Build = fn(&mut Setup) -> Result<Action>;

const RULES: &[(&str, Build)] = &[
    ("integer", integer::build),
    ("text", text::build_text),
    ("phone", text::build_phone),
    ("email", text::build_email),
    ("card", checked::card::build),
    ("iban", checked::iban::build),
    ("uuid", checked::uuid::build),
    ("ip", checked::ip::build),
    ("date", date::permute::build),
    ("date_shift", date::shift::build),
    ("pattern", pattern::build),
    ("prefix", prefix::build),
    ("fpe", fpe::build),
    ("aes", aes::build),
    ("hash", hash::build),
    ("fake", fake::build),
    ("redact", redact::build),
    ("bucket", bucket::build),
    ("null", |_| Ok(Action::Null)),
    ("keep", |_| Ok(Action::Keep)),
    ("drop", |_| Ok(Action::Drop)),
];

/// A rule with its options checked and its keys derived.
pub struct Rule {
    pub name: &'static str,
    pub action: Action,
    /// The column whose clear value tweaks each row.
    pub context: Option<String>,
    /// Identifies the key and everything else that decides the results.
    pub stamp: String,
    /// The options that build this rule again with no policy around it.
    pub spec: Map<String, Value>,
}

pub enum Action {
    Keep,
    Drop,
    Null,
    /// Encrypts values of any type into cells of bytes.
    Encrypt(Box<Aes>),
    /// Replaces values with others of the same type.
    Replace(Box<dyn Replace>),
}

/// What a rule does to a column, in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Keep,
    Drop,
    Change,
}

/// What a rule needs in order to replace values.
pub trait Replace: Send + Sync {
    /// Replaces text, or values of another type spelt as text.
    fn text(&self, direction: Direction, batch: &mut Batch) -> Result<()>;

    fn also(&self) -> Also<'_> {
        Also::Nothing
    }

    /// How many values `text` could have become, itself among them.
    fn possibilities(&self, _text: &str) -> f64 {
        f64::INFINITY
    }

    fn reversal(&self) -> Reversal {
        Reversal::Exact
    }

    /// Whether the results must be those of other software, so that nothing may be added to them.
    fn is_standard(&self) -> bool {
        false
    }
}

/// What a rule takes besides text.
#[derive(Clone, Copy)]
pub enum Also<'a> {
    Nothing,
    /// Whole numbers of any type, which it keeps within that type.
    Integers(&'a dyn ReplaceNumbers),
    /// Dates and timestamps, as nanoseconds from 1970.
    Moments(&'a dyn ReplaceNumbers),
    /// Sixteen bytes, which it is given in hexadecimal.
    UuidBytes,
    /// Any scalar, which becomes text.
    AnythingAsText,
}

/// What unmasking gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reversal {
    Exact,
    /// The same value in another spelling.
    Respelt,
    /// Nothing: the rule is one-way, and unmasking leaves its results as they are.
    Never,
}

pub trait ReplaceNumbers: Send + Sync {
    fn numbers(
        &self,
        direction: Direction,
        values: &mut [i128],
        contexts: Option<&Cells>,
        faults: &mut Faults,
    );

    /// Whether it also takes fractions, rounded down.
    fn rounds_down(&self) -> bool {
        false
    }
}

impl Rule {
    /// Builds a rule from its name, or from a table of `rule` and options. `policy` may supply
    /// `cipher` and `scope`.
    pub fn new(
        spec: &Value,
        policy: Option<&Map<String, Value>>,
        keys: &mut Keyring,
    ) -> Result<Self> {
        let named;
        let table = match spec {
            Value::Object(table) => table,
            Value::String(_) => {
                named = Map::from_iter([("rule".to_owned(), spec.clone())]);
                &named
            }
            _ => {
                return Err(Error::policy(
                    "a rule is a name, or a table with \"rule\" and options",
                ));
            }
        };
        let mut options = Options::new(table, policy);
        let name = options
            .text("rule")?
            .ok_or_else(|| Error::policy("a table of options needs \"rule\", the rule's name"))?;
        let Some(&(name, build)) = RULES.iter().find(|(known, _)| *known == name) else {
            let mut hint = suggestion(name, Self::names());
            if hint.is_empty() {
                hint = format!("; the rules are {}", Self::names().collect::<Vec<_>>().join(", "));
            }
            return Err(Error::policy(format!("there is no rule {name:?}{hint}")));
        };
        let mut setup = Setup { options, keys, key: None, context: None };
        let action = build(&mut setup)?;
        setup.options.finish(&format!("the {name} rule"))?;
        Ok(Self {
            name,
            action,
            stamp: setup.stamp(),
            spec: setup.options.read,
            context: setup.context,
        })
    }

    pub fn keep() -> Arc<Self> {
        Arc::new(Self {
            name: "keep",
            action: Action::Keep,
            context: None,
            stamp: String::new(),
            spec: Map::from_iter([("rule".into(), "keep".into())]),
        })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        RULES.iter().map(|(name, _)| *name)
    }

    pub fn reversal(&self) -> Reversal {
        match &self.action {
            Action::Keep | Action::Encrypt(_) => Reversal::Exact,
            Action::Drop | Action::Null => Reversal::Never,
            Action::Replace(rule) => rule.reversal(),
        }
    }

    pub fn also(&self) -> Also<'_> {
        if let Action::Replace(rule) = &self.action { rule.also() } else { Also::Nothing }
    }

    pub fn effect(&self, direction: Direction) -> Effect {
        match self.action {
            Action::Keep => Effect::Keep,
            Action::Drop => Effect::Drop,
            _ if direction == Direction::Unmask && self.reversal() == Reversal::Never => {
                Effect::Keep
            }
            _ => Effect::Change,
        }
    }

    /// Whether equal input always gives equal output.
    pub fn is_deterministic(&self) -> bool {
        !matches!(&self.action, Action::Encrypt(aes) if !aes.deterministic)
    }
}

/// What a rule is built from.
pub struct Setup<'a> {
    options: Options<'a>,
    keys: &'a mut Keyring,
    key: Option<Key>,
    context: Option<String>,
}

impl Setup<'_> {
    /// The rule's own key, or else the policy's.
    fn key(&mut self) -> Result<Key> {
        let key = match self.options.text("key")? {
            Some(reference) if !self.keys.is_stand_in => self.keys.key(reference)?,
            _ => self.keys.default.clone().ok_or_else(|| {
                Error::key("this rule needs a key; pass one, or name one as key = \"env:MASK_KEY\"")
            })?,
        };
        self.options.resolved.remove("key");
        Ok(self.key.insert(key).clone())
    }

    fn allow_context(&mut self) -> Result<()> {
        self.context = self.options.text("context")?.map(str::to_owned);
        // The column's name does not affect results.
        self.options.resolved.entry("context").and_modify(|name| *name = true.into());
        Ok(())
    }

    fn stamp(&self) -> String {
        let subkey = self.key.as_ref().map(|key| key.subkey::<32>(&["stamp"])).unwrap_or_default();
        let rule = serde_json::to_vec(&self.options.resolved).expect("options came from JSON");
        hex::encode(&Hmac::new(&subkey).tags(&Cells::from_iter([rule]))[0][..8])
    }
}

fn replace(rule: impl Replace + 'static) -> Result<Action> {
    Ok(Action::Replace(Box::new(rule)))
}

#[inline]
fn push_character(output: &mut Vec<u8>, character: char) {
    if character.is_ascii() {
        output.push(character as u8);
    } else {
        character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| output.push(byte));
    }
}
