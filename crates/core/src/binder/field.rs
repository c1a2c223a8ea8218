//! What the binder has decided for one field.

use std::sync::{Arc, OnceLock};

use crate::column::Leaf;
use crate::rules::{Effect, Rule};

/// A field, among those that one binder has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FieldId(pub(super) u32);

impl FieldId {
    /// The record itself.
    pub const ROOT: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone)]
pub struct Field {
    /// The name that a table gives it.
    pub name: String,
    /// As a policy spells it. A `*` stands for any name that is data.
    pub path: String,
    /// The rule of the nearest entry that covers it.
    pub rule: Option<Arc<Rule>>,
    /// What becomes of its values, but for those that an entry below covers.
    pub effect: Effect,
    pub has_entries_below: bool,
    /// The inputs of other rules that it serves as.
    pub inputs: Vec<usize>,
    /// Whether the policy says that the names inside it are the keys of a map.
    pub is_map: bool,
    /// If its name is data, the `$key` field that the name is a value of.
    pub named_by: Option<FieldId>,
    /// For a `$key` field, whether only the look of some names has made it one.
    pub is_guessed: bool,
    /// The field whose `#text` it is, or else itself.
    pub owner: FieldId,
    /// The position of that entry.
    pub entry: Option<usize>,
    /// The path of its `$key` field.
    pub(super) keys_path: String,
    /// Whether something above it has been reported as unmentioned.
    pub(super) is_accounted_for: bool,
    pub(super) text_leaf: OnceLock<Leaf>,
}

impl Field {
    /// Whether all that is inside it has its own effect.
    #[inline]
    pub fn is_whole(&self, effect: Effect) -> bool {
        self.effect == effect && !self.has_entries_below
    }

    /// What masks its text, once [`Binder::text`](super::Binder::text) has accepted it.
    pub fn text_leaf(&self) -> Option<&Leaf> {
        self.text_leaf.get()
    }

    /// Its rule, if that changes values.
    pub fn masking_rule(&self) -> Option<&Rule> {
        self.rule.as_deref().filter(|rule| rule.effect(crate::Direction::Mask) == Effect::Change)
    }
}
