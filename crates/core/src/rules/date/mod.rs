//! The rules for dates and timestamps, whether typed or written as text.

pub mod permute;
pub mod shift;
mod spelling;

use chrono::NaiveDate;

pub use spelling::{Reading, Spelling};

use super::checked::{Format, Parsed, within_spaces};
use super::{AcceptedTypes, Faults, Options, ReplaceNumbers, Reversal};
use crate::{Cells, Result};
use arrowmask_cipher::Direction;

pub const DAY: u64 = 86_400_000_000_000;

/// 0001-01-01 to 9999-12-31, in days from 1970.
const DAYS: std::ops::RangeInclusive<i32> = -719_162..=2_932_896;

#[derive(Clone, Copy)]
pub struct Moment {
    /// From 1970-01-01.
    pub day: i32,
    /// Nanoseconds from midnight.
    pub time: u64,
}

impl Moment {
    pub fn date(self) -> NaiveDate {
        NaiveDate::from_epoch_days(self.day).unwrap_or_default()
    }
}

pub fn first_day(year: i32, month: u32) -> i32 {
    NaiveDate::from_ymd_opt(year, month, 1).unwrap_or_default().to_epoch_days()
}

/// What a rule does to moments, however they are written.
pub trait Calendar: Send + Sync {
    fn apply(&self, direction: Direction, moments: &mut [Moment], contexts: Option<&Cells>);

    fn reversal(&self) -> Reversal {
        Reversal::Exact
    }

    fn possibilities(&self, moment: Moment) -> f64;
}

pub struct Spellings {
    known: Vec<Spelling>,
    is_given: bool,
}

impl Spellings {
    /// Reads the option `format`.
    pub fn new(options: &mut Options) -> Result<Self> {
        let given = options.text("format")?.map(Spelling::new).transpose()?;
        Ok(Self {
            is_given: given.is_some(),
            known: given.map_or_else(Spelling::unambiguous, |spelling| vec![spelling]),
        })
    }
}

const AMBIGUOUS: &str = "the date's day and month are ambiguous, or its spelling is unknown; give the rule a \"format\", such as \"%d/%m/%Y\"";

pub struct Dated<C>(pub Spellings, pub C);

impl<C: Calendar> Format for Dated<C> {
    /// With the position of its spelling.
    type Value = (Moment, usize);

    fn reversal(&self) -> Reversal {
        self.1.reversal()
    }

    fn accepts(&self) -> AcceptedTypes<'_> {
        AcceptedTypes::Moments(self)
    }

    fn possibilities(&self, (moment, _): &Self::Value) -> f64 {
        self.1.possibilities(*moment)
    }

    #[inline]
    fn parse(&self, text: &str, previous: Option<&Self::Value>) -> Parsed<Self::Value> {
        let (Spellings { known, is_given }, text) = (&self.0, text.trim_ascii().as_bytes());
        let mut candidates =
            previous.map(|(_, spelling)| *spelling).into_iter().chain(0..known.len());
        match candidates.find_map(|spelling| Some((known[spelling].read(text)?, spelling))) {
            Some((Reading::Is(moment), spelling)) => Parsed::Valid((moment, spelling)),
            // Eight digits that end in a year.
            Some((Reading::Impossible, _))
                if !*is_given
                    && matches!(
                        text,
                        [_, _, _, _, b'1', b'9', _, _] | [_, _, _, _, b'2', b'0', _, _]
                    ) =>
            {
                Parsed::Refused(AMBIGUOUS)
            }
            Some((Reading::Impossible, _)) => Parsed::Malformed,
            None if text
                .split(|byte| !byte.is_ascii_digit())
                .filter(|digits| !digits.is_empty())
                .count()
                < 2 =>
            {
                Parsed::Malformed
            }
            None if *is_given => Parsed::Refused(
                "the date is not spelt as \"format\" says; %d and %m have a leading zero, and %-d and %-m have none",
            ),
            None => Parsed::Refused(AMBIGUOUS),
        }
    }

    fn permute(&self, direction: Direction, values: &mut [Self::Value], contexts: Option<&Cells>) {
        let mut moments: Vec<Moment> = values.iter().map(|(moment, _)| *moment).collect();
        self.1.apply(direction, &mut moments, contexts);
        values.iter_mut().zip(moments).for_each(|((old, _), new)| *old = new);
    }

    #[inline]
    fn write(
        &self,
        &(moment, spelling): &Self::Value,
        original: &str,
        output: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        let mut written = None;
        within_spaces(original, output, |output| {
            written = self.0.known[spelling].write(moment, original.trim_ascii().as_bytes(), output)
        });
        written.ok_or(
            "the result is outside 1969 to 2068, which two digits stand for; write years in full",
        )
    }
}

/// On nanoseconds from 1970.
impl<C: Calendar> ReplaceNumbers for Dated<C> {
    fn numbers(
        &self,
        direction: Direction,
        values: &mut [i128],
        contexts: Option<&Cells>,
        faults: &mut Faults,
    ) {
        // A day is 2^16 times an odd number, which leaves a division that fits a machine word.
        let day_of = |nanoseconds: i128| {
            i32::try_from(i64::try_from(nanoseconds >> 16).ok()?.div_euclid(DAY as i64 >> 16))
                .ok()
                .filter(|day| DAYS.contains(day))
        };
        let moment = |(index, &nanoseconds): (usize, &i128)| match day_of(nanoseconds) {
            Some(day) => {
                Moment { day, time: (nanoseconds - i128::from(day) * i128::from(DAY)) as u64 }
            }
            None => {
                faults.add(index, "the date is outside the years 1 to 9999; use the aes rule");
                Moment { day: 0, time: 0 }
            }
        };
        let mut moments: Vec<Moment> = values.iter().enumerate().map(moment).collect();
        self.1.apply(direction, &mut moments, contexts);
        values.iter_mut().zip(moments).for_each(|(value, Moment { day, time })| {
            *value = i128::from(day) * i128::from(DAY) + i128::from(time)
        });
    }
}
