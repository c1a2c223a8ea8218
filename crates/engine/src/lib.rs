//! Runs policies on data wherever it lies.
//!
//! A [`job`] reads a [`Dataset`](dataset::Dataset) and writes to a [`Sink`](dataset::Sink). [`files`]
//! provides both, in the [`formats`]. The [`audit`] reads any dataset. Each module uses only those
//! named before it here: `dataset`, `job`, `formats`, `files`, `audit`.

pub mod audit;
pub mod dataset;
pub mod files;
pub mod formats;
pub mod job;
