//! `text`, `phone` and `email`: letter for letter and digit for digit.

mod email;
mod kept;
mod phone;

use unicode_normalization::UnicodeNormalization;

pub use kept::{Kept, Structure, is_roomy};

use super::symbols::{Alphabet, Family, possibilities};
use super::{Action, Batch, Replace, Reversal, Setup, push_character, replace};
use crate::{Error, Result};
use arrowmask_cipher::Direction;

pub(super) fn build_text(setup: &mut Setup) -> Result<Action> {
    let (family, alphabet) = family_and_alphabet(setup)?;
    let text = Text { alphabet, ..Text::new(family, Structure::None, setup)? };
    if text.ascii && text.alphabet.is_some() {
        return Err(Error::policy("\"ascii\" and \"alphabet\" cannot be combined"));
    }
    replace(text)
}

pub(super) fn build_phone(setup: &mut Setup) -> Result<Action> {
    let structure =
        if setup.options.flag("keep_country")? { Structure::CountryCode } else { Structure::None };
    replace(Text::new(Family::new("text", setup)?, structure, setup)?)
}

pub(super) fn build_email(setup: &mut Setup) -> Result<Action> {
    let keep_domain = setup.options.flag("keep_domain")?;
    replace(Text::new(Family::new("text", setup)?, Structure::Address { keep_domain }, setup)?)
}

/// Reads the option `alphabet`, on which the family depends.
pub(super) fn family_and_alphabet(setup: &mut Setup) -> Result<(Family, Option<Alphabet>)> {
    let alphabet = setup.options.text("alphabet")?;
    let name = alphabet.map_or("text".to_owned(), |alphabet| format!("text:{alphabet}"));
    Ok((Family::new(&name, setup)?, alphabet.map(Alphabet::new).transpose()?))
}

struct Text {
    family: Family,
    kept: Kept,
    ascii: bool,
    alphabet: Option<Alphabet>,
}

impl Text {
    fn new(family: Family, structure: Structure, setup: &mut Setup) -> Result<Self> {
        let kept = Kept::new(structure, &mut setup.options)?;
        let ascii = setup.options.flag("ascii")?;
        setup.properties.keeps_length = !ascii;
        Ok(Self { family, kept, ascii, alphabet: None })
    }
}

impl Replace for Text {
    fn reversal(&self) -> Reversal {
        if self.ascii { Reversal::Respelt } else { Reversal::Exact }
    }

    fn possibilities(&self, text: &str) -> f64 {
        possibilities(
            &text[self.kept.masked_span(text, self.alphabet.as_ref())],
            self.alphabet.as_ref(),
        )
    }

    fn text(&self, direction: Direction, batch: &mut Batch) -> Result<()> {
        if self.ascii && direction == Direction::Mask && !batch.cells.bytes.is_ascii() {
            batch.rewrite(|_, text, output| transliterate(text, output));
        }
        let alphabet = self.alphabet.as_ref();
        self.family.permute_spans(direction, batch, alphabet, |_, text| {
            self.kept.masked_span(text, alphabet)
        });
        Ok(())
    }
}

fn transliterate(text: &str, output: &mut Vec<u8>) {
    for character in text.nfkc() {
        match deunicode::deunicode_char(character).filter(|_| !character.is_ascii()) {
            Some(spelling) => output.extend_from_slice(spelling.as_bytes()),
            None => push_character(output, character),
        }
    }
}
