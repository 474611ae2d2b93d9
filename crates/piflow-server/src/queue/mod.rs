//! The durable queue: it takes runs on, drives a bounded number at once, and keeps parked ones as a
//! few paths each, with no thread, process or open file.

mod board;
mod intake;
pub mod order;
mod standing;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::JoinHandle;

use piflow_core::record::Millis;
use piflow_core::scheduler::State;
use piflow_engine::flow::Runner;
use piflow_engine::folder::RunFolder;
use piflow_engine::secrets::Secrets;

use self::board::Board;
pub use self::intake::Accepted;
pub use self::order::{Defaults, Origin};
use crate::catalog::Catalog;
use crate::runs::{self, Host, InHand};
use crate::store::Store;
use crate::{Log, Result};

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Runs that are driven at once.
    pub running: usize,
    /// Runs that wait for a worker. Parked ones do not count.
    pub queued: usize,
}

pub struct Queue {
    pub runner: Arc<Runner>,
    pub catalog: Catalog,
    pub store: Store,
    pub log: Log,
    capacity: Capacity,
    defaults: Defaults,
    board: Board,
    /// Deliveries with the same id take the same one.
    turns: [Mutex<()>; 64],
    interrupt: AtomicBool,
    listener: OnceLock<mpsc::Sender<News>>,
}

/// What a chat may want to hear of.
pub enum News {
    Asks(RunFolder),
    Ended { folder: RunFolder, chat: i64 },
}

/// What the server knows of a run that its folder does not.
#[derive(Clone, Copy)]
struct Charge {
    chat: Option<i64>,
    /// The time of the journal's last record when somebody asked the run to go on.
    resume_past: Option<Millis>,
}

impl Capacity {
    pub const DEFAULT: Self = Self { running: 16, queued: 10_000 };
}

impl Charge {
    fn is_resuming(self, state: &State) -> bool {
        self.resume_past == Some(state.pass().updated_at)
    }
}

impl Queue {
    /// Loads the project and takes up unfinished runs. Nothing is driven yet.
    pub fn open(
        runner: Arc<Runner>,
        store: Store,
        capacity: Capacity,
        defaults: Defaults,
        log: Log,
    ) -> Result<Arc<Self>> {
        let queue = Self {
            catalog: Catalog::load(runner.clone(), store.clone(), log.clone())?,
            board: Board::default(),
            turns: [const { Mutex::new(()) }; _],
            interrupt: AtomicBool::new(false),
            listener: OnceLock::new(),
            runner,
            store,
            log,
            capacity,
            defaults,
        };
        queue.recover()?;
        Ok(Arc::new(queue))
    }

    /// The workers return after [`Self::wind_down`].
    pub fn start_workers(self: &Arc<Self>) -> Vec<JoinHandle<()>> {
        let queues = std::iter::repeat_n(self.clone(), self.capacity.running);
        queues.map(|queue| std::thread::spawn(move || queue.work())).collect()
    }

    /// For one listener.
    pub fn news(&self) -> mpsc::Receiver<News> {
        let (listener, news) = mpsc::channel();
        self.listener.get_or_init(|| listener);
        news
    }

    /// Completes when the run has parked or ended, or the server has stopped.
    pub fn rested(&self, folder: &RunFolder) -> impl Future<Output = ()> + use<> {
        self.board.rested(folder)
    }

    pub fn address(&self, folder: &RunFolder) -> String {
        runs::address_of(self.runner.workspace(), folder)
    }

    /// Takes nothing more on, and lets the work under way finish.
    pub fn wind_down(&self) {
        self.board.close();
        self.runner.wind_down();
    }

    /// Stops the work under way too.
    pub fn interrupt(&self) {
        self.interrupt.store(true, Ordering::Relaxed);
    }

    /// For when the workers have returned.
    pub fn finish(&self) -> Result<()> {
        self.board.dismiss_waiters();
        self.store.call(|_| Ok(()))?;
        Ok(self.runner.write_state_view()?)
    }

    fn tell(&self, news: News) {
        self.listener.get().map(|listener| listener.send(news));
    }
}

impl Host for Queue {
    fn secrets(&self) -> Secrets {
        self.runner.secrets().clone()
    }

    fn in_hand(&self, folder: &RunFolder) -> Option<InHand> {
        self.board.in_hand(folder)
    }

    fn trouble(&self, folder: &RunFolder) -> Option<String> {
        self.board.trouble(folder)
    }

    fn nudge(&self, folder: &RunFolder) {
        self.look_at(folder);
    }
}
