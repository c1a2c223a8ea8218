//! `redact`: a value, or all but its ends, is struck out.

use super::symbols::Symbol;
use super::text::{Kept, Structure};
use super::{AcceptedTypes, Action, Batch, Replace, Reversal, Setup, push_character, replace};
use crate::Result;
use arrowmask_cipher::Direction;

pub(super) fn build(setup: &mut Setup) -> Result<Action> {
    let kept = Kept::new(Structure::None, &mut setup.options)?;
    let with =
        setup.options.or("with", if kept.is_nothing() { "***" } else { "*" }, "text", |with| {
            with.as_str()
        })?;
    replace(Redact { kept, with: with.to_owned() })
}

struct Redact {
    kept: Kept,
    /// What stands for the whole value or, if some is kept, for each other letter and digit.
    with: String,
}

impl Replace for Redact {
    fn reversal(&self) -> Reversal {
        Reversal::Never
    }

    fn accepts(&self) -> AcceptedTypes<'_> {
        AcceptedTypes::AnythingAsText
    }

    fn text(&self, _: Direction, batch: &mut Batch) -> Result<()> {
        let strike = |output: &mut Vec<u8>| self.with.bytes().for_each(|byte| output.push(byte));
        if self.kept.is_nothing() {
            batch.rewrite_bytes(|_, value, output| {
                output.extend_from_slice(if value.is_empty() {
                    value
                } else {
                    self.with.as_bytes()
                });
                Ok(())
            });
            return Ok(());
        }
        batch.rewrite(|_, text, output| {
            let struck = self.kept.masked_span(text, None);
            output.extend_from_slice(&text.as_bytes()[..struck.start]);
            for character in text[struck.clone()].chars() {
                if Symbol::of(character).is_some() {
                    strike(output)
                } else {
                    push_character(output, character)
                }
            }
            output.extend_from_slice(&text.as_bytes()[struck.end..]);
        });
        Ok(())
    }
}
