//! Finds the country code of a phone number.

use crate::rules::symbols::Symbol;

pub struct CountryCode {
    pub end: usize,
    /// Where a three-digit code would end. Unlike `end`, this depends on the shape alone.
    pub latest_end: usize,
}

pub fn country_code(text: &str) -> Option<CountryCode> {
    let mut symbols = text.char_indices().filter(|&(_, character)| Symbol::of(character).is_some());
    let mut next_digit =
        || symbols.next().and_then(|(at, character)| Some((at, character.to_digit(10)?)));
    let digits = [next_digit()?, next_digit()?, next_digit()?];
    // No code under ITU-T E.164 is the beginning of another.
    let length = match 10 * digits[0].1 + digits[1].1 {
        10..=19 | 70..=79 => 1,
        20
        | 27
        | 30..=34
        | 36
        | 39..=41
        | 43..=49
        | 51..=58
        | 60..=66
        | 81
        | 82
        | 84
        | 86
        | 90..=95
        | 98 => 2,
        _ => 3,
    };
    text[..digits[0].0]
        .contains('+')
        .then(|| CountryCode { end: digits[length - 1].0 + 1, latest_end: digits[2].0 + 1 })
}
