//! `card`: payment card numbers, with their Luhn residue kept.

use std::ops::Range;

use super::{Checked, Compact, Format, Parsed};
use crate::rules::symbols::Family;
use crate::rules::text::{Kept, Structure};
use crate::rules::{Action, Setup, replace};
use crate::{Cells, Result};
use arrowmask_cipher::{Direction, Ranks};

pub type Number = Compact<19>;

pub(in crate::rules) fn build(setup: &mut Setup) -> Result<Action> {
    let card = Card {
        family: Family::new("card", setup)?,
        kept: Kept::new(Structure::None, &mut setup.options)?,
    };
    replace(Checked::new(card, setup)?)
}

/// Twelve to nineteen digits, with any punctuation.
pub fn parse(text: &str) -> Option<Number> {
    Compact::new(text)
        .filter(|digits: &Number| digits.len() >= 12 && digits.iter().all(u8::is_ascii_digit))
}

/// Zero for a valid number.
#[inline]
pub fn residue(digits: &[u8]) -> u8 {
    const DOUBLED: [u8; 16] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9, 0, 0, 0, 0, 0, 0];
    let pair = |pair: &[u8]| {
        (pair[pair.len() - 1] & 15)
            + if let [first, _] = pair { DOUBLED[usize::from(first & 15)] } else { 0 }
    };
    digits.rchunks(2).map(pair).sum::<u8>() % 10
}

struct Card {
    family: Family,
    kept: Kept,
}

impl Card {
    /// The digits that are permuted. The one after them is solved for.
    fn free(&self, length: usize) -> Range<usize> {
        let span = self.kept.first..length.saturating_sub(self.kept.last.saturating_add(1));
        if span.len() > 3 { span } else { 0..length - 1 }
    }
}

impl Format for Card {
    type Value = Number;

    fn parse(&self, text: &str, _: Option<&Number>) -> Parsed<Number> {
        parse(text).map_or(Parsed::Malformed, Parsed::Valid)
    }

    fn possibilities(&self, digits: &Number) -> f64 {
        10f64.powi(self.free(digits.len()).len() as i32)
    }

    fn permute(&self, direction: Direction, numbers: &mut [Number], _: Option<&Cells>) {
        let (mut ranks, mut messages) = (
            Ranks::with_capacity(numbers.len()),
            Cells::with_capacity(numbers.len(), 16 * numbers.len()),
        );
        for digits in numbers.iter() {
            let free = self.free(digits.len());
            let rank = digits[free.clone()]
                .iter()
                .fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
            ranks.push(rank.into(), 10u64.pow(free.len() as u32).into());
            messages.bytes.extend([residue(digits), digits.len() as u8, free.start as u8]);
            messages.bytes.extend(digits[..free.start].iter().chain(&digits[free.end + 1..]));
            messages.finish_cell();
        }
        self.family.permute(direction, &mut ranks, &messages);
        for ((digits, rank), message) in numbers.iter_mut().zip(ranks.values).zip(messages.iter()) {
            let (free, mut rank) = (self.free(digits.len()), rank as u64);
            for digit in digits[free.clone()].iter_mut().rev() {
                (*digit, rank) = (b'0' + (rank % 10) as u8, rank / 10);
            }
            digits[free.end] = b'0';
            let lacking = (10 + message[0] - residue(digits)) % 10;
            let is_doubled = (digits.len() - free.end).is_multiple_of(2);
            digits[free.end] += if is_doubled { lacking / 2 + 5 * (lacking % 2) } else { lacking };
        }
    }

    fn write(
        &self,
        digits: &Number,
        original: &str,
        output: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        digits.write(original, output)
    }
}
