//! `scan` and `check`.

use std::path::PathBuf;

use arrowmask_engine::audit::{self, Named};
use arrowmask_engine::dataset::{Dataset, Memory};
use pyo3::prelude::*;

use crate::arrow::import_table;
use crate::errors::Result;
use crate::files::{PyReader, interruptible};
use crate::policy::PyPolicy;
use crate::to_json;

/// Each a `Reader` or a table, with its name.
type Data<'py> = Vec<(String, Bound<'py, PyAny>)>;

#[pyfunction]
pub fn scan(py: Python, data: Data, rows: usize) -> Result<(String, String)> {
    let draft = with_datasets(py, &data, |data| audit::scan(data, rows))?;
    Ok((draft.to_string(), to_json(&draft)?))
}

#[pyfunction]
pub fn check(py: Python, data: Data, policy: &PyPolicy, rows: usize) -> Result<String> {
    let check = |data: &[Named]| audit::check(&policy.whole, policy.table.as_deref(), data, rows);
    to_json(&with_datasets(py, &data, check)?)
}

#[pyfunction]
pub fn save(py: Python, path: PathBuf, text: &str, replace: bool) -> Result<()> {
    Ok(py.detach(|| arrowmask_storage::store::save(&path, text, replace))?)
}

fn with_datasets<T: Send>(
    py: Python,
    data: &Data,
    work: impl FnOnce(&[Named]) -> arrowmask_core::Result<T> + Send,
) -> Result<T> {
    let mut tables = Vec::new();
    for (_, given) in data.iter().filter(|(_, given)| !given.is_instance_of::<PyReader>()) {
        tables.push(import_table(given).map(|table| Memory::of(table.schema, table.batches))?);
    }
    let (mut tables, mut named, mut progress) = (tables.iter(), Vec::<Named>::new(), Vec::new());
    for (name, given) in data {
        let files = given.cast::<PyReader>().ok().map(|reader| &reader.get().files);
        progress.extend(files.map(|files| &*files.progress));
        let dataset = files.map(|files| files as &dyn Dataset).or_else(|| Some(tables.next()?));
        named.extend(dataset.map(|dataset| (name.clone(), dataset)));
    }
    interruptible(py, &progress, || work(&named))
}
