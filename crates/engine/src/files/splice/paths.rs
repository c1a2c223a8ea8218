//! The policy's verdict on each field of a format that has no schema, decided when it first appears.

use foldhash::HashMap;

use super::Slots;
use crate::files::Treatment;
use arrowmask_core::policy::{Columns, Others, Usage};
use arrowmask_core::rules::Effect;
use arrowmask_core::{Error, Result};

/// Objects that are used as maps have no end of names.
const REMEMBERED: usize = 50_000;

/// What to do with the value at some path.
#[derive(Clone, Copy)]
pub struct Place {
    pub effect: Effect,
    /// The entry that applies here, which is also its slot.
    pub entry: Option<usize>,
    /// Set where entries lie below, so that names inside matter.
    node: Option<usize>,
    /// The context that this field is.
    pub context: Option<usize>,
    /// The entry for `$key`, which makes an object a map whose names are values.
    pub keys: Option<usize>,
}

impl Place {
    /// Whether everything inside shares this place's fate.
    pub fn is_whole(&self) -> bool {
        self.node.is_none()
    }
}

struct Node {
    path: String,
    children: HashMap<Vec<u8>, Place>,
}

pub struct Paths<'a> {
    treatment: &'a Treatment,
    slots: &'a Slots,
    nodes: Vec<Node>,
    usage: Usage,
    contexts_seen: Vec<bool>,
}

impl<'a> Paths<'a> {
    pub fn new(treatment: &'a Treatment, slots: &'a Slots) -> Self {
        let nodes = vec![Node { path: String::new(), children: HashMap::default() }];
        Self {
            treatment,
            slots,
            nodes,
            usage: Usage::default(),
            contexts_seen: vec![false; slots.contexts.len()],
        }
    }

    pub fn columns(&self) -> &'a Columns {
        self.treatment.columns()
    }

    pub fn effect(&self, entry: usize) -> Effect {
        self.columns().entries()[entry].rule.effect(self.treatment.direction())
    }

    pub fn has_contexts(&self) -> bool {
        !self.contexts_seen.is_empty()
    }

    /// A record.
    pub fn root(&self) -> Place {
        Place { effect: Effect::Keep, entry: None, node: Some(0), context: None, keys: None }
    }

    /// The field `name` of `parent`. The policy may know it by any of the `spellings` of that name.
    #[inline]
    pub fn child(
        &mut self,
        parent: Place,
        name: &[u8],
        spellings: impl FnOnce() -> Result<Vec<String>>,
    ) -> Result<Place> {
        let Some(node) = parent.node else { return Ok(Place { context: None, ..parent }) };
        match self.nodes[node].children.get(name) {
            Some(place) => Ok(*place),
            None => Ok(self.first_sight(parent, node, name, &spellings()?)),
        }
    }

    fn first_sight(
        &mut self,
        parent: Place,
        node: usize,
        name: &[u8],
        spellings: &[String],
    ) -> Place {
        let columns = self.columns();
        let paths = spellings.iter().map(|name| {
            if node == 0 { name.clone() } else { format!("{}.{name}", self.nodes[node].path) }
        });
        let known = paths
            .clone()
            .find(|path| columns.find(path).is_some() || columns.has_entries_below(path));
        let path = known.or_else(|| paths.clone().next()).unwrap_or_default();
        let own = columns.find(&path);
        self.usage.used.extend(own);
        let entry = own.or(parent.entry);
        let effect = match entry {
            Some(entry) => self.effect(entry),
            None if columns.others == Others::Drop => Effect::Drop,
            None => Effect::Keep,
        };
        let context =
            spellings.iter().filter(|_| node == 0).find_map(|name| self.slots.context_named(name));
        context.into_iter().for_each(|context| self.contexts_seen[context] = true);
        let keys = columns.find(&format!("{path}.$key"));
        self.usage.used.extend(keys);
        let mut place = Place { effect, entry, node: None, context, keys };
        if columns.has_entries_below(&path) {
            place.node = Some(self.nodes.len());
            self.nodes.push(Node { path, children: HashMap::default() });
        } else if entry.is_none() && self.usage.unmentioned.len() < 1000 {
            self.usage.unmentioned.push(path);
        }
        if place.node.is_some() || self.nodes[node].children.len() < REMEMBERED {
            self.nodes[node].children.insert(name.to_vec(), place);
        }
        place
    }

    /// Fails if a field has appeared that the policy has to mention and does not.
    #[inline]
    pub fn check_mentioned(&self) -> Result<()> {
        match self.usage.unmentioned.as_slice() {
            [first, rest @ ..] if self.columns().others == Others::Error => {
                let mut error = Usage::unmentioned_error(first, rest);
                let unused = self.usage.missing(self.columns(), self.treatment.direction());
                error.message += &arrowmask_core::error::suggestion(
                    first,
                    unused.map(|entry| entry.name.as_str()),
                )
                .replace("did you mean", "is it meant by");
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Fails if a plain value lies where the policy mentions only fields below.
    #[inline]
    pub fn check_scalar(&self, place: Place) -> Result<()> {
        match place.node {
            Some(node) if place.entry.is_none() && self.columns().others == Others::Error => {
                Err(Usage::unmentioned_error(&self.nodes[node].path, &[]))
            }
            _ => Ok(()),
        }
    }

    /// Checks, once every field has been seen, that the policy's own all appeared.
    pub fn finish(&self, records: usize, excuse_missing: bool) -> Result<()> {
        let is_empty = records == 0 && self.usage.unmentioned.is_empty();
        // Where unmentioned fields are errors, a misspelt name cannot let a value through.
        if is_empty || excuse_missing && self.columns().others == Others::Error {
            return self.check_mentioned();
        }
        self.usage.check(self.columns(), self.treatment.direction())?;
        match self.contexts_seen.iter().position(|seen| !seen) {
            Some(context) => Err(Error::policy(
                "a rule names it as its context, but the data has no such column",
            )
            .in_column(&self.slots.contexts[context].0)),
            None => Ok(()),
        }
    }
}
