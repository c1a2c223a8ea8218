//! One hash for all the spellings that formats and types give to one value.

use std::hash::BuildHasher;

use arrow_cast::parse::string_to_datetime;
use chrono::Utc;
use foldhash::quality::FixedState;

/// `is_code` says that the text is masked letter for letter, so that `1e2` is not `100`.
#[inline]
pub fn hash(hasher: &FixedState, text: &str, is_code: bool) -> u64 {
    if let [_, _, _, _, b'-', _, _, b'-', ..] = text.as_bytes()
        && let Ok(moment) = string_to_datetime(&Utc, text)
    {
        return hasher.hash_one((moment.timestamp(), moment.timestamp_subsec_nanos()));
    }
    match text.as_bytes() {
        [b'0'..=b'9' | b'-', ..] => match (!is_code).then(|| without_exponent(text)).flatten() {
            Some(number) => hasher.hash_one(&*number),
            None => hasher.hash_one(without_trailing_zeros(text)),
        },
        b"True" | b"TRUE" if !is_code => hasher.hash_one("true"),
        b"False" | b"FALSE" if !is_code => hasher.hash_one("false"),
        _ => hasher.hash_one(text),
    }
}

#[inline]
fn without_exponent(text: &str) -> Option<String> {
    // An exponent has a sign and up to three digits.
    text.bytes().rev().take(5).find(|byte| matches!(byte, b'e' | b'E'))?;
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number.to_string())
}

#[inline]
fn without_trailing_zeros(text: &str) -> &str {
    let is_fraction = text.ends_with('0')
        && text.len() < 48
        && text.split_once('.').is_some_and(|(whole, places)| {
            whole.bytes().chain(places.bytes()).all(|byte| byte.is_ascii_digit() || byte == b'-')
        });
    if is_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}
