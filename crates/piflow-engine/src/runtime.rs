//! The one tokio runtime, started when something first needs the network or an MCP server.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

/// The threads only move messages, so more of them would just cost start-up time.
const WORKERS: usize = 2;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(WORKERS)
        .thread_name("piflow-io")
        .enable_all()
        .build()
        .expect("the system refused the threads or descriptors of an I/O runtime")
});

/// Runs `future` on the calling thread, which must not itself be running an async task.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

pub fn handle() -> &'static Handle {
    RUNTIME.handle()
}
