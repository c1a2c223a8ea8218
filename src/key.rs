use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::errors::Result;
use pyo3::types::PyBytes;
use zeroize::Zeroizing;

use arrowmask_core::Error;
use arrowmask_core::key::{Key, Keyring, Notebook};

/// A secret key. It can be pickled, and never prints.
#[pyclass(name = "Key", module = "arrowmask", frozen, from_py_object)]
#[derive(Clone)]
pub struct PyKey(pub Key);

pub type PyKeys = BTreeMap<String, PyKey>;

#[pymethods]
impl PyKey {
    /// Make a random 256-bit key.
    #[staticmethod]
    fn generate() -> Result<Self> {
        Ok(Self(Key::generate()?))
    }

    /// Read a key of 32, 48 or 64 hexadecimal digits.
    #[staticmethod]
    fn from_hex(text: &str) -> Result<Self> {
        Ok(Self(Key::from_hex(text)?))
    }

    /// Fetch the key that a reference such as `env:MASK_KEY` or `file:mask.key` names.
    #[staticmethod]
    fn load(py: Python, reference: &str) -> Result<Self> {
        Ok(Self(py.detach(|| keyring(None, PyKeys::new()).key(reference))?))
    }

    /// Sixteen hexadecimal digits that identify the key and reveal nothing of it.
    #[getter]
    fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    /// The secret itself, for putting into a secret store.
    fn expose_hex(&self) -> String {
        hex::encode(self.0.expose_secret())
    }

    /// Wrap this key with a Key Vault key or an `rsa:` key, and give a reference that stands for it.
    fn wrap(&self, py: Python, master: &str) -> Result<String> {
        Ok(py.detach(|| keyring(None, PyKeys::new()).wrap(&self.0, master))?)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    fn __eq__(&self, other: &Self) -> bool {
        aws_lc_rs::constant_time::verify_slices_are_equal(
            self.0.expose_secret(),
            other.0.expose_secret(),
        )
        .is_ok()
    }

    fn __hash__(&self) -> u64 {
        use std::hash::BuildHasher;
        static HASHER: std::sync::LazyLock<std::hash::RandomState> =
            std::sync::LazyLock::new(Default::default);
        HASHER.hash_one(self.0.expose_secret())
    }

    #[staticmethod]
    fn _restore(secret: &[u8]) -> Self {
        Self(Key::secret(secret))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> Result<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((
            py.get_type::<Self>().getattr("_restore")?,
            (PyBytes::new(py, self.0.expose_secret()),),
        ))
    }
}

pub fn keyring(default: Option<PyKey>, fetched: PyKeys) -> Keyring {
    let fetched = fetched.into_iter().map(|(reference, key)| (reference, key.0)).collect();
    Keyring {
        default: default.map(|key| key.0),
        fetched,
        vaults: Some(Arc::new(arrowmask_storage::azure::KeyVaults::default())),
        notebook: Some(Arc::new(PythonNotebook)),
        ..Keyring::default()
    }
}

/// The platforms' own secret services, which exist only in Python.
struct PythonNotebook;

impl PythonNotebook {
    fn call(function: &str, reference: &str) -> arrowmask_core::Result<Option<Zeroizing<String>>> {
        Python::attach(|py| {
            let result = py.import("arrowmask._notebook").and_then(|module| {
                module.call_method1(function, (reference,))?.extract::<Option<String>>()
            });
            result
                .map(|secret| secret.map(Zeroizing::new))
                .map_err(|error| Error::key(error.value(py).to_string()))
        })
    }
}

impl Notebook for PythonNotebook {
    fn secret(&self, reference: &str) -> arrowmask_core::Result<Zeroizing<String>> {
        Self::call("secret", reference)?
            .ok_or_else(|| Error::key(format!("the platform gave no secret for {reference}")))
    }

    fn vault_token(&self) -> arrowmask_core::Result<Option<Zeroizing<String>>> {
        Self::call("token", "vault")
    }
}

/// The arguments that give [`keyring`] these keys again.
pub fn pickled(keys: &Keyring) -> (Option<PyKey>, PyKeys) {
    (
        keys.default.clone().map(PyKey),
        keys.fetched
            .iter()
            .map(|(reference, key)| (reference.clone(), PyKey(key.clone())))
            .collect(),
    )
}
