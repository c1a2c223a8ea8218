//! Files and folders: formats, stores, encryption, and the jobs that stream through them.

pub(crate) mod encryption;
mod formats;
mod job;
mod listing;
mod options;
mod reader;
mod remask;
mod splice;
pub(crate) mod tables;
mod treatment;

pub use encryption::Envelope;
pub use formats::Format;
pub use formats::json;
pub use job::{Job, Report, Request, Unit, Verb, Work};
pub use options::{Access, Options};
pub use reader::{Part, Reader};
use treatment::Treatment;

pub use arrowmask_storage::Progress;
pub use arrowmask_storage::store::save;
