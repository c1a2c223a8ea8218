//! What masking is, apart from where data lies: keys, rules, columns and policies. It has no network.

pub mod column;
pub mod error;
pub mod key;
pub mod policy;
pub mod rules;

pub use arrowmask_cipher::{Cells, Direction};
pub use error::{Error, ErrorKind, Result};
pub use key::Key;
pub use policy::Policy;
