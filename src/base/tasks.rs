//! The one runtime for asynchronous work. It starts on first use, and ends with the process.

use std::pin::Pin;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use super::{Code, Problem, Result};

/// Each HTTP client that waits for a turn holds one, and they are made only when needed.
const MOST_BLOCKING_THREADS: usize = 4096;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).max_blocking_threads(MOST_BLOCKING_THREADS).enable_all();
    builder.build().expect("the system can start a thread")
});

/// Runs a future to its end on this thread, which may itself be running one.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| RUNTIME.block_on(future))
}

/// Runs a future in the background.
pub fn spawn(future: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(future);
}

/// Keeps a large future out of the future and the stack of its caller, who may never need it.
#[inline(never)]
pub fn on_heap<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}

/// Runs work that blocks on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = RUNTIME.spawn_blocking(work).await;
    done.map_err(|error| Problem::new(Code::InternalError, error.to_string()))?
}
