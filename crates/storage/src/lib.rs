//! Where bytes live: disks, pipes and object stores, with sign-in, Key Vault and encrypted envelopes.

pub mod azure;
pub mod envelope;
pub mod pipeline;
mod progress;
pub mod store;

pub use progress::Progress;
