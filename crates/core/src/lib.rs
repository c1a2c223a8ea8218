//! What masking is, apart from where data lies: keys, rules, policies and the binder, over Arrow columns
//! and over text. It has no network.

pub mod binder;
pub mod column;
pub mod detect;
pub mod error;
pub mod key;
pub mod limits;
pub mod plan;
pub mod policy;
pub mod rules;
pub mod stamps;
pub mod text;

pub use arrowmask_cipher::{Cells, Direction};
pub use error::{Error, ErrorKind, Result};
pub use key::Key;
pub use policy::Policy;
