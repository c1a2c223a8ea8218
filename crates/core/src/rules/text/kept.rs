//! Which part of a value stays in clear.

use std::ops::Range;

use super::{email, phone};
use crate::Result;
use crate::rules::Options;
use crate::rules::symbols::{Alphabet, symbol};
use arrowmask_cipher::Permutation;

/// A part of the value that is kept for what it means.
#[derive(Clone, Copy, PartialEq)]
pub enum Structure {
    None,
    CountryCode,
    Address { keep_domain: bool },
}

pub struct Kept {
    structure: Structure,
    pub first: usize,
    pub last: usize,
}

impl Kept {
    pub fn new(structure: Structure, options: &mut Options) -> Result<Self> {
        Ok(Self {
            structure,
            first: options.count("keep_first")?,
            last: options.count("keep_last")?,
        })
    }

    pub fn is_nothing(&self) -> bool {
        self.structure == Structure::None && self.first == 0 && self.last == 0
    }

    /// The bytes to mask. Masking must not change the answer, or unmasking would get another.
    #[inline(always)]
    pub fn masked_span(&self, text: &str, alphabet: Option<&Alphabet>) -> Range<usize> {
        if self.is_nothing() { 0..text.len() } else { self.find_span(text, alphabet) }
    }

    fn find_span(&self, text: &str, alphabet: Option<&Alphabet>) -> Range<usize> {
        let symbols = || {
            text.char_indices()
                .filter(|&(_, character)| symbol(alphabet, character).is_some())
                .map(|(at, _)| at)
        };
        let mut start =
            if self.first == 0 { 0 } else { symbols().nth(self.first).unwrap_or(text.len()) };
        let mut end = if self.last == 0 {
            text.len()
        } else {
            symbols().nth_back(self.last - 1).unwrap_or(0)
        };
        let mut latest_start = start;
        match self.structure {
            Structure::None => {}
            Structure::Address { keep_domain } => {
                end = end.min(email::kept_from(text, keep_domain))
            }
            Structure::CountryCode => {
                if let Some(code) = phone::country_code(text) {
                    (start, latest_start) = (start.max(code.end), start.max(code.latest_end));
                }
            }
        }
        if is_roomy(text.get(latest_start..end).unwrap_or_default(), alphabet) {
            start..end
        } else {
            0..text.len()
        }
    }
}

/// Whether `text` has so many possibilities that what stands beside it may stay in clear.
#[inline(always)]
pub fn is_roomy(text: &str, alphabet: Option<&Alphabet>) -> bool {
    let mut size = 1;
    for character in text.chars() {
        size *= symbol(alphabet, character).map_or(1, |symbol| u64::from(symbol.size()));
        if u128::from(size) > Permutation::SMALL {
            return true;
        }
    }
    false
}
