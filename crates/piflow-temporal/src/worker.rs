//! `piflowctl worker`: hosts passes and carries out their errands, for one queue.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use piflow_engine::driver::remote::Address;
use piflow_engine::runtime::block_on;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker};

use crate::activities::{Activities, HEARTBEAT};
use crate::replicas::Replicas;
use crate::store::Store;
use crate::workflow::Pass;
use crate::{Error, connection, explain};

/// A pass waits this long for the worker that has it in memory, before another one replays it.
const STICKY_PATIENCE: Duration = Duration::from_secs(2);
const WORKFLOW_SLOTS: usize = 32;
const MOST_CACHED_WORKFLOWS: usize = 200;
const TICK: Duration = Duration::from_millis(100);

pub struct WorkerOptions {
    pub address: Address,
    pub folder: PathBuf,
    /// How many errands it carries out at once.
    pub slots: usize,
    /// How long those get to finish once it is told to stop. The rest go to other workers.
    pub grace: Duration,
    pub log: fn(&str),
}

/// Returns after `interrupt` is set. `ready` is called when it is about to take work.
pub fn work(
    options: WorkerOptions,
    interrupt: &AtomicBool,
    ready: impl FnOnce(),
) -> Result<(), Error> {
    let WorkerOptions { address, folder, slots, grace, log } = options;
    let store = Store::open(&address.store)?;
    let replicas = Replicas::open(&folder, Arc::new(store.clone()), slots)?;
    let client = block_on(connection::open(&address.temporal, &store))?;
    let failed = |error: &dyn std::error::Error| Error::Worker(explain(error));
    let fixed = FixedSizeSlotSupplier::new;
    let tuner = TunerHolder::builder()
        .workflow_task_slot_supplier(fixed(WORKFLOW_SLOTS))
        .activity_task_slot_supplier(fixed(slots))
        .local_activity_task_slot_supplier(fixed(1))
        .nexus_task_slot_supplier(fixed(1))
        .build();
    let options = temporalio_sdk::WorkerOptions::new(address.queue)
        .register_workflow::<Pass>()
        .map_err(|it| failed(&it))?
        .register_activities(Activities { store, replicas: replicas.clone(), log })
        .tuner(tuner)
        .max_cached_workflows(MOST_CACHED_WORKFLOWS)
        .sticky_queue_schedule_to_start_timeout(STICKY_PATIENCE)
        .max_heartbeat_throttle_interval(HEARTBEAT)
        .graceful_shutdown_period(grace)
        .build();
    let worked = block_on(async {
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(|it| failed(&it))?;
        let mut worker = Worker::new(&runtime, client, options).map_err(|it| failed(&it))?;
        let shut_down = worker.shutdown_handle();
        let tend = async {
            while !interrupt.load(Ordering::Relaxed) {
                tokio::time::sleep(TICK).await;
                let replicas = replicas.clone();
                tokio::task::spawn_blocking(move || replicas.tidy());
            }
            shut_down();
            std::future::pending().await
        };
        ready();
        tokio::select! {
            worked = worker.run() => worked.map_err(|it| failed(&it)),
            never = tend => never,
        }
    });
    replicas.clear();
    worked
}
