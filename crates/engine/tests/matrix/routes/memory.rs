//! A table in memory, masked as the Python bindings do it.

use arrow_array::RecordBatch;
use arrowmask_core::binder::Binder;
use arrowmask_core::plan::Plan;
use arrowmask_core::{Direction, Policy, Result};
use arrowmask_engine::dataset::{Dataset, Memory};
use serde_json::Value;

use super::Route;
use crate::arrow;
use crate::case::Case;

pub struct MemoryRoute {
    source: RecordBatch,
    copy: Option<RecordBatch>,
}

impl MemoryRoute {
    pub fn new(case: &Case) -> Self {
        Self { source: arrow::batch(case, &case.rows), copy: None }
    }
}

fn apply(policy: &Policy, direction: Direction, batch: &RecordBatch) -> Result<RecordBatch> {
    let mut binder = Binder::new(policy.table("")?.clone(), direction.into());
    Plan::new(&mut binder, &batch.schema(), std::slice::from_ref(batch))?.apply(batch)
}

fn dataset(batch: &RecordBatch) -> Box<dyn Dataset> {
    Box::new(Memory::of(batch.schema(), vec![batch.clone()]))
}

impl Route for MemoryRoute {
    fn name(&self) -> String {
        "memory".to_owned()
    }

    fn source(&self) -> Box<dyn Dataset> {
        dataset(&self.source)
    }

    fn mask(&mut self, policy: &Policy) -> Result<Vec<Value>> {
        let copy = self.copy.insert(apply(policy, Direction::Mask, &self.source)?);
        Ok(arrow::rows(copy.clone()))
    }

    fn copy(&self) -> Box<dyn Dataset> {
        dataset(self.copy.as_ref().unwrap())
    }

    /// Buffers are taken whole, with whatever lies under nulls. Arrays' own types have metadata too.
    fn output(&self) -> Vec<u8> {
        let Some(copy) = &self.copy else { return Vec::new() };
        let mut bytes = format!("{:?}", copy.schema()).into_bytes();
        let mut arrays: Vec<_> = copy.columns().iter().map(|column| column.to_data()).collect();
        while let Some(array) = arrays.pop() {
            bytes.extend(format!("{:?}", array.data_type()).bytes());
            bytes.extend(array.buffers().iter().flat_map(|buffer| buffer.as_slice()));
            arrays.extend_from_slice(array.child_data());
        }
        bytes
    }

    fn unmask(&self, policy: &Policy) -> Option<Result<Vec<Value>>> {
        Some(apply(policy, Direction::Unmask, self.copy.as_ref()?).map(arrow::rows))
    }
}
