//! Reads in order, works in parallel, and writes in order, with a bounded amount in between.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use arrowmask_core::{Error, Result};

struct Queue<O> {
    issued: usize,
    written: usize,
    finished: BTreeMap<usize, Result<O>>,
    /// Whether some thread is writing.
    draining: bool,
    failure: Option<Error>,
}

/// A panic elsewhere has been reported already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::of_panic()))
}

/// Every thread takes all three steps, so that a piece stays in one core's cache. At most `window`
/// pieces are under way. Of several errors, the one earliest in the input is given.
pub fn in_order<I, O: Send>(
    threads: usize,
    window: usize,
    next: impl FnMut() -> Result<Option<I>> + Send,
    work: impl Fn(I) -> Result<O> + Sync,
    write: impl FnMut(O) -> Result<()> + Send,
) -> Result<()> {
    let (source, sink, room) = (Mutex::new(Some(next)), Mutex::new(write), Condvar::new());
    let queue = Mutex::new(Queue {
        issued: 0,
        written: 0,
        finished: BTreeMap::new(),
        draining: false,
        failure: None,
    });

    let take = || {
        let mut source = lock(&source);
        let is_full = |queue: &mut Queue<O>| {
            queue.failure.is_none() && queue.issued - queue.written >= window
        };
        let waited = room.wait_while(lock(&queue), is_full).unwrap_or_else(PoisonError::into_inner);
        waited.failure.is_none().then_some(())?;
        drop(waited);
        let item = guarded(source.as_mut()?).transpose();
        if !matches!(item, Some(Ok(_))) {
            *source = None;
        }
        let mut queue = lock(&queue);
        queue.issued += 1;
        Some((queue.issued - 1, item?))
    };
    let run = || {
        while let Some((number, item)) = take() {
            let result = item.and_then(|item| guarded(|| work(item)));
            let mut state = lock(&queue);
            state.finished.insert(number, result);
            if std::mem::replace(&mut state.draining, true) {
                continue;
            }
            while let (due, None) = (state.written, &state.failure)
                && let Some(result) = state.finished.remove(&due)
            {
                drop(state);
                let outcome = result.and_then(|piece| guarded(|| lock(&sink)(piece)));
                state = lock(&queue);
                (state.written, state.failure) = (due + 1, outcome.err());
                // Waking nobody still costs a system call.
                if state.issued - due >= window {
                    room.notify_all();
                }
            }
            state.draining = false;
        }
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(run)));
        run();
    });
    lock(&queue).failure.take().map_or(Ok(()), Err)
}

/// How many small requests to a disk or a network may be waiting at once.
pub const WAITERS: usize = 16;

/// Maps `items` with `work` that mostly waits for a store.
pub fn side_by_side<I, O: Send>(
    mut items: impl ExactSizeIterator<Item = I> + Send,
    work: impl Fn(I) -> Result<O> + Sync,
) -> Result<Vec<O>> {
    let mut results = Vec::new();
    let keep = |result| {
        results.push(result);
        Ok(())
    };
    in_order(WAITERS.min(items.len()), usize::MAX, || Ok(items.next()), work, keep)?;
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(threads: usize, bad: impl Fn(usize) -> bool + Sync) -> (Vec<usize>, Result<()>) {
        let (mut numbers, mut written) = (0..5000, Vec::new());
        let work =
            |number| if bad(number) { Err(Error::data("bad").at_row(number)) } else { Ok(number) };
        let result = in_order(
            threads,
            2 * threads,
            || Ok(numbers.next()),
            work,
            |number| {
                written.push(number);
                Ok(())
            },
        );
        (written, result)
    }

    #[test]
    fn pieces_are_written_in_order_up_to_the_first_error() {
        for threads in [1, 2, 7] {
            let (written, result) = run(threads, |_| false);
            assert!(result.is_ok() && written.into_iter().eq(0..5000));
            let (written, result) = run(threads, |number| number >= 3000);
            assert!(result.unwrap_err().row == Some(3000) && written.into_iter().eq(0..3000));
        }
    }
}
