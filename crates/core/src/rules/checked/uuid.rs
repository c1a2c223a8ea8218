//! `uuid`: identifiers, with their version and variant kept.

use super::{Checked, Format, Parsed};
use crate::rules::symbols::Family;
use crate::rules::{AcceptedTypes, Action, Setup, replace};
use crate::{Cells, Result};
use arrowmask_cipher::cells::{from_hex, to_hex};
use arrowmask_cipher::{Direction, Ranks};

pub(in crate::rules) fn build(setup: &mut Setup) -> Result<Action> {
    replace(Checked::new(Uuids(Family::new("uuid", setup)?), setup)?)
}

#[derive(Clone, Copy)]
pub struct Uuid {
    bits: u128,
    capitals: bool,
    /// Where its first digit stands, and whether there are hyphens.
    start: usize,
    hyphens: bool,
}

const GROUPS: [(usize, usize); 5] = [(0, 8), (8, 12), (12, 16), (16, 20), (20, 32)];

/// 32 hexadecimal digits in one case, plain or in five groups, with optional braces or `urn:uuid:`.
pub fn parse(text: &str) -> Option<Uuid> {
    let outer = text.trim_ascii();
    let braced = outer.strip_prefix('{').and_then(|inner| inner.strip_suffix('}'));
    let inner = braced.or(outer.strip_prefix("urn:uuid:")).unwrap_or(outer).as_bytes();
    let mut digits = [0; 32];
    match inner.len() {
        32 => digits.copy_from_slice(inner),
        36 if [8, 13, 18, 23].iter().all(|&at| inner[at] == b'-') => {
            GROUPS.iter().enumerate().for_each(|(gaps, &(start, end))| {
                digits[start..end].copy_from_slice(&inner[start + gaps..end + gaps])
            });
        }
        _ => return None,
    }
    let has = |range: std::ops::RangeInclusive<u8>| {
        digits.iter().fold(false, |any, digit| any | range.contains(digit))
    };
    let (capitals, are_hex) =
        (has(b'A'..=b'F'), digits.iter().fold(true, |all, digit| all & digit.is_ascii_hexdigit()));
    let bits = u128::from_be_bytes(from_hex(&digits));
    let start = inner.as_ptr().addr() - text.as_ptr().addr();
    (are_hex && !(capitals && has(b'a'..=b'f'))).then_some(Uuid {
        bits,
        capitals,
        start,
        hyphens: inner.len() == 36,
    })
}

/// A UUID with no letter has no case. It must stay so, and no other may become so.
fn has_letters(bits: u128) -> bool {
    bits & (bits << 1 | bits << 2) & (u128::MAX / 15 * 8) != 0
}

/// The bits that stay: the version, and the variant's two bits or, among digits, its whole digit.
fn kept_mask(has_letters: bool) -> u128 {
    0xf << 76 | if has_letters { 0xc << 60 } else { 0xf << 60 }
}

/// The places of the other digits, most significant first.
fn free_digits() -> impl DoubleEndedIterator<Item = u32> {
    (0..128).step_by(4).rev().filter(|shift| !matches!(shift, 60 | 76))
}

fn rank(bits: u128) -> (u128, u128) {
    if has_letters(bits) {
        return (bits >> 80 << 74 | (bits >> 64 & 0xfff) << 62 | bits & ((1 << 62) - 1), 1 << 122);
    }
    // The nil UUID is nobody's, and is left out.
    let gap = u128::from(bits & kept_mask(false) == 0);
    (
        free_digits().fold(0, |sum, shift| sum * 10 + (bits >> shift & 15)) - gap,
        10u128.pow(30) - gap,
    )
}

fn unrank(rank: u128, like: u128) -> u128 {
    let kept = like & kept_mask(has_letters(like));
    if has_letters(like) {
        return kept | rank >> 74 << 80 | (rank >> 62 & 0xfff) << 64 | rank & ((1 << 62) - 1);
    }
    free_digits()
        .rev()
        .fold((kept, rank + u128::from(kept == 0)), |(bits, rest), shift| {
            (bits | (rest % 10) << shift, rest / 10)
        })
        .0
}

struct Uuids(Family);

impl Format for Uuids {
    type Value = Uuid;

    fn accepts(&self) -> AcceptedTypes<'_> {
        AcceptedTypes::UuidBytes
    }

    fn parse(&self, text: &str, _: Option<&Uuid>) -> Parsed<Uuid> {
        parse(text).map_or(Parsed::Malformed, Parsed::Valid)
    }

    fn possibilities(&self, uuid: &Uuid) -> f64 {
        if uuid.bits == 0 { 1.0 } else { f64::INFINITY }
    }

    fn permute(&self, direction: Direction, uuids: &mut [Uuid], _: Option<&Cells>) {
        let mut walkers: Vec<(u128, &mut Uuid)> = uuids
            .iter_mut()
            .filter(|uuid| uuid.bits != 0)
            .map(|uuid| (rank(uuid.bits).0, uuid))
            .collect();
        while !walkers.is_empty() {
            let (mut ranks, mut messages) = (
                Ranks::with_capacity(walkers.len()),
                Cells::with_capacity(walkers.len(), 3 * walkers.len() + 16),
            );
            for (value, uuid) in &walkers {
                let kept = uuid.bits & kept_mask(has_letters(uuid.bits));
                ranks.push(*value, rank(uuid.bits).1);
                messages.push(&[
                    has_letters(uuid.bits).into(),
                    (kept >> 76) as u8,
                    (kept >> 60) as u8 & 15,
                ]);
            }
            self.0.permute(direction, &mut ranks, &messages);
            let mut images = ranks.values.into_iter();
            walkers.retain_mut(|(value, uuid)| {
                *value = images.next().unwrap_or_default();
                let bits = unrank(*value, uuid.bits);
                let has_arrived = has_letters(bits) == has_letters(uuid.bits);
                if has_arrived {
                    uuid.bits = bits;
                }
                !has_arrived
            });
        }
    }

    fn write(&self, uuid: &Uuid, original: &str, output: &mut Vec<u8>) -> Result<(), &'static str> {
        let mut digits = to_hex(&uuid.bits.to_be_bytes());
        let digits = digits.as_flattened_mut();
        if uuid.capitals {
            digits.make_ascii_uppercase();
        }
        let first = output.len() + uuid.start;
        output.extend_from_slice(original.as_bytes());
        for (gaps, &(start, end)) in GROUPS.iter().enumerate() {
            let at = first + if uuid.hyphens { gaps } else { 0 };
            output[at + start..at + end].copy_from_slice(&digits[start..end]);
        }
        Ok(())
    }
}
