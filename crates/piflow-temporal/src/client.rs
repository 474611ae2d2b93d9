//! The submitter's side: Temporal as a [`Fleet`].

use std::io;
use std::sync::Arc;
use std::time::Duration;

use piflow_core::record::Record;
use piflow_engine::driver::remote::{Address, Entry, Fleet, Order, Shelf, Signal, Tidings};
use piflow_engine::runtime::block_on;
use temporalio_client::errors::{WorkflowQueryError, WorkflowStartError};
use temporalio_client::{
    Client, QueryRejectCondition, WorkflowExecutionStatus, WorkflowHandle, WorkflowIdReusePolicy,
    WorkflowQueryOptions, WorkflowSignalOptions, WorkflowStartOptions,
};

use crate::connection::{self, within};
use crate::host::Course;
use crate::store::{self, Store};
use crate::workflow::Pass;
use crate::{Error, explain};

/// Long enough for another worker to take over a pass and replay it.
const CALL_TIMEOUT: Duration = Duration::from_secs(8);

struct Temporal {
    address: Address,
    client: Client,
    store: Store,
}

pub fn connect(address: Address) -> Result<Arc<dyn Fleet>, Error> {
    let store = Store::open(&address.store)?;
    let client = block_on(connection::open(&address.temporal, &store))?;
    Ok(Arc::new(Temporal { address, client, store }))
}

impl Temporal {
    fn handle(&self, id: &str) -> WorkflowHandle<Client, Pass> {
        self.client.get_workflow_handle(id)
    }

    fn query(
        &self,
        id: &str,
        from: usize,
        unless: QueryRejectCondition,
    ) -> Result<Vec<Entry>, WorkflowQueryError> {
        let options = WorkflowQueryOptions::builder().rpc_options(within(CALL_TIMEOUT));
        block_on(self.handle(id).query(
            Pass::entries,
            from,
            options.reject_condition(unless).build(),
        ))
    }

    fn archived(&self, id: &str, from: usize) -> io::Result<Option<Tidings>> {
        let Some(content) = block_on(self.store.read(&store::pass(id)))? else { return Ok(None) };
        let entries: Vec<Entry> = serde_json::from_slice(&content)?;
        Ok(Some(Tidings::Entries(entries.into_iter().skip(from).collect())))
    }

    fn trouble(&self, error: &WorkflowQueryError) -> io::Error {
        use temporalio_client::tonic::Code::{Cancelled, DeadlineExceeded, FailedPrecondition};
        let Address { temporal, queue, .. } = &self.address;
        io::Error::other(match error {
            WorkflowQueryError::Rpc(status)
                if matches!(status.code(), Cancelled | DeadlineExceeded | FailedPrecondition) =>
            {
                format!(
                    "no worker on the queue `{queue}` answers ({}); it takes a `piflowctl worker` \
                     of this version, with the same `--store`",
                    status.message()
                )
            }
            WorkflowQueryError::Rpc(status) => {
                format!("Temporal at {temporal}: {}", status.message())
            }
            error => format!("Temporal at {temporal}: {}", explain(error)),
        })
    }
}

impl Fleet for Temporal {
    fn address(&self) -> &Address {
        &self.address
    }

    fn shelf(&self) -> Arc<dyn Shelf> {
        Arc::new(self.store.clone())
    }

    fn start(&self, id: &str, order: &Order, records: &[Record]) -> io::Result<()> {
        if self.archived(id, usize::MAX)?.is_some() {
            return Ok(());
        }
        let options = WorkflowStartOptions::new(&self.address.queue, id)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .build();
        let course = Course::begin(order.clone(), records);
        match block_on(self.client.start_workflow(Pass::run, course, options)) {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(()),
            Err(error) => {
                let (temporal, cause) = (&self.address.temporal, explain(&error));
                Err(io::Error::other(format!(
                    "Temporal at {temporal} did not take the run: {cause}"
                )))
            }
        }
    }

    fn entries(&self, id: &str, from: usize) -> io::Result<Tidings> {
        use WorkflowExecutionStatus::{Canceled, Failed, Terminated, TimedOut};
        let error = match self.query(id, from, QueryRejectCondition::NotOpen) {
            Ok(entries) => return Ok(Tidings::Entries(entries)),
            Err(error) => error,
        };
        match (self.archived(id, from)?, error) {
            (Some(tidings), _) => Ok(tidings),
            (None, WorkflowQueryError::NotFound(_)) => Ok(Tidings::Unknown),
            (None, WorkflowQueryError::Rejected { status }) => {
                let entries = self.query(id, from, QueryRejectCondition::None);
                let entries = entries.map_err(|error| self.trouble(&error))?;
                Ok(match status {
                    Some(Canceled | Failed | Terminated | TimedOut) => Tidings::Abandoned(entries),
                    _ => Tidings::Entries(entries),
                })
            }
            (None, error) => Err(self.trouble(&error)),
        }
    }

    fn signal(&self, id: &str, signal: &Signal) -> io::Result<()> {
        let options = WorkflowSignalOptions::builder().rpc_options(within(CALL_TIMEOUT)).build();
        block_on(self.handle(id).signal(Pass::signal, signal.clone(), options))
            .map_err(|error| io::Error::other(explain(&error)))
    }
}
