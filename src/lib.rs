//! The Python bindings: convert, release the GIL, call, wrap.

mod arrow;
mod audit;
mod errors;
mod files;
mod key;
mod policy;
mod rule;
mod verify;

use pyo3::prelude::*;

use crate::errors::Result;

use arrowmask_core::Direction;

/// Buffers are freed and asked for again at a rate that makes the system's allocator return pages
/// only to fault them in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    arrowmask_core::error::hide_panic_messages();
    errors::register(module)?;
    module.add_class::<arrow::PyArray>()?;
    module.add_class::<arrow::PyTable>()?;
    module.add_class::<verify::PyProfile>()?;
    module.add_class::<verify::PyProfiler>()?;
    for function in [
        wrap_pyfunction!(audit::scan, module)?,
        wrap_pyfunction!(audit::check, module)?,
        wrap_pyfunction!(audit::save, module)?,
        wrap_pyfunction!(verify::verify, module)?,
    ] {
        module.add_function(function)?;
    }
    module.add_class::<files::PyJob>()?;
    module.add_class::<files::PyReader>()?;
    module.add_class::<files::PyBatches>()?;
    module.add_class::<files::PyWork>()?;
    module.add_class::<key::PyKey>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_class::<policy::PyPlan>()?;
    module.add_class::<policy::PyPolicy>()?;
    module.add_class::<rule::PyRule>()?;
    module.add_function(wrap_pyfunction!(hardware_aes, module)?)?;
    module.delattr("__all__")
}

#[pyfunction]
fn hardware_aes() -> bool {
    arrowmask_cipher::has_hardware_aes()
}

/// Runs the command line, and gives its exit code.
#[pyfunction]
fn main(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| arrowmask_cli::run(arguments))
}

fn direction(unmask: bool) -> Direction {
    if unmask { Direction::Unmask } else { Direction::Mask }
}

fn parse_json<T: serde::de::DeserializeOwned>(text: &str) -> arrowmask_core::Result<T> {
    serde_json::from_str(text).map_err(|error| {
        // Other messages quote the value, which may be a secret.
        let text = error.to_string();
        let detail = text.split(" at line").next().filter(|text| text.starts_with("unknown "));
        arrowmask_core::Error::policy(
            detail.map_or("an option has a value of the wrong type".to_owned(), |text| {
                text.replace("field", "option")
            }),
        )
    })
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)
        .map_err(|error| arrowmask_core::Error::data(error.to_string()))?)
}

/// Runs `work` without the GIL, and on several cores if there are enough values to pay for that.
fn compute<T: Send>(
    py: Python,
    values: usize,
    threads: usize,
    work: impl FnOnce() -> arrowmask_core::Result<T> + Send,
) -> Result<T> {
    let threads = if values < 16_384 { 1 } else { threads };
    Ok(py.detach(|| arrowmask_core::column::threads::with_threads(threads, work))?)
}
