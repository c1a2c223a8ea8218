//! JSON: one record a line, an array of records, or a single document.

mod syntax;

use std::ops::Range;

pub use syntax::{unescape, write_string};

use super::names::{Position, SeenNames};
use super::{BYTE_ORDER_MARK, Detail, Kind, Scanned, Scanner, Syntax, Tape, Token};
use crate::binder::{Binder, FieldId};
use crate::limits::{MAX_DEPTH, too_deep};
use crate::rules::Effect;
use crate::{Error, Result};
use syntax::{literal_end, malformed, skip_space, string_end};

/// An object or array that has not been closed yet.
#[derive(Clone, Copy)]
struct Open {
    closer: u8,
    field: FieldId,
    position: Position,
    is_record: bool,
    /// It lies inside something that is dropped.
    is_dropped: bool,
    /// Nothing inside it is bound or reported.
    is_skipped: bool,
    has_members: bool,
    has_output: bool,
}

/// A member of an object or an item of an array, up to its scalar's end or its opening bracket.
struct Member {
    field: FieldId,
    position: Position,
    comma: Option<usize>,
    /// With its quotes.
    name: Option<Range<usize>>,
    value: Range<usize>,
    has_escapes: bool,
}

pub struct JsonScanner {
    /// A stack, and no recursion, so that a piece can end anywhere in a huge document.
    open: Vec<Open>,
    names: SeenNames,
    limit: Option<usize>,
}

/// Gives `Ok(None)` if the input ends before this part does.
macro_rules! whole {
    ($part:expr) => {
        match $part {
            Some(part) => part,
            None => return Ok(None),
        }
    };
}

impl JsonScanner {
    pub fn new(limit: Option<usize>) -> Self {
        Self { open: Vec::new(), names: SeenNames::default(), limit }
    }

    /// Takes a closing bracket or a member, and gives its end. Nothing is noted unless all of it is
    /// in the input.
    #[inline(always)]
    fn step(
        &mut self,
        input: &[u8],
        from: usize,
        is_last: bool,
        binder: &mut Binder,
        tape: &mut Tape,
    ) -> Result<Option<usize>> {
        let at = skip_space(input, from);
        let byte = *whole!(input.get(at));
        let Some(closed) = self.open.pop_if(|open| open.closer == byte) else {
            let member = whole!(self.read_member(input, at, is_last, binder)?);
            self.note(input, from, &member, binder, tape)?;
            return Ok(Some(member.value.end));
        };
        if closed.is_dropped {
            tape.remove(from..at + 1);
        }
        if closed.is_record {
            tape.end_record();
        } else if !closed.is_skipped && self.is_in_record() {
            tape.structure(Kind::Close, closed.field);
        }
        Ok(Some(at + 1))
    }

    #[inline(always)]
    fn read_member(
        &mut self,
        input: &[u8],
        mut at: usize,
        is_last: bool,
        binder: &mut Binder,
    ) -> Result<Option<Member>> {
        let mut member = Member {
            field: FieldId::ROOT,
            position: Position::START,
            comma: None,
            name: None,
            value: 0..0,
            has_escapes: false,
        };
        if let Some(&parent) = self.open.last() {
            (member.field, member.position) = (parent.field, parent.position);
            if parent.has_members {
                if input[at] != b',' {
                    return Err(malformed("a comma or a closing bracket"));
                }
                (member.comma, at) = (Some(at), skip_space(input, at + 1));
            }
            if parent.closer == b'}' {
                at = whole!(self.read_name(input, at, parent, &mut member, binder)?);
            }
        }
        let end = match *whole!(input.get(at)) {
            b'{' | b'[' => at + 1,
            b'"' => {
                let end;
                (end, member.has_escapes) = whole!(string_end(input, at)?);
                end
            }
            _ => whole!(literal_end(input, at, is_last)?),
        };
        member.value = at..end;
        Ok(Some(member))
    }

    /// Reads a name and its colon, and gives the start of the value.
    #[inline(always)]
    fn read_name(
        &mut self,
        input: &[u8],
        at: usize,
        parent: Open,
        member: &mut Member,
        binder: &mut Binder,
    ) -> Result<Option<usize>> {
        let expected = self.names.expected(parent.field, parent.position);
        let expected =
            expected.filter(|(name, ..)| !parent.is_skipped && input[at..].starts_with(name));
        let end = match expected {
            Some((name, ..)) => at + name.len(),
            None if *whole!(input.get(at)) != b'"' => return Err(malformed("a name in quotes")),
            None => whole!(string_end(input, at)?).0,
        };
        let colon = skip_space(input, end);
        if *whole!(input.get(colon)) != b':' {
            return Err(malformed("a colon"));
        }
        member.name = Some(at..end);
        if let Some((_, field, position)) = expected {
            (member.field, member.position) = (field, position);
        } else if !parent.is_skipped {
            (member.field, member.position) = self.bind(parent, &input[at..end], binder)?;
        }
        Ok(Some(skip_space(input, colon + 1)))
    }

    fn bind(
        &mut self,
        parent: Open,
        quoted: &[u8],
        binder: &mut Binder,
    ) -> Result<(FieldId, Position)> {
        if binder.field(parent.field).is_map {
            return Ok((binder.values(parent.field), parent.position));
        }
        self.names.find(parent.field, parent.position, quoted, || {
            let mut name = Vec::new();
            unescape(quoted, &mut name)?;
            Ok(binder.member(parent.field, &String::from_utf8_lossy(&name)))
        })
    }

    #[inline(always)]
    fn note(
        &mut self,
        input: &[u8],
        from: usize,
        member: &Member,
        binder: &mut Binder,
        tape: &mut Tape,
    ) -> Result<()> {
        let (token, is_in_record) = (&input[member.value.clone()], self.is_in_record());
        let nests = matches!(token[0], b'{' | b'[');
        if !is_in_record && token[0] != b'{' && !(token[0] == b'[' && self.open.is_empty()) {
            return Err(Error::data("a JSON record must be an object"));
        }
        let parent = self.open.last().copied();
        let mut is_skipped = parent.is_some_and(|parent| parent.is_skipped);
        let mut is_dropped = parent.is_some_and(|parent| parent.is_dropped);
        let is_null = matches!(token, b"null" | b"NaN");
        let id =
            if nests || is_null || is_skipped { member.field } else { binder.text(member.field) };
        // `#text` is the value of the object that it stands in.
        let is_own_text = member.name.is_some()
            && parent.is_some_and(|parent| parent.field == member.field)
            && !is_skipped;
        let keys = binder
            .field(id)
            .named_by
            .filter(|_| member.name.is_some() && !is_skipped && !is_own_text);
        let keys = keys.map(|keys| binder.text(keys));
        let field = binder.field(id);
        if !is_skipped {
            let is_name_dropped =
                keys.is_some_and(|keys| binder.field(keys).effect == Effect::Drop);
            is_dropped |= is_name_dropped
                || field.effect == Effect::Drop && !(field.has_entries_below && (nests || is_null));
            is_skipped = is_name_dropped && tape.detail != Detail::Values;
        }

        if let Some(parent) = self.open.last_mut() {
            match member.comma {
                _ if is_dropped => tape.remove(from..member.value.end),
                // The members before it were all dropped.
                Some(comma) if !parent.has_output => tape.remove(from..comma + 1),
                _ => {}
            }
            (parent.has_members, parent.position) = (true, member.position);
            parent.has_output |= !is_dropped;
        }
        let is_gone = is_dropped && tape.detail == Detail::Changes && field.inputs.is_empty();
        let is_wanted = !is_skipped && !is_gone;
        if let (Some(keys), Some(name), true) = (keys, member.name.clone(), is_wanted) {
            let has_escapes = input[name.clone()].contains(&b'\\');
            tape.value(
                Token::new(Kind::Key, keys, name).spelt(b'"', has_escapes),
                binder.field(keys),
            );
        }

        if nests {
            if self.open.len() > MAX_DEPTH {
                return Err(too_deep("JSON"));
            }
            is_skipped |= tape.skips_inside(field);
            if is_in_record && !is_skipped {
                tape.structure(if token[0] == b'{' { Kind::Object } else { Kind::Array }, id);
            }
            self.open.push(Open {
                closer: token[0] + 2,
                field: id,
                position: if is_in_record { member.position.inside() } else { Position::START },
                is_record: !is_in_record && token[0] == b'{',
                is_dropped,
                is_skipped,
                has_members: false,
                has_output: false,
            });
        } else if is_wanted && is_null {
            tape.null(id);
        } else if is_wanted {
            let (kind, quote) =
                if token[0] == b'"' { (Kind::Text, b'"') } else { (Kind::Literal, 0) };
            tape.value(
                Token::new(kind, id, member.value.clone()).spelt(quote, member.has_escapes),
                field,
            );
        }
        Ok(())
    }
}

impl Scanner for JsonScanner {
    fn scan(
        &mut self,
        input: &[u8],
        mut at: usize,
        pause: usize,
        is_last: bool,
        binder: &mut Binder,
        tape: &mut Tape,
    ) -> Result<Scanned> {
        if self.open.is_empty() && input[at..].starts_with(BYTE_ORDER_MARK) {
            at += BYTE_ORDER_MARK.len();
        }
        loop {
            let is_in_record = self.is_in_record();
            if !is_in_record {
                if self.open.is_empty() && is_last && skip_space(input, at) == input.len() {
                    return Ok(Scanned::Finished(input.len(), Vec::new()));
                }
                if self.limit.is_some_and(|limit| tape.rows() >= limit) {
                    let closing = if self.open.is_empty() { "\n" } else { "]\n" };
                    return Ok(Scanned::Finished(at, closing.into()));
                }
            }
            if tape.may_pause(at, pause, is_in_record) {
                return Ok(Scanned::Paused(at));
            }
            match self.step(input, at, is_last, binder, tape)? {
                Some(next) => at = next,
                None => return Ok(Scanned::NeedMoreInput(at)),
            }
        }
    }

    fn syntax(&self) -> Syntax {
        Syntax::Json
    }

    #[inline(always)]
    fn is_in_record(&self) -> bool {
        self.open.len() > 1 || self.open.first().is_some_and(|open| open.is_record)
    }
}
