//! `bucket`: a number or a date becomes the start of the interval that it lies in.

use chrono::Datelike;

use super::checked::{Checked, within_spaces};
use super::date::{Calendar, Dated, Moment, Spellings, first_day};
use super::{
    AcceptedTypes, Action, Batch, Faults, Replace, ReplaceNumbers, Reversal, Setup, replace,
};
use crate::{Cells, Error, Result};
use arrowmask_cipher::Direction;

pub(super) fn build(setup: &mut Setup) -> Result<Action> {
    let options = &mut setup.options;
    let size = options
        .get("size", "a whole number, 1 or more", |size| size.as_i64().filter(|&size| size > 0))?;
    let months = |unit: &serde_json::Value| {
        [("day", 0), ("month", 1), ("quarter", 3), ("year", 12)]
            .into_iter()
            .find(|(name, _)| unit == name)
            .map(|(_, months)| months)
    };
    match (size, options.get("unit", "day, month, quarter or year", months)?) {
        (Some(size), None) => {
            let mut bound = |name| {
                Ok::<_, Error>(
                    options.get(name, "a whole number", serde_json::Value::as_i64)?.map(i128::from),
                )
            };
            let (min, max) =
                (bound("min")?.unwrap_or(i128::MIN), bound("max")?.unwrap_or(i128::MAX));
            if min > max {
                Err(Error::policy("\"min\" is above \"max\""))
            } else {
                replace(Numbers { size: size.into(), min, max })
            }
        }
        (None, Some(months)) => replace(Checked {
            format: Dated(Spellings::new(options)?, Periods(months)),
            fallback: None,
        }),
        _ => Err(Error::policy(
            "the bucket rule needs either \"size\", for numbers, or \"unit\", for dates",
        )),
    }
}

struct Numbers {
    size: i128,
    min: i128,
    max: i128,
}

impl Numbers {
    #[inline]
    fn bucket(&self, value: i128) -> i128 {
        let rest = i64::try_from(value).map_or_else(
            |_| value.rem_euclid(self.size),
            |narrow| narrow.rem_euclid(self.size as i64).into(),
        );
        value.saturating_sub(rest).min(self.max).max(self.min)
    }
}

impl ReplaceNumbers for Numbers {
    fn numbers(&self, _: Direction, values: &mut [i128], _: Option<&Cells>, _: &mut Faults) {
        values.iter_mut().for_each(|value| *value = self.bucket(*value));
    }

    fn rounds_down(&self) -> bool {
        true
    }
}

impl Replace for Numbers {
    fn reversal(&self) -> Reversal {
        Reversal::Never
    }

    fn accepts(&self) -> AcceptedTypes<'_> {
        AcceptedTypes::Integers(self)
    }

    fn text(&self, _: Direction, batch: &mut Batch) -> Result<()> {
        let mut spelling = itoa::Buffer::new();
        batch.rewrite_bytes(|_, cell, output| {
            let text = str::from_utf8(cell).unwrap_or("?");
            if text.trim_ascii().is_empty() {
                output.extend_from_slice(cell);
                return Ok(());
            }
            let number = floor(text.trim_ascii()).ok_or(
                "the value is not a number with a point for decimals; give dates a \"unit\"",
            )?;
            within_spaces(text, output, |output| {
                output.extend_from_slice(spelling.format(self.bucket(number)).as_bytes())
            });
            Ok(())
        });
        Ok(())
    }
}

fn floor(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match whole.parse::<i128>() {
        Ok(number) if fraction.bytes().all(|digit| digit.is_ascii_digit()) => number.checked_sub(
            (whole.starts_with('-') && fraction.bytes().any(|digit| digit != b'0')).into(),
        ),
        _ => text
            .parse::<f64>()
            .ok()
            .filter(|number| number.abs() < 1e38)
            .map(|number| number.floor() as i128),
    }
}

/// Of so many months, or of one day for 0.
struct Periods(u32);

impl Calendar for Periods {
    fn reversal(&self) -> Reversal {
        Reversal::Never
    }

    fn possibilities(&self, _: Moment) -> f64 {
        1.0
    }

    fn apply(&self, _: Direction, moments: &mut [Moment], _: Option<&Cells>) {
        for moment in moments {
            let date = moment.date();
            *moment = Moment {
                day: date
                    .month0()
                    .checked_div(self.0)
                    .map_or(moment.day, |period| first_day(date.year(), period * self.0 + 1)),
                time: 0,
            };
        }
    }
}
