//! Why a cipher refuses its input.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub enum Error {
    /// An alphabet or a tweak that the standard does not allow.
    Parameter(String),
    Key(String),
    Value(String),
}
