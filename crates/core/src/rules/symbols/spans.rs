//! Permutes the symbols in one span of each cell, where they stand.

use std::ops::Range;

use super::ascii::AsciiWords;
use super::classes::CLASSES;
use super::{Alphabet, Family, Symbol, Words};
use crate::rules::{Batch, push_character};
use arrowmask_cipher::Direction;

/// A character's symbol: in `alphabet` if there is one, and otherwise in its class.
#[inline]
pub fn symbol(alphabet: Option<&Alphabet>, character: char) -> Option<Symbol> {
    match alphabet {
        Some(alphabet) => alphabet.symbol(character),
        None => Symbol::of(character),
    }
}

impl Family {
    /// `span` gives the bytes to mask, from a cell's position and text. The symbols around them tweak it.
    #[inline]
    pub fn permute_spans(
        &self,
        direction: Direction,
        batch: &mut Batch,
        alphabet: Option<&Alphabet>,
        span: impl Fn(usize, &str) -> Range<usize>,
    ) {
        let all_ascii = batch.cells.bytes.is_ascii();
        let (mut quick, mut others) = (AsciiWords::for_cells(&batch.cells), Vec::new());
        let (texts, faults) = batch.text();
        let is_foreign = |alphabet: &Alphabet, character| {
            alphabet.position(character).is_none() && Symbol::of(character).is_some()
        };
        let mut start = 0;
        for (index, text) in texts.iter().enumerate() {
            let masked = span(index, text);
            let word = Word { index, masked: start + masked.start..start + masked.end };
            start += text.len();
            match alphabet {
                None if (all_ascii || text.is_ascii()) && masked.len() <= AsciiWords::LONGEST => {
                    quick.push(word)
                }
                Some(alphabet) if text.chars().any(|character| is_foreign(alphabet, character)) => {
                    faults.add(
                        index,
                        "the value has a letter or digit outside \"alphabet\"; add it there",
                    )
                }
                _ => others.push(word),
            }
        }
        others.extend(quick.permute(self, direction, &mut batch.cells));
        if others.is_empty() {
            return;
        }

        let Some(alphabet) = alphabet else {
            let classes = &*CLASSES;
            let replacements =
                self.replacements(direction, batch, &others, move |c| classes.symbol(c));
            return overwrite(
                batch,
                replacements.map(move |(at, new)| (at, classes.character(new))),
            );
        };
        let replacements = self
            .replacements(direction, batch, &others, |character| alphabet.symbol(character))
            .map(|(at, new)| (at, alphabet.characters[new.index() as usize]));
        if alphabet.characters.windows(2).all(|pair| pair[0].len_utf8() == pair[1].len_utf8()) {
            return overwrite(batch, replacements);
        }
        let (mut replacements, mut start) = (replacements.peekable(), 0);
        batch.rewrite(|_, text, output| {
            for (at, old) in text.char_indices() {
                let new = replacements.next_if(|(place, _)| *place == start + at);
                push_character(output, new.map_or(old, |(_, new)| new));
            }
            start += text.len();
        });
    }

    /// The new symbols of `words`, each with its place among the batch's bytes.
    fn replacements<F: Fn(char) -> Option<Symbol> + Copy>(
        &self,
        direction: Direction,
        batch: &mut Batch,
        words: &[Word],
        symbol: F,
    ) -> impl Iterator<Item = (usize, Symbol)> + use<F> {
        let most = words.iter().map(|word| word.masked.len()).sum();
        let (mut runs, mut places) = (Words::with_capacity(most), Vec::with_capacity(most));
        let texts = batch.text().0;
        for Word { index, masked } in words {
            let (cell, text) = (texts.range(*index), texts.all());
            let kept = |range: Range<usize>| text[range].chars().filter_map(symbol);
            for (at, character) in text[masked.clone()].char_indices() {
                if let Some(symbol) = symbol(character) {
                    runs.symbols.push(symbol);
                    places.push(masked.start + at);
                }
            }
            runs.finish_word(&[], kept(cell.start..masked.start), kept(masked.end..cell.end));
        }
        runs.permute(self, direction);
        places.into_iter().zip(runs.symbols)
    }
}

/// A cell, and the bytes of the batch that are to be masked in it.
pub(super) struct Word {
    pub index: usize,
    pub masked: Range<usize>,
}

/// Puts characters in the places of others that are as long.
#[inline(never)]
fn overwrite(batch: &mut Batch, replacements: impl Iterator<Item = (usize, char)>) {
    let bytes = batch.cells.bytes.as_mut_slice();
    for (at, character) in replacements {
        character.encode_utf8(&mut bytes[at..]);
    }
}

/// How many values have the same shape as `text`.
pub fn possibilities(text: &str, alphabet: Option<&Alphabet>) -> f64 {
    text.chars()
        .filter_map(|character| symbol(alphabet, character))
        .map(|symbol| f64::from(symbol.size()))
        .product()
}
