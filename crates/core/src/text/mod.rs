//! CSV, JSON and XML. Each has one scanner, which cuts a stream into [`Piece`]s of [`Token`]s.
//!
//! Scanning is sequential, and binds each field as it turns up. Pieces are then taken on any thread:
//! [`splice`] masks one in its own format, and others make tables or audits of the same tokens.

pub mod csv;
pub mod json;
mod names;
mod pieces;
mod splice;
mod token;
mod values;
pub mod xml;

pub use pieces::{Piece, Pieces, Scanned, Scanner};
pub use splice::splice;
pub use token::{Detail, Kind, Syntax, Tape, Token};
pub use values::{Masked, MaskedValues, Slot, Values};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
