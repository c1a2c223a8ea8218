//! The one error type. Its text never holds a key or a cell's value, since errors end up in logs.

use std::fmt;
use std::sync::{Mutex, PoisonError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who has to act on an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A rule, option or policy is wrong, or does not fit the schema.
    Policy,
    /// A key is missing, malformed, out of reach or not the right one.
    Key,
    /// A cell or file cannot be processed.
    Data,
    /// Reading or writing failed.
    Storage,
    /// A fault of ours.
    Internal,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause, and the remedy where there is one. An option stands in backticks, as `name` or
    /// `name = value`, for each interface to spell in its own way.
    pub message: String,
    pub file: Option<String>,
    pub column: Option<String>,
    pub row: Option<u64>,
    /// Whether a service has failed to answer, so that its silence says nothing about the data.
    pub is_outage: bool,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: without_keys(&message.into()),
            file: None,
            column: None,
            row: None,
            is_outage: false,
        }
    }

    pub fn policy(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Policy, message)
    }

    pub fn key(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Key, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub fn storage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    pub fn outage(cause: impl fmt::Display) -> Self {
        Self { is_outage: true, ..Self::storage(format!("the storage request failed: {cause}")) }
    }

    /// For a panic that has been caught. A format's library may panic on a damaged file.
    pub fn of_panic() -> Self {
        match OWN_PANIC.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(place) => Self::internal(&format!("the job broke off at {place}")),
            None => Self::undecodable(),
        }
    }

    pub fn internal(what: &str) -> Self {
        Self::new(
            ErrorKind::Internal,
            format!("{what}; this is a fault in arrowmask, please report it"),
        )
    }

    pub fn undecodable() -> Self {
        Self::data("the file could not be decoded; it may be damaged")
    }

    /// An error that has come through a library, which may be one of ours.
    pub fn of_library(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        error
            .downcast::<Self>()
            .map(|ours| *ours)
            .or_else(|other| other.downcast::<std::io::Error>().map(|io| (*io).into()))
            .or_else(|other| {
                other.downcast::<arrow_schema::ArrowError>().map(|arrow| (*arrow).into())
            })
            .unwrap_or_else(|_| Self::undecodable())
    }

    /// Names the file, unless a more precise caller has.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.file.get_or_insert_with(|| without_keys(&file.to_string()));
        self
    }

    /// Names the column, unless a more precise caller has.
    pub fn in_column(mut self, column: &str) -> Self {
        if self.column.is_none() && !column.is_empty() {
            // A field inside an unnamed array has nothing before its dot.
            self.column = Some(without_keys(column.strip_prefix('.').unwrap_or(column)));
        }
        self
    }

    pub fn at_row(mut self, row: usize) -> Self {
        self.row = Some(row as u64);
        self
    }

    /// Names the row, unless a more precise caller has.
    pub fn at_row_unless_known(self, row: usize) -> Self {
        if self.row.is_some() { self } else { self.at_row(row) }
    }

    /// Translates a position in some part of the data into one in the whole.
    pub fn map_row(mut self, outer: impl FnOnce(usize) -> usize) -> Self {
        self.row = self.row.map(|row| outer(row as usize) as u64);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = self.column.as_ref().map(|column| format!("column {column:?}"));
        let row = self.row.map(|row| format!("row {row}"));
        let place: Vec<String> = [self.file.clone(), column, row].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The library's text is passed on only where it is about a schema. Elsewhere it may quote a value.
impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        use arrow_schema::ArrowError::*;
        match error {
            ExternalError(inner) => Self::of_library(inner),
            IoError(_, inner) => inner.into(),
            NotYetImplemented(_)
            | SchemaError(_)
            | CDataInterface(_)
            | MemoryError(_)
            | DictionaryKeyOverflowError
            | RunEndIndexOverflowError
            | OffsetOverflowError(_) => Self::data(error.to_string()),
            ParquetError(_) | AvroError(_) => Self::undecodable(),
            _ => Self::data("a value does not fit its column's type"),
        }
    }
}

#[cfg(feature = "parquet")]
impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        use parquet::errors::ParquetError::*;
        match error {
            External(inner) => Self::of_library(inner),
            NYI(feature) => Self::data(format!("the Parquet file cannot be handled ({feature})")),
            // The library's text may quote a value.
            _ => Self::data("the Parquet file is damaged, or cannot be handled"),
        }
    }
}

#[cfg(feature = "parquet")]
impl From<Error> for parquet::errors::ParquetError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<arrowmask_cipher::Error> for Error {
    fn from(error: arrowmask_cipher::Error) -> Self {
        match error {
            arrowmask_cipher::Error::Parameter(cause) => Self::policy(cause),
            arrowmask_cipher::Error::Key(cause) => Self::key(cause),
            arrowmask_cipher::Error::Value(cause) => Self::data(cause),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        match error.downcast::<Error>() {
            Ok(ours) => ours,
            Err(other) if matches!(other.kind(), InvalidData | InvalidInput | UnexpectedEof) => {
                Self::data(format!("the file is damaged or cut short ({other})"))
            }
            Err(other) => Self::storage(other.to_string()),
        }
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Hides each word that is spelt like a key, as in `env:$MASK_KEY` with a dollar too many. A part
/// of a path or a URL is no word.
pub fn without_keys(text: &str) -> String {
    let ends_word = |character: char| !character.is_alphanumeric() && !"/-_.".contains(character);
    let shown = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        let is_key = word.len() >= 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_key { piece.replacen(word, "<a key?>", 1) } else { piece.to_owned() }
    };
    text.split_inclusive(ends_word).map(shown).collect()
}

/// Where our own code has last panicked. Any thread may be the one to catch that.
static OWN_PANIC: Mutex<Option<String>> = Mutex::new(None);

/// The message of a library's panic may quote a value. Whoever catches the panic reports it.
pub fn hide_panic_messages() {
    std::panic::set_hook(Box::new(|panic| {
        let Some(place) = panic.location() else { return };
        // Cargo gives the compiler relative paths for the workspace alone.
        if place.file().starts_with("crates") {
            *OWN_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = Some(place.to_string());
        }
        if std::env::var_os("RUST_BACKTRACE").is_some() {
            eprintln!("arrowmask: an internal fault at {place}");
        }
    }));
}

/// `; did you mean "x"?` if one of `known` is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // Comparing takes the product of the two lengths, in time and in memory.
    let is_short = |name: &&str| name.len() <= 256;
    let Some(word) = Some(word).filter(is_short).map(str::to_lowercase) else {
        return String::new();
    };
    known
        .into_iter()
        .filter(is_short)
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= 1 + word.len() / 4)
        .min()
        .map(|(_, candidate)| format!("; did you mean {candidate:?}?"))
        .unwrap_or_default()
}
