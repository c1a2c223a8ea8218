use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::errors::Result;
use pyo3::types::{PyCapsule, PyDict, PyType};

use crate::arrow::{PyTable, export_schema, import_schema, import_table};
use crate::key::{PyKey, PyKeys, keyring, pickled};
use crate::rule::PyRule;
use crate::{compute, direction, parse_json};
use arrowmask_core::key::Keyring;
use arrowmask_core::policy::{Plan, Policy, Step};

#[pyclass(name = "Policy", module = "arrowmask._native", frozen)]
pub struct PyPolicy {
    whole: Policy,
    /// The section that stands for the policy, if one was picked.
    table: Option<String>,
}

impl PyPolicy {
    /// For a job, which picks the section itself.
    pub fn parts(&self) -> (Policy, Option<String>) {
        (self.whole.clone(), self.table.clone())
    }

    pub fn get(&self) -> &Policy {
        self.table.as_ref().and_then(|name| self.whole.find_table(name)).unwrap_or(&self.whole)
    }
}

#[pymethods]
impl PyPolicy {
    #[new]
    #[pyo3(signature = (spec, key, keys, table=None))]
    fn new(
        py: Python,
        spec: &str,
        key: Option<PyKey>,
        keys: PyKeys,
        table: Option<String>,
    ) -> Result<Self> {
        Ok(Self { whole: py.detach(|| Policy::new(parse_json(spec)?, keyring(key, keys)))?, table })
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, key: Option<PyKey>) -> Result<Self> {
        Ok(Self {
            whole: py.detach(|| Policy::load(path, keyring(key, PyKeys::new())))?,
            table: None,
        })
    }

    #[staticmethod]
    fn load_without_keys(path: PathBuf) -> Result<Self> {
        Ok(Self { whole: Policy::load(path, Keyring::stand_in())?, table: None })
    }

    #[staticmethod]
    fn from_toml(py: Python, text: &str, key: Option<PyKey>) -> Result<Self> {
        Ok(Self {
            whole: py.detach(|| Policy::from_toml(text, keyring(key, PyKeys::new())))?,
            table: None,
        })
    }

    #[getter]
    fn spec(&self) -> String {
        self.whole.spec.to_string()
    }

    #[getter]
    fn tables(&self) -> Vec<&str> {
        self.get().tables.iter().map(|(name, _)| name.as_str()).collect()
    }

    fn section(&self, name: String) -> Result<Self> {
        self.get().table(&name)?;
        Ok(Self { whole: self.whole.clone(), table: Some(name) })
    }

    fn check_shared(&self, tables: Vec<String>, columns: Vec<Option<Vec<String>>>) -> Result<()> {
        Ok(self.get().check_shared(tables.iter().map(String::as_str), columns.into_iter())?)
    }

    fn reads(&self, columns: Vec<String>) -> Vec<bool> {
        columns.iter().map(|name| self.get().columns.reads(name)).collect()
    }

    fn plan(&self, schema: &Bound<PyAny>, unmask: bool) -> Result<PyPlan> {
        Ok(PyPlan {
            plan: self.get().plan(&*import_schema(schema)?, direction(unmask), &[])?,
            keys: self.whole.keys.clone(),
        })
    }

    #[pyo3(signature = (table, unmask, threads=0))]
    fn table(
        &self,
        py: Python,
        table: &Bound<PyAny>,
        unmask: bool,
        threads: usize,
    ) -> Result<PyTable> {
        let table = import_table(table)?;
        let (schema, batches) = compute(py, table.cells(), threads, || {
            self.get().apply(&table.schema, &table.batches, direction(unmask))
        })?;
        Ok(PyTable { schema, batches })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyType>, Bound<'py, PyAny>)> {
        let (key, keys) = pickled(&self.whole.keys);
        Ok((py.get_type::<Self>(), (self.spec(), key, keys, &self.table).into_bound_py_any(py)?))
    }
}

#[pyclass(name = "Plan", module = "arrowmask._native", frozen)]
pub struct PyPlan {
    plan: Plan,
    keys: Keyring,
}

#[pymethods]
impl PyPlan {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export_schema(py, self.plan.output())
    }

    fn leaves<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyDict>>> {
        let step = |step: &Step| match step {
            Step::Field(position) => position.into_py_any(py),
            Step::Item => "item".into_py_any(py),
            Step::Key => "key".into_py_any(py),
            Step::Value => "value".into_py_any(py),
        };
        let mut leaves = Vec::new();
        for change in self.plan.changes() {
            let leaf = PyDict::new(py);
            leaf.set_item("path", change.path.iter().map(step).collect::<PyResult<Vec<_>>>()?)?;
            leaf.set_item("name", change.leaf.map_or(change.field.name(), |leaf| &leaf.name))?;
            leaf.set_item(
                "rule",
                change.leaf.map(|leaf| PyRule {
                    rule: leaf.rule.clone(),
                    on_error: leaf.on_error,
                    keys: self.keys.clone(),
                }),
            )?;
            leaf.set_item("context", change.leaf.and_then(|leaf| leaf.context))?;
            leaves.push(leaf);
        }
        Ok(leaves)
    }

    #[pyo3(signature = (table, first_row=0, threads=0))]
    fn apply(
        &self,
        py: Python,
        table: &Bound<PyAny>,
        first_row: usize,
        threads: usize,
    ) -> Result<PyTable> {
        let table = import_table(table)?;
        let work = || {
            self.plan
                .apply_all(&table.batches)
                .map_err(|error| error.map_row(|row| first_row + row))
        };
        Ok(PyTable {
            schema: self.plan.output().clone(),
            batches: compute(py, table.cells(), threads, work)?,
        })
    }
}
