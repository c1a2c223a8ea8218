//! Remembers which field each name is, as the file spells it. Records mostly repeat their names in
//! one order, so the name that came next last time is tried first.

use foldhash::HashMap;

use crate::Result;
use crate::binder::FieldId;

/// Objects that are used as maps have no end of names.
const REMEMBERED: usize = 50_000;

/// A name below some parent, or the start of a parent.
#[derive(Clone, Copy, PartialEq)]
pub struct NameId(u32);

impl NameId {
    /// The start of a record. As a follower it means that there is none.
    pub const START: Self = Self(0);
}

struct Name {
    parent: FieldId,
    spelling: Box<[u8]>,
    field: FieldId,
    /// The name that last came after it, and the one that last came first inside it.
    follower: NameId,
    first_inside: NameId,
}

/// Where a scanner is among the members of an object or element.
#[derive(Clone, Copy)]
pub struct Position {
    name: NameId,
    is_inside: bool,
}

impl Position {
    pub const START: Self = Self { name: NameId::START, is_inside: true };

    /// The start of the member that this position is after.
    pub fn inside(self) -> Self {
        Self { is_inside: true, ..self }
    }
}

pub struct SeenNames {
    names: Vec<Name>,
    by_parent: HashMap<FieldId, HashMap<Box<[u8]>, NameId>>,
}

impl Default for SeenNames {
    fn default() -> Self {
        let start = Name {
            parent: FieldId::ROOT,
            spelling: Box::default(),
            field: FieldId::ROOT,
            follower: NameId::START,
            first_inside: NameId::START,
        };
        Self { names: vec![start], by_parent: HashMap::default() }
    }
}

impl SeenNames {
    /// The spelling and field of the name that is likely to come at `position`, and the position after it.
    #[inline(always)]
    pub fn expected(
        &self,
        parent: FieldId,
        position: Position,
    ) -> Option<(&[u8], FieldId, Position)> {
        let before = &self.names[position.name.0 as usize];
        let id = if position.is_inside { before.first_inside } else { before.follower };
        let name = &self.names[id.0 as usize];
        if id == NameId::START || name.parent != parent {
            return None;
        }
        Some((&name.spelling, name.field, Position { name: id, is_inside: false }))
    }

    /// The field that `spelling` names, and the position after it. `bind` is called for a new name.
    pub fn find(
        &mut self,
        parent: FieldId,
        position: Position,
        spelling: &[u8],
        bind: impl FnOnce() -> Result<FieldId>,
    ) -> Result<(FieldId, Position)> {
        let known = self.by_parent.entry(parent).or_default();
        let id = match known.get(spelling) {
            Some(&id) => id,
            None if self.names.len() > REMEMBERED || spelling.len() > 256 => {
                return Ok((bind()?, position));
            }
            None => {
                let (id, field) = (NameId(self.names.len() as u32), bind()?);
                known.insert(spelling.into(), id);
                self.names.push(Name {
                    parent,
                    spelling: spelling.into(),
                    field,
                    follower: NameId::START,
                    first_inside: NameId::START,
                });
                id
            }
        };
        let before = &mut self.names[position.name.0 as usize];
        *(if position.is_inside { &mut before.first_inside } else { &mut before.follower }) = id;
        Ok((self.names[id.0 as usize].field, Position { name: id, is_inside: false }))
    }
}
