//! How a process starts, is fed and ends, and that nothing of it is left.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use piflow_engine::jail::{Confinement, Sandbox};
use piflow_engine::process::{Exit, Flow, Launch, Launcher, StopSignal, Stream};
use piflow_testkit::processes_in;

use super::{LITTER, cell, launch, launcher, run, script};
use crate::project::{BINARY, Project};

#[test]
fn input_and_output_larger_than_a_pipe_pass_whole() {
    let project = Project::new();
    let input: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
    let launch =
        Launch { stdin: input.clone(), ..script(&project.root, "cat; echo end >&2; exit 3") };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let exit =
        cell(&project, &[], &[]).run(launch, &StopSignal::default(), &mut |stream, bytes| {
            match stream {
                Stream::Stdout => stdout.extend_from_slice(bytes),
                Stream::Stderr => stderr.extend_from_slice(bytes),
            }
            Flow::Continue
        });
    assert_eq!(exit.unwrap(), Exit::Code(3));
    assert!(stdout == input);
    assert_eq!(stderr, b"end\n");
}

#[test]
fn each_way_to_end_is_told_apart() {
    let project = Project::new();
    let mut cell = cell(&project, &[], &[]);
    let soon = Duration::from_millis(50);
    let hang = || script(&project.root, "echo started; sleep 600");
    assert_eq!(run(&mut cell, &project, "kill -PIPE $$").exit, Exit::Signal(13));
    let deadline = Some(Instant::now() + soon);
    assert_eq!(launch(&mut cell, Launch { deadline, ..hang() }).exit, Exit::TimedOut);
    assert_eq!(launch(&mut cell, Launch { stall: Some(soon), ..hang() }).exit, Exit::Stalled);

    let stop = StopSignal::default();
    for flow in [Flow::Stop, Flow::StopAfter(soon)] {
        assert_eq!(cell.run(hang(), &stop, &mut |_, _| flow).unwrap(), Exit::Stopped);
    }
    let patient = Flow::StopAfter(Duration::from_secs(600));
    let exit = cell.run(script(&project.root, "echo done"), &stop, &mut |_, _| patient);
    assert_eq!(exit.unwrap(), Exit::Code(0));

    let exit = cell.run(hang(), &stop, &mut |_, _| {
        stop.raise();
        Flow::Continue
    });
    assert_eq!(exit.unwrap(), Exit::Cancelled);
    assert!(stop.sleep(Duration::from_secs(600)));
    run(&mut cell, &project, "true").succeeds();
}

#[test]
fn a_program_that_cannot_start_says_why() {
    let project = Project::new();
    project.write("in/plain", "").write("in/crlf", "#!/bin/sh\r\n").write("outside", "#!/bin/sh\n");
    for file in ["in/crlf", "outside"] {
        fs::set_permissions(project.root.join(file), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut cell = cell(&project, &["in"], &[]);
    for (program, cwd, why) in [
        ("no-such-program", "", "not found on PATH"),
        ("./absent", "", "does not exist"),
        ("in/plain", "", "not executable"),
        ("in/crlf", "", "CRLF"),
        ("./outside", "", "contract.readScope"),
        ("true", "absent", "working folder"),
    ] {
        let asked =
            Launch { program: program.into(), cwd: project.root.join(cwd), ..Launch::default() };
        let exit = launch(&mut cell, asked).exit;
        assert!(matches!(&exit, Exit::NotStarted(said) if said.contains(why)), "{exit:?}");
    }
}

#[test]
fn nothing_survives_an_exit_with_or_without_the_jail() {
    for sandbox in [Sandbox::Local, Sandbox::DangerFullAccess] {
        let project = Project::new();
        let mut cell = launcher(sandbox).cell(Confinement::default()).unwrap();
        assert_eq!(run(&mut cell, &project, LITTER).succeeds(), "ready\n");
        assert_eq!(processes_in(&project.root).len(), 0);
    }
}

#[test]
fn what_ignores_a_request_to_stop_is_killed() {
    let project = Project::new();
    let stubborn = script(&project.root, &format!("{LITTER} sleep 600"));
    let exit = cell(&project, &[], &[]).run(stubborn, &StopSignal::default(), &mut |_, _| {
        assert!(processes_in(&project.root).len() > 5);
        Flow::Stop
    });
    assert_eq!(exit.unwrap(), Exit::Stopped);
    assert_eq!(processes_in(&project.root).len(), 0);
}

#[test]
fn a_process_may_clean_up_when_it_is_asked_to_stop() {
    let project = Project::new();
    let polite = "trap 'sleep 0.1; echo bye; exit' TERM; echo hello; while :; do sleep 0.01; done";
    let mut said = Vec::new();
    let launch = script(&project.root, polite);
    let exit = cell(&project, &[], &[]).run(launch, &StopSignal::default(), &mut |_, bytes| {
        said.extend_from_slice(bytes);
        Flow::Stop
    });
    assert_eq!(exit.unwrap(), Exit::Stopped);
    assert!(said.ends_with(b"bye\n"));
}

#[test]
fn a_long_lived_child_ends_with_its_guard() {
    let project = Project::new();
    let server = script(&project.root, "setsid sleep 600 & cat");
    let child = cell(&project, &[], &[]).spawn(server).unwrap();
    let mut requests = File::from(child.stdin);
    requests.write_all(b"ping\n").unwrap();
    let reply = BufReader::new(File::from(child.stdout)).lines().next();
    assert_eq!(reply.unwrap().unwrap(), "ping");
    drop(child.guard);
    assert_eq!(processes_in(&project.root).len(), 0);
}

#[test]
fn the_reapers_hold_the_lock_until_the_launcher_is_gone() {
    let project = Project::new();
    project.write("lock", "");
    let open = || File::open(project.root.join("lock")).unwrap();
    let lock = open();
    lock.lock().unwrap();
    let launcher = Launcher::new(BINARY.into(), Sandbox::Local, Some(lock.into())).unwrap();
    launcher.warm_up(2);
    let mut cell = launcher.cell(Confinement::default()).unwrap();
    let reaper = run(&mut cell, &project, "printf %s $PPID").succeeds();
    let held = fs::read_dir(format!("/proc/{reaper}/fd")).unwrap().flatten();
    let mut targets = held.filter_map(|entry| fs::read_link(entry.path()).ok());
    assert!(targets.any(|target| target == project.root.join("lock")));
    drop((cell, launcher));
    assert!(!fs::exists(format!("/proc/{reaper}")).unwrap());
    // Another test's child has a copy of the descriptor between its start and its `exec`.
    crate::project::wait_until("the lock is free", || open().try_lock().is_ok());
}

#[test]
fn a_process_outside_cannot_be_signalled() {
    if !kernel_is_at_least(6, 12) {
        return;
    }
    let project = Project::new();
    let mut cell = cell(&project, &[], &[]);
    run(&mut cell, &project, "kill -0 $$").succeeds();
    assert!(run(&mut cell, &project, "kill -0 $PPID").output.contains("not permitted"));
}

#[test]
fn only_sockets_in_the_write_scope_can_be_reached() {
    if !kernel_is_at_least(7, 3) {
        return;
    }
    let project = Project::new();
    project.write("read/a", "").write("write/a", "");
    let named = |path: &str| SocketAddr::from_pathname(project.root.join(path)).unwrap();
    let nameless = SocketAddr::from_abstract_name(project.root.to_str().unwrap()).unwrap();
    let cell = cell(&project, &["read"], &["write"]);
    for (address, reachable) in
        [(named("write/s"), true), (named("read/s"), false), (nameless, false)]
    {
        let _listener = UnixListener::bind_addr(&address).unwrap();
        let connected = cell.confined(|| UnixStream::connect_addr(&address).is_ok()).unwrap();
        assert_eq!(connected, reachable, "{address:?}");
    }
}

fn kernel_is_at_least(major: u32, minor: u32) -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()).ge([major, minor])
}
