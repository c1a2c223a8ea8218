//! Work is spread over cores only inside [`with_threads`], and stays on the caller's thread otherwise.

use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;

/// The process that started each pool. A forked child inherits a pool but none of its threads.
static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());

/// Runs `work` with `threads` threads at its disposal, or one for each core if that is 0.
pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    match pool(threads) {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// How many threads a request for `threads` gets: 0 means one for each core.
pub fn count(threads: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    if threads == 0 { cores } else { threads.min(cores) }
}

fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    if threads == 1 {
        return None;
    }
    let threads = count(threads);
    let process = std::process::id();
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = pools
        .iter()
        .find(|(owner, pool)| *owner == process && pool.current_num_threads() == threads)
    {
        return Some(pool.clone());
    }
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(threads).build().ok()?);
    pools.push((process, pool.clone()));
    Some(pool)
}

/// How many threads the caller may use.
pub fn available() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

/// Maps `items` in parallel. Of several errors it gives the first, so that reruns agree.
pub fn map<I: Send, T: Send>(
    items: Vec<I>,
    work: impl Fn(I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    if available() == 1 || items.len() == 1 {
        return items.into_iter().map(work).collect();
    }
    items.into_par_iter().with_max_len(1).map(work).collect::<Vec<_>>().into_iter().collect()
}
