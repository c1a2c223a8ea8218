//! Works out a CSV file's separator and header from its beginning.

use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;

use super::records::{Dialect, Field, Records};
use crate::files::Options;
use crate::files::formats::text::BYTE_ORDER_MARK;
use arrowmask_core::policy::Columns;
use arrowmask_core::{Error, Result};

/// The header must lie within this many bytes and rows of the start.
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 100;

pub struct Layout {
    pub dialect: Dialect,
    /// An unnamed column is `_c` and its position from 0, as in Spark.
    pub names: Vec<String>,
    pub unnamed: Vec<bool>,
    /// The title rows.
    pub titles: Range<usize>,
    /// Where the rows after the header start.
    pub body: usize,
}

struct Row {
    span: Range<usize>,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

fn one_byte(option: &Option<String>, name: &str) -> Result<Option<u8>> {
    option
        .as_deref()
        .map(|text| match text.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            [byte] if !matches!(byte, b'\n' | b'\r') && (name == "escape" || *byte != b'"') => {
                Ok(*byte)
            }
            _ => Err(Error::policy(format!("the {name} must be one ASCII character"))),
        })
        .transpose()
}

/// The dialect that `options` give, with `separator` if they name none.
pub fn given_dialect(options: &Options, separator: u8) -> Result<Dialect> {
    Ok(Dialect {
        separator: one_byte(&options.separator, "separator")?.unwrap_or(separator),
        escape: one_byte(&options.escape, "escape")?.unwrap_or(b'"'),
    })
}

impl Layout {
    /// Gives the layout, and the bytes that were read to find it. `usual` is the separator that
    /// the file's name suggests, and `policy` says which names to expect.
    pub fn detect(
        text: &mut dyn Read,
        options: &Options,
        usual: u8,
        policy: Option<&Columns>,
    ) -> Result<(Self, Vec<u8>)> {
        let mut sample = Vec::new();
        let last = (text.take(SAMPLE_BYTES).read_to_end(&mut sample)? as u64) < SAMPLE_BYTES;
        if sample[..sample.len().min(4096)].contains(&0) || sample.starts_with(b"PK\x03\x04") {
            return Err(Error::data(
                "the file is not UTF-8 text; give its --encoding, or its --format",
            ));
        }
        let start = if sample.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        // Excel's way of naming the separator.
        let (named, first) = match sample[start..] {
            [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] => (Some(separator), start + 6),
            _ => (None, start),
        };
        let candidates = if options.separator.is_some() || named.is_some() {
            vec![named.unwrap_or(usual)]
        } else {
            // Separators that do not occur all give the same reading.
            let others = b",;\t|".iter().copied().filter(|&other| other != usual);
            let mut has_absent = false;
            let is_new = |&separator: &u8| {
                sample.contains(&separator) || !std::mem::replace(&mut has_absent, true)
            };
            [usual].into_iter().chain(others).filter(is_new).collect()
        };
        let mut readings = Vec::new();
        for separator in candidates {
            let dialect = given_dialect(options, separator)?;
            let rows = read_rows(&sample, first, dialect, last);
            let (header, merit) = find_header(&rows, policy.filter(|_| !options.no_header));
            readings.push((merit, dialect, rows, if options.no_header { 0 } else { header }));
        }
        let Some((_, dialect, rows, header)) =
            readings.into_iter().min_by_key(|(merit, ..)| Reverse(*merit))
        else {
            unreachable!()
        };
        let Some(row) = rows.get(header) else {
            if sample[first..].iter().any(u8::is_ascii_alphanumeric) {
                return Err(Error::data(
                    "the file has no readable header; a quote may not be closed, or its first row is over 1 MiB or 100,000 columns, the limits",
                ));
            }
            return Ok((
                Self {
                    dialect,
                    names: Vec::new(),
                    unnamed: Vec::new(),
                    titles: start..start,
                    body: sample.len(),
                },
                sample,
            ));
        };
        if row.filled() > 2 && rows[..header].iter().any(|above| above.filled() >= row.filled()) {
            return Err(Error::data(
                "rows above the header are as full as it is, so they may be data; take them out, or pass --no-header",
            ));
        }
        if row.cells.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER))
            && !options.no_header
        {
            return Err(Error::data(
                "the header is not UTF-8; give the file's --encoding, such as windows-1252",
            ));
        }
        let unnamed: Vec<bool> =
            row.cells.iter().map(|name| !options.no_header && name.trim().is_empty()).collect();
        let name = |(position, name): (usize, &String)| {
            if options.no_header || unnamed[position] {
                format!("_c{position}")
            } else {
                name.trim().to_owned()
            }
        };
        let names = row.cells.iter().enumerate().map(name).collect();
        let body = if options.no_header { row.span.start } else { row.span.end };
        Ok((Self { dialect, names, unnamed, titles: start..row.span.start, body }, sample))
    }
}

/// If the names are not the policy's, the first row may be data, which an error must not quote.
pub fn without_names<'a>(
    error: Error,
    names: impl Iterator<Item = &'a String>,
    policy: &Columns,
    options: &Options,
) -> Error {
    let (known, unknown): (Vec<_>, Vec<_>) = names.partition(|name| policy.find(name).is_some());
    let is_value = |name: &&String| {
        name.contains('@') || name.starts_with(|first: char| first.is_ascii_digit() || first == '+')
    };
    if options.no_header
        || known.len() > unknown.len()
        || !known.is_empty() && !unknown.iter().any(is_value)
    {
        return error;
    }
    let cause = "no row near the top is a header with this and the policy's other column names; check them and --separator, \
                 or pass --no-header and call the columns _c0, _c1 and so on";
    Error::policy(cause).in_column(policy.entries().first().map_or("", |entry| &entry.name))
}

/// The first rows that are not blank.
fn read_rows(sample: &[u8], mut at: usize, dialect: Dialect, last: bool) -> Vec<Row> {
    let (mut records, mut fields, mut rows) =
        (Records::new(sample, dialect, last), Vec::new(), Vec::new());
    while at < sample.len() && rows.len() < SAMPLE_ROWS {
        let Ok(Some(next)) = records.read(at, &mut fields) else { break };
        let cell = |field: &Field| {
            String::from_utf8_lossy(field.value(sample, dialect, &mut Vec::new())).into_owned()
        };
        let row = Row { span: at..next, cells: fields.iter().map(cell).collect() };
        rows.extend((row.filled() > 0).then_some(row));
        at = next;
    }
    rows
}

/// The header's position, and how well this reading of the file fits: higher is better.
fn find_header(rows: &[Row], policy: Option<&Columns>) -> (usize, (usize, usize, usize)) {
    let as_wide = |width: usize| rows.iter().filter(|row| row.cells.len() == width).count();
    let width = rows
        .iter()
        .map(|row| row.cells.len())
        .max_by_key(|&width| (as_wide(width), width))
        .unwrap_or(0);
    let regular = if width > 1 { as_wide(width) } else { 0 };

    let known = |row: &Row| {
        policy
            .map_or(0, |policy| row.cells.iter().filter(|cell| policy.find(cell).is_some()).count())
    };
    let known: Vec<usize> = rows.iter().map(known).collect();
    let most_known = known.iter().copied().max().unwrap_or(0);
    // A title fills a few cells from the left. A header that pandas wrote starts with an empty one.
    let fullest = rows.iter().map(Row::filled).max().unwrap_or(0);
    let is_title = |row: &Row| {
        let leaves_last_empty = row.cells.get(width - 1).is_none_or(|cell| cell.trim().is_empty());
        leaves_last_empty && 2 * row.filled() <= fullest
    };
    let header = match most_known {
        0 => rows.iter().position(|row| !is_title(row)),
        _ => rows
            .iter()
            .enumerate()
            .filter(|(position, _)| known[*position] == most_known)
            .min_by_key(|(_, row)| is_title(row))
            .map(|(position, _)| position),
    };
    let header = header.unwrap_or(0);
    let header_fits = rows.get(header).is_some_and(|row| row.cells.len() >= width);
    (
        header,
        (most_known, if header_fits { regular } else { 0 }, if header_fits { width } else { 0 }),
    )
}
