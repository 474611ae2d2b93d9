//! A run on a terminal.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::approvals::gated;
use crate::project::TEMPLATE;

#[test]
fn progress_is_live_and_the_question_is_asked_there() {
    let project = gated();
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let name = ptsname(&screen, Vec::new()).unwrap().into_string().unwrap();
    let open = || File::options().read(true).write(true).open(&name).unwrap();
    let mut command = project.command(&["run", TEMPLATE, "--run", "one"]);
    let mut child =
        command.env("TERM", "xterm").stdin(open()).stdout(open()).stderr(open()).spawn().unwrap();
    drop(command);

    let (mut screen, mut shown) = (File::from(screen), String::new());
    let mut after = |text: &str, typed: &str| {
        while !shown.contains(text) {
            let mut chunk = [0; 4096];
            let length =
                screen.read(&mut chunk).unwrap_or_else(|_| panic!("no {text:?} in {shown:?}"));
            shown.push_str(&String::from_utf8_lossy(&chunk[..length]));
        }
        screen.write_all(typed.as_bytes()).unwrap();
    };
    after("/3 nodes", "");
    after("yes, or no and why > ", "maybe\n");
    after("does not answer the question", "no, too dull\n");
    after("rejected by a person: too dull", "");
    after("go on from there", "");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}
