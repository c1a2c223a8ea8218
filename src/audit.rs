use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

use crate::errors::Result;
use serde_json::json;

use crate::arrow::import_table;
use crate::files::{PyReader, interruptible};
use crate::policy::PyPolicy;
use crate::{parse_json, to_json};
use arrowmask_core::Policy;
use arrowmask_engine::audit::{self, Profile, Profiler, Sample, Side, Verification};
use arrowmask_storage::pipeline::guarded;

/// A `Reader`, or a list of names with tables.
#[derive(FromPyObject)]
pub enum Data<'py> {
    Files(Bound<'py, PyReader>),
    Tables(Vec<(String, Bound<'py, PyAny>)>),
}

impl Data<'_> {
    fn samples(&self, py: Python, policy: Option<&Policy>, rows: usize) -> Result<Vec<Sample>> {
        match self {
            Self::Files(reader) => {
                let reader = &reader.get().reader;
                interruptible(py, &reader.progress, || Sample::of_files(reader, policy, rows))
            }
            Self::Tables(tables) => tables
                .iter()
                .map(|(name, table)| {
                    import_table(table).map(|table| Sample {
                        table: name.clone(),
                        schema: table.schema,
                        batches: table.batches,
                    })
                })
                .collect(),
        }
    }
}

#[pyfunction]
pub fn scan(py: Python, data: Data, rows: usize) -> Result<(String, String)> {
    let samples = data.samples(py, None, rows)?;
    let draft = py.detach(|| guarded(|| audit::scan(&samples)))?;
    Ok((draft.to_string(), to_json(&draft)?))
}

#[pyfunction]
pub fn check(py: Python, data: Data, policy: &PyPolicy, rows: usize) -> Result<String> {
    let samples = data.samples(py, Some(policy.get()), rows)?;
    to_json(&py.detach(|| guarded(|| audit::check(policy.get(), &samples)))?)
}

#[pyfunction]
pub fn save(py: Python, path: std::path::PathBuf, text: &str, replace: bool) -> Result<()> {
    Ok(py.detach(|| arrowmask_engine::files::save(&path, text, replace))?)
}

/// One side of one table, reduced to hashes and counts.
#[pyclass(name = "Profile", module = "arrowmask._native", frozen)]
#[derive(Default)]
pub struct PyProfile(Mutex<Profile>);

impl PyProfile {
    fn with<T>(&self, work: impl FnOnce(&mut Profile) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[pymethods]
impl PyProfile {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(
        &self,
        py: Python,
        table: &Bound<PyAny>,
        policy: &PyPolicy,
        is_copy: bool,
        seed: u64,
        part: &str,
    ) -> Result<()> {
        let (table, side) = (import_table(table)?, if is_copy { Side::Copy } else { Side::Source });
        let add = |profile: &mut Profile| -> arrowmask_core::Result<()> {
            let profiler = Profiler::new(
                &Profiler::lenient(policy.get()),
                &table.schema,
                side,
                seed,
                &table.batches,
            )?;
            profiler.add(
                &arrow_array::RecordBatch::new_empty(table.schema.clone()),
                part,
                profile,
            )?;
            let mut slices = table.batches.iter().flat_map(|batch| {
                (0..batch.num_rows())
                    .step_by(8192)
                    .map(|start| batch.slice(start, 8192.min(batch.num_rows() - start)))
            });
            slices.try_for_each(|batch| {
                let before = profile.rows as usize;
                profiler
                    .add(&batch, part, profile)
                    .map_err(|error| error.map_row(|row| before + row))
            })
        };
        Ok(py.detach(|| guarded(|| self.with(add)))?)
    }

    fn dump(&self) -> Result<String> {
        self.with(|profile| to_json(profile))
    }

    fn merge(&self, dumped: &str) -> Result<()> {
        let other = parse_json(dumped)?;
        self.with(|profile| profile.merge(other));
        Ok(())
    }
}

/// The JSON, the page, and the page's body alone.
fn rendered(verification: &Verification) -> (String, String, String) {
    (json!(verification).to_string(), verification.page(), verification.fragment())
}

type Profiles<'py> = (String, Option<Bound<'py, PyProfile>>, Option<Bound<'py, PyProfile>>);

#[pyfunction]
pub fn verify(
    policy: &PyPolicy,
    names: (String, String),
    tables: Vec<Profiles>,
) -> Result<(String, String, String)> {
    let owned = |profile: Option<Bound<PyProfile>>| {
        profile.map(|profile| profile.get().with(|profile| profile.clone()))
    };
    let (whole, section) = policy.parts();
    let tables: Vec<_> = tables
        .into_iter()
        .map(|(name, source, copy)| (section.clone().unwrap_or(name), owned(source), owned(copy)))
        .collect();
    Ok(rendered(&audit::verify(&whole, names, &tables)?))
}

#[pyfunction]
pub fn verify_files(
    py: Python,
    policy: &PyPolicy,
    source: &PyReader,
    copy: &PyReader,
    threads: usize,
) -> Result<(String, String, String)> {
    let (whole, section) = policy.parts();
    interruptible(py, &source.reader.progress, || {
        audit::verify_files(&whole, section.as_deref(), &source.reader, &copy.reader, threads)
            .map(|found| rendered(&found))
    })
}
