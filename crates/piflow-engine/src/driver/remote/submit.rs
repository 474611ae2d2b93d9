//! Handing a pass to a fleet, or finding the one that was handed over before.

use std::path::Path;
use std::sync::Arc;

use piflow_core::record::{Outcome, Record, Settings, Version, WORKSPACE_KEY};
use piflow_core::scheduler::State;

use super::mirror::Mirror;
use super::receipt::Receipt;
use super::transfer::{Transfer, kept_for};
use super::{Fleet, Order, Signal, luggage};
use crate::attempt::place;
use crate::clock;
use crate::driver::book::Book;
use crate::driver::{Claim, Notice, Request, Run, open_pass, run};
use crate::error::{EngineError, Result};
use crate::flow::{Runner, Session, Setup};
use crate::folder::control::Cancellation;
use crate::folder::journal::{Journal, Replayed};
use crate::folder::lock::RunLock;
use crate::folder::questions::{Marker, MarkerStatus};
use crate::folder::{RunFolder, control};

/// Returns with the pass still open if it is interrupted: the run goes on without its mirror.
pub(in crate::driver) fn drive(
    claim: Claim,
    fleet: &dyn Fleet,
    request: &Request,
    interrupt: &dyn Fn() -> bool,
    observe: &mut dyn FnMut(Notice),
) -> Result<State> {
    let Claim { folder, lock, .. } = claim;
    if let Some(receipt) = Receipt::read(&folder)? {
        let is_outdated = *receipt.order.plan != *request.plan
            || receipt.order.settings.args != request.settings.args;
        let wait = Signal::Wait { park: request.park, unattended: request.unattended };
        let state = follow(receipt, &lock, fleet, request, vec![wait], interrupt, observe)?;
        match state.pass().closed {
            // What it was parked for may have changed while nobody was attached.
            Some(Outcome::Parked(_) | Outcome::Interrupted | Outcome::Superseded) => {}
            Some(Outcome::Ok | Outcome::Failed) if is_outdated => {}
            Some(_) | None => return Ok(state),
        }
    }
    control::take(&folder);
    loop {
        let receipt = submit(&folder, &lock, fleet, request)?;
        let state = follow(receipt, &lock, fleet, request, Vec::new(), interrupt, observe)?;
        if state.pass().closed != Some(Outcome::Superseded) {
            return Ok(state);
        }
    }
}

/// Stops the open pass of a run that nobody is attached to, and mirrors it to its end.
pub fn cancel(
    folder: &RunFolder,
    fleet: &dyn Fleet,
    observe: &mut dyn FnMut(Notice),
) -> Result<Cancellation> {
    let lock = RunLock::acquire(folder)?;
    let Some(receipt) = Receipt::read(folder)? else {
        drop(lock);
        return control::cancel(folder);
    };
    let mut request = Request::new(receipt.order.plan.clone(), receipt.order.settings.clone())?;
    request.place(folder)?;
    request.runner = Some(Runner::new(Setup::of(request.settings.roots.workspace.as_ref())?));
    let stop = vec![Signal::Stop(Outcome::Cancelled)];
    let state = follow(receipt, &lock, fleet, &request, stop, &|| false, observe)?;
    drop(lock);
    match state.pass().closed {
        Some(Outcome::Cancelled) => Ok(Cancellation::Done),
        // It had ended or parked by itself.
        Some(_) | None => control::cancel(folder),
    }
}

fn submit(
    folder: &RunFolder,
    lock: &RunLock,
    fleet: &dyn Fleet,
    request: &Request,
) -> Result<Receipt> {
    luggage::check(request)?;
    let (run, _) = take_up(folder, lock, fleet, request)?;
    open_pass(&run, request)?;
    place::put_back(&run, None, run.book.read(State::orphans))?;
    run.store.flush()?;
    run.book.flush()?;

    let (records, _) = read_records(folder)?;
    let transfer = Transfer { store: &run.store, shelf: &fleet.shelf() };
    let roots = &run.settings.roots;
    let seen = run.hashes.look_at(luggage::gather(&run, request), None);
    let mut files = transfer.send_seen(roots, &seen)?;
    // Without one, what git ignores would count as the nodes' output.
    if Path::new(&roots.workspace).ancestors().any(|folder| folder.join(".git").exists()) {
        files.insert(format!("{WORKSPACE_KEY}/.git"), Some(Version::Folder));
    }
    transfer.send_kept(records.iter().flat_map(|record| kept_for(&record.event)))?;

    let pending = Marker::all(folder).into_iter().filter(|it| it.status == MarkerStatus::Pending);
    let answered =
        |it: Marker| Some((it.hash.clone(), it.answer(it.waiting_reply(folder)?, clock::now())));
    let order = Order {
        version: env!("CARGO_PKG_VERSION").into(),
        plan: request.plan.clone(),
        settings: request.settings.clone(),
        park: request.park,
        unattended: request.unattended,
        is_paused: crate::flow::is_paused(roots.workspace.as_ref()),
        answers: pending.filter_map(answered).collect(),
        luggage: transfer.send_list(&files)?,
        base: records.len(),
    };
    let id = format!("{}-{:016x}", request.settings.run, fastrand::u64(..));
    let receipt = Receipt { id, address: fleet.address().clone(), is_started: false, order };
    receipt.write(folder).map(|()| receipt)
}

/// The pass keeps the definition that it was submitted with.
fn follow(
    mut receipt: Receipt,
    lock: &RunLock,
    fleet: &dyn Fleet,
    asked: &Request,
    signals: Vec<Signal>,
    interrupt: &dyn Fn() -> bool,
    observe: &mut dyn FnMut(Notice),
) -> Result<State> {
    let folder = RunFolder::at(&asked.settings.roots.run);
    let request = Request {
        plan: receipt.order.plan.clone(),
        settings: Settings {
            roots: asked.settings.roots.clone(),
            ..receipt.order.settings.clone()
        },
        ..asked.clone()
    };
    let (run, records) = take_up(&folder, lock, fleet, &request)?;
    if !receipt.is_started {
        let first = &records[..receipt.order.base.min(records.len())];
        fleet.start(&receipt.id, &receipt.order, first).map_err(EngineError::Fleet)?;
        receipt.is_started = true;
        receipt.write(&folder)?;
    }
    let mirror = Mirror::new(&run, &request, fleet, &receipt, records.len(), signals, observe)?;
    if mirror.follow(interrupt)? {
        Receipt::remove(&folder)?;
    }
    Ok(run.book.into_state())
}

/// The run as its journal tells it, with all that happened in its last pass as news.
fn take_up(
    folder: &RunFolder,
    lock: &RunLock,
    fleet: &dyn Fleet,
    request: &Request,
) -> Result<(Run, Vec<Record>)> {
    let (records, replayed) = read_records(folder)?;
    let book = Book::retelling(&records, Journal::open(folder.journal(), replayed.length)?);
    let session = |flow| Session::new(request, flow, &replayed.state, lock.for_reapers()?);
    let session = request.plan.flow.as_ref().map(session).transpose()?.map(Arc::new);
    // It starts nothing, so this machine need not have a jail.
    let unjailed =
        Request { settings: Settings { unjailed: true, ..Settings::default() }, ..request.clone() };
    let mut run = Run::new(request, book, Some(run::launcher(&unjailed, lock)?), session);
    run.store.stand_before(fleet.shelf());
    Ok((run, records))
}

fn read_records(folder: &RunFolder) -> Result<(Vec<Record>, Replayed)> {
    let (mut records, mut replayed) = (Vec::new(), Replayed::default());
    replayed.catch_up(&folder.journal(), &mut |_, record, _| records.push(record.clone()))?;
    Ok((records, replayed))
}
