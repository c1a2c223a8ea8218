//! `iban`: bank account numbers, with their country and the residues of their check digits kept.

use std::ops::Range;

use super::{Checked, Compact, Format, Parsed, walk};
use crate::rules::symbols::Family;
use crate::rules::{Action, Batch, Setup, replace};
use crate::{Cells, Result};
use arrowmask_cipher::Direction;

pub type Account = Compact<34>;

pub(in crate::rules) fn build(setup: &mut Setup) -> Result<Action> {
    replace(Checked::new(Iban(Family::new("iban", setup)?), setup)?)
}

/// Two letters, check digits from 02 to 98, and 11 to 30 more letters and digits.
pub fn parse(text: &str) -> Option<Account> {
    let has_head = |account: &Account| {
        account[..2].iter().all(u8::is_ascii_alphabetic)
            && account[2..4].iter().all(u8::is_ascii_digit)
    };
    Compact::new(text).filter(|account: &Account| {
        account.len() >= 15 && has_head(account) && (2..=98).contains(&number(&account[2..4]))
    })
}

fn number(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))
}

fn set_number(digits: &mut [u8], mut number: u32) {
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
}

/// The remainder of `start` followed by `text`, in which A counts as 10 and Z as 35.
#[inline]
fn mod_97(start: u32, text: &[u8]) -> u32 {
    let push = |sum: u64, &byte: &u8| {
        if byte <= b'9' {
            sum * 10 + u64::from(byte - b'0')
        } else {
            sum * 100 + u64::from((byte | 32) - b'a' + 10)
        }
    };
    text.chunks(8).fold(start, |sum, chunk| (chunk.iter().fold(sum.into(), push) % 97) as u32)
}

/// One for a valid number.
#[inline]
pub fn residue(account: &[u8]) -> u32 {
    mod_97(mod_97(0, &account[4..]), &account[..4])
}

type Expected = fn(&[u8]) -> Option<u32>;

/// A country's own check digits, inside an account number that is all digits.
struct National {
    place: Range<usize>,
    /// What they should be. Norway has numbers for which no digit will do.
    expected: Expected,
    /// How many leading digits name a bank that validators look up.
    bank: usize,
}

impl National {
    #[inline]
    fn of(account: &[u8]) -> Option<Self> {
        fn weighted(digits: &[u8], weights: &[u32]) -> u32 {
            (11 - digits
                .iter()
                .rev()
                .zip(weights.iter().rev())
                .map(|(digit, weight)| u32::from(digit - b'0') * weight)
                .sum::<u32>()
                % 11)
                % 11
        }
        fn spanish(digits: &[u8]) -> u32 {
            Some(weighted(digits, &[1, 2, 4, 8, 5, 10, 9, 7, 3, 6]))
                .filter(|&digit| digit < 10)
                .unwrap_or(1)
        }
        let length = account.len() - 4;
        let (place, expected, bank): (_, Expected, _) =
            match (&[account[0] & !32, account[1] & !32], length) {
                (b"BE", 12) => (10..12, |digits| Some((mod_97(0, &digits[..10]) + 96) % 97 + 1), 3),
                (b"ES", 20) => {
                    (8..10, |digits| Some(10 * spanish(&digits[..8]) + spanish(&digits[10..])), 0)
                }
                (b"NO", 11) => (
                    10..11,
                    |digits| {
                        Some(weighted(&digits[..10], &[5, 4, 3, 2, 7, 6, 5, 4, 3, 2]))
                            .filter(|&digit| digit < 10)
                    },
                    4,
                ),
                (b"FR" | b"MC", 23) => {
                    (21..23, |digits| Some(97 - mod_97(mod_97(0, &digits[..21]), b"00")), 0)
                }
                (b"BA", 16) | (b"ME" | b"RS", 18) | (b"MK" | b"SI", 15) | (b"PT", 21) => (
                    length - 2..length,
                    |digits| Some(98 - mod_97(mod_97(0, &digits[..digits.len() - 2]), b"00")),
                    0,
                ),
                _ => return None,
            };
        account[4..].iter().all(u8::is_ascii_digit).then_some(Self { place, expected, bank })
    }

    fn modulus(&self) -> u32 {
        10u32.pow(self.place.len() as u32)
    }
}

/// What is permuted: the country, the residue, how far the national digits are off, and the account
/// number with hyphens in their place.
const HEAD: usize = 6;

struct Iban(Family);

impl Format for Iban {
    type Value = Account;

    fn parse(&self, text: &str, _: Option<&Account>) -> Parsed<Account> {
        parse(text).map_or(Parsed::Malformed, Parsed::Valid)
    }

    fn permute(&self, direction: Direction, accounts: &mut [Account], _: Option<&Cells>) {
        let nationals: Vec<Option<National>> =
            accounts.iter().map(|account| National::of(account)).collect();
        let mut words = Batch {
            cells: Cells::with_capacity(accounts.len(), 36 * accounts.len()),
            ..Batch::default()
        };
        for (account, national) in accounts.iter().zip(&nationals) {
            let mut word = [b'0'; HEAD + 30];
            word[..2].copy_from_slice(&account[..2]);
            set_number(&mut word[2..4], residue(account));
            word[HEAD..account.len() + 2].copy_from_slice(&account[4..]);
            if let Some(national) = national {
                let (actual, expected) = (
                    number(&account[4..][national.place.clone()]),
                    (national.expected)(&account[4..]).unwrap_or(0),
                );
                set_number(
                    &mut word[4..HEAD],
                    (actual + national.modulus() - expected) % national.modulus(),
                );
                word[HEAD..][national.place.clone()].fill(b'-');
            }
            words.cells.push(&word[..account.len() + 2]);
        }

        let bank =
            |position: usize| nationals[position].as_ref().map_or(0, |national| national.bank);
        let step = |words: &mut Batch, positions: &[usize]| {
            self.0.permute_spans(direction, words, None, |index, word| {
                HEAD + bank(positions[index])..word.len()
            })
        };
        let is_as_solvable = |position: usize, word: &str| {
            let is_solvable =
                |national: &National, digits: &[u8]| (national.expected)(digits).is_some();
            nationals[position].as_ref().is_none_or(|national| {
                is_solvable(national, &word.as_bytes()[HEAD..])
                    == is_solvable(national, &accounts[position][4..])
            })
        };
        walk(&mut words, |_| usize::MAX, step, is_as_solvable);

        for ((account, national), word) in
            accounts.iter_mut().zip(&nationals).zip(words.cells.iter())
        {
            account[4..].copy_from_slice(&word[HEAD..]);
            if let Some(national) = national {
                let actual = ((national.expected)(&word[HEAD..]).unwrap_or(0)
                    + number(&word[4..HEAD]))
                    % national.modulus();
                set_number(&mut account[4..][national.place.clone()], actual);
            }
            account[2..4].fill(b'0');
            let check = (number(&word[2..4]) + 2 * 97 - 2 - residue(account)) % 97 + 2;
            set_number(&mut account[2..4], check);
        }
    }

    fn write(
        &self,
        account: &Account,
        original: &str,
        output: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        account.write(original, output)
    }
}
