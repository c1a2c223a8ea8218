//! Which characters may stand in for which.

use std::num::NonZero;
use std::sync::LazyLock;

use crate::{Error, Result};

pub const DIGIT: u16 = 1;
pub const LETTER: u16 = 2;
pub const NONZERO_DIGIT: u16 = 3;
const ALPHABET: u16 = 4;

/// [`DIGIT`] and [`LETTER`], in the form of `classes.txt`.
const ASCII_CLASSES: [&str; 2] = ["1 digit 30-39", "2 letter 61-7A 41-5A"];

/// A character that gets masked: a member of a class, small or capital.
///
/// It fits a register. From the top: 15 bits of class, 1 of case, 24 of size and 24 of index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol(NonZero<u64>);

impl Symbol {
    /// No class has 2^20 members.
    pub const SIZE_BITS: u32 = 20;
    const FIELD: u64 = (1 << 24) - 1;

    #[inline(always)]
    pub fn new(class: u16, index: u32, size: u32) -> Self {
        Self::pack(class << 1, index, size)
    }

    #[inline(always)]
    fn pack(class_and_case: u16, index: u32, size: u32) -> Self {
        let bits = u64::from(class_and_case) << 48 | u64::from(size) << 24 | u64::from(index);
        Self(NonZero::new(bits).unwrap_or(NonZero::<u64>::MIN))
    }

    /// A member of a class that the rule defines.
    #[inline(always)]
    pub fn listed(index: u32, size: u32) -> Self {
        Self::new(ALPHABET, index, size)
    }

    /// `None` for the characters that stay put.
    #[inline(always)]
    pub fn of(character: char) -> Option<Self> {
        CLASSES.symbol(character)
    }

    #[inline(always)]
    fn class_and_case(self) -> u16 {
        (self.0.get() >> 48) as u16
    }

    #[inline(always)]
    pub fn class(self) -> u16 {
        self.class_and_case() >> 1
    }

    #[inline(always)]
    pub fn size(self) -> u32 {
        (self.0.get() >> 24 & Self::FIELD) as u32
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        (self.0.get() & Self::FIELD) as u32
    }

    /// Another member of the same class and case.
    #[inline(always)]
    pub fn with_index(self, index: u32) -> Self {
        Self::pack(self.class_and_case(), index, self.size())
    }
}

/// Consecutive code points that are consecutive members of a class.
#[derive(Clone, Copy)]
struct Run {
    first: u32,
    count: u32,
    symbol: Symbol,
}

/// The basic plane is looked up directly, and the others are searched.
pub struct Classes {
    basic_symbols: Vec<Option<Symbol>>,
    /// For each class and case: its members if they are in the basic plane, and its runs.
    members: Vec<(Vec<char>, Vec<Run>)>,
    higher_runs: Vec<Run>,
}

pub static CLASSES: LazyLock<Classes> = LazyLock::new(|| {
    let lines = include_str!("classes.txt").lines().filter(|line| !line.starts_with('#'));
    Classes::parse(ASCII_CLASSES.into_iter().chain(lines)).expect("the table is well formed")
});

impl Classes {
    fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut table = Self {
            basic_symbols: vec![None; 0x10000],
            members: Vec::new(),
            higher_runs: Vec::new(),
        };
        for line in lines {
            let class: u16 = line.split(' ').next()?.parse().ok()?;
            for (spans, class_and_case) in line.split(' ').skip(2).zip(class << 1..) {
                let span = |span: &str| {
                    let (first, last) = span.split_once('-').unwrap_or((span, span));
                    let first = u32::from_str_radix(first, 16).ok()?;
                    Some((first, u32::from_str_radix(last, 16).ok()? + 1 - first))
                };
                table.add(class_and_case, spans.split(',').map(span).collect::<Option<_>>()?);
            }
        }
        table.higher_runs.sort_by_key(|run| run.first);
        Some(table)
    }

    fn add(&mut self, class_and_case: u16, spans: Vec<(u32, u32)>) {
        let size = spans.iter().map(|(_, count)| count).sum();
        let (mut characters, mut runs, mut index) = (Vec::new(), Vec::new(), 0);
        for (first, count) in spans {
            let symbol = Symbol::pack(class_and_case, index, size);
            if first < 0x10000 {
                characters.extend((first..first + count).filter_map(char::from_u32));
                let entries = &mut self.basic_symbols[first as usize..][..count as usize];
                entries
                    .iter_mut()
                    .zip(index..)
                    .for_each(|(s, at)| *s = Some(symbol.with_index(at)));
            } else {
                runs.push(Run { first, count, symbol });
            }
            index += count;
        }
        self.higher_runs.extend(&runs);
        self.members.resize(class_and_case.into(), Default::default());
        self.members.push((characters, runs));
    }

    #[inline(always)]
    pub fn symbol(&self, character: char) -> Option<Symbol> {
        match self.basic_symbols.get(character as usize) {
            Some(&symbol) => symbol,
            None => self.search_symbol(character as u32),
        }
    }

    #[cold]
    fn search_symbol(&self, point: u32) -> Option<Symbol> {
        let runs = &self.higher_runs;
        let run = runs.get(runs.partition_point(|run| run.first + run.count <= point))?;
        Some(run.symbol.with_index(run.symbol.index() + point.checked_sub(run.first)?))
    }

    #[inline(always)]
    pub fn character(&self, symbol: Symbol) -> char {
        let (characters, runs) = &self.members[usize::from(symbol.class_and_case())];
        match characters.get(symbol.index() as usize) {
            Some(&character) => character,
            None => Self::search_character(runs, symbol.index()),
        }
    }

    #[cold]
    fn search_character(runs: &[Run], index: u32) -> char {
        let run = &runs[runs.partition_point(|run| run.symbol.index() <= index) - 1];
        char::from_u32(run.first + index - run.symbol.index()).expect("classes hold no surrogates")
    }
}

/// A class that the user spells out.
pub struct Alphabet {
    pub characters: Vec<char>,
    /// For each code point up to the highest, its position plus one, or zero.
    positions: Vec<u32>,
}

impl Alphabet {
    pub fn new(text: &str) -> Result<Self> {
        let characters: Vec<char> = text.chars().collect();
        let mut positions = vec![0; text.chars().max().unwrap_or_default() as usize + 1];
        let is_new = |(&character, position)| {
            std::mem::replace(&mut positions[character as usize], position) == 0
        };
        if !(2..=65_536).contains(&characters.len()) || !characters.iter().zip(1..).all(is_new) {
            return Err(Error::policy("\"alphabet\" needs from 2 to 65,536 characters, each once"));
        }
        Ok(Self { characters, positions })
    }

    #[inline(always)]
    pub fn position(&self, character: char) -> Option<u32> {
        self.positions.get(character as usize)?.checked_sub(1)
    }

    #[inline(always)]
    pub fn symbol(&self, character: char) -> Option<Symbol> {
        Some(Symbol::listed(self.position(character)?, self.characters.len() as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_symbol_leads_back_to_its_character() {
        for character in '\0'..=char::MAX {
            if let Some(symbol) = Symbol::of(character) {
                assert_eq!(CLASSES.character(symbol), character);
                assert!(
                    (2..1 << Symbol::SIZE_BITS).contains(&symbol.size())
                        && symbol.index() < symbol.size()
                );
                assert_eq!(
                    CLASSES.character(symbol.with_index(0)).len_utf8(),
                    character.len_utf8()
                );
            }
        }
    }
}
