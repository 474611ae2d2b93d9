//! What a jailed process can read and write.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};

use piflow_engine::jail::{Confinement, Sandbox};
use piflow_engine::process::Exit;

use super::{cell, launcher, run, scopes};
use crate::project::Project;

#[test]
fn modes_change_only_within_the_write_scope() {
    let project = Project::new();
    for file in ["in/a", "out/a", "run/mine", "secret"] {
        project.write(file, "old\n");
    }
    let mode =
        |path: &str| project.root.join(path).metadata().unwrap().permissions().mode() & 0o777;
    let (before, launcher) = (["in", "in/a", "secret"].map(mode), launcher(Sandbox::Local));
    let mut cell = launcher.cell(scopes(&project, &["in"], &["out", "run/mine"])).unwrap();
    let honest = "chmod 751 run/mine \"$PWD/out/a\" && cd out && cp -p a b && sed -i s/o/n/ b \
                  && mkdir d && cp -a b d && chmod -R o+r d && tar cf $TMPDIR/t d && rm -r d \
                  && tar xpf $TMPDIR/t && ln -s ../secret link && chmod 0 $HOME";
    run(&mut cell, &project, honest).succeeds();
    assert_eq!(["run/mine", "out/b", "out/d/b"].map(mode), [0o751, 0o751, 0o755]);
    for attempt in ["secret", "-R in", "out/link", "out/../secret"] {
        assert_ne!(run(&mut cell, &project, &format!("chmod 777 {attempt}")).exit, Exit::Code(0));
    }
    run(&mut cell, &project, "chmod 777 /dev/fd/3 3< in/a").gets_denied();
    assert_eq!(["in", "in/a", "secret"].map(mode), before);

    // The reaper of that cell is idle now, and must not pass its filter on.
    drop(cell);
    let mut free =
        launcher.cell(Confinement { full_access: true, ..Confinement::default() }).unwrap();
    run(&mut free, &project, "chmod 700 secret").succeeds();
}

#[test]
fn times_and_owners_change_only_within_the_write_scope() {
    let project = Project::new();
    project.write("in/a", "").write("out/a", "");
    let mut cell = cell(&project, &["in"], &["out"]);
    let honest = "cd out && touch -d @1000.5 a && cp -p a b && chown $(id -u):$(id -g) b \
                  && ln -s ../in/a link && touch -h -d @2000 link && chgrp -h $(id -g) link \
                  && touch /dev/null && stat -c %.1Y a b link";
    assert_eq!(run(&mut cell, &project, honest).succeeds(), "1000.5\n1000.5\n2000.0\n");
    let changed = || project.shell("stat -c '%y %z' in in/a");
    let before = changed();
    for attempt in ["touch -c in", "touch -c -d @5 out/link", "chgrp $(id -g) in/a"] {
        run(&mut cell, &project, attempt).gets_denied();
    }
    assert_eq!(changed(), before);
    let given_away = run(&mut cell, &project, "chown $(($(id -u) + 1)) out/a");
    assert!(given_away.output.contains("not permitted"), "{given_away:?}");
}

#[test]
fn an_archive_of_somebody_elses_files_can_be_unpacked() {
    let project = Project::new();
    project.write("out/a", "old").shell("cd out; tar cf t --owner 4242 --group 4242 a; rm a");
    let unpack = "cd out && tar xf t && tar cf u a && cat a";
    assert_eq!(run(&mut cell(&project, &[], &["out"]), &project, unpack).succeeds(), "old");
}

#[test]
fn the_settings_that_debians_build_tools_need_can_be_read() {
    let (project, script) = (Project::new(), "! [ -d /etc/dpkg ] || ls /etc/dpkg");
    assert_eq!(
        run(&mut cell(&project, &[], &[]), &project, script).succeeds(),
        project.shell(script)
    );
}

#[test]
fn only_the_scopes_can_be_read_and_written() {
    let project = Project::new();
    for file in ["in/a", "out/a", "run/mine", "run/theirs", "secret"] {
        project.write(file, "old\n");
    }
    let mut cell = cell(&project, &["in", "absent"], &["out", "run/mine"]);
    let honest = "cat in/a > run/mine && mkdir -p out/b/c && echo new > $TMPDIR/x \
                  && mv $TMPDIR/x out/b/c/x && rm out/a && cat out/b/c/x > /dev/stdout";
    assert_eq!(run(&mut cell, &project, honest).succeeds(), "new\n");
    for attempt in
        ["cat secret", "ls run", "echo > in/a", "echo > run/theirs", "touch run/new", "rm in/a"]
    {
        run(&mut cell, &project, attempt).gets_denied();
    }
    assert_eq!(project.read("run/theirs"), "old\n");
}

#[test]
fn a_folder_is_granted_around_what_is_protected() {
    let project = Project::new();
    let kept =
        [".pi/run.json", ".piflow/config.json", ".git/config", ".git/hooks/a", "deep/template/a"];
    let free = ["src/a", "top", "deep/other/a", ".git/objects/a", ".piflow/run/out/a"];
    for file in kept.iter().chain(&free) {
        project.write(file, "old\n");
    }
    let write = ["", ".piflow/run/out", "deep/template/a", ".git/hooks"];
    let protected = vec![project.root.join("deep/template")];
    let confinement = Confinement { protected, ..scopes(&project, &[], &write) };
    let mut cell = launcher(Sandbox::Local).cell(confinement).unwrap();
    for file in kept {
        run(&mut cell, &project, &format!("cat {file}")).succeeds();
        run(&mut cell, &project, &format!("echo > {file}")).gets_denied();
    }
    for file in free {
        run(&mut cell, &project, &format!("echo > {file}")).succeeds();
    }
    run(&mut cell, &project, "mv deep moved").gets_denied();
}

#[test]
fn a_link_does_not_widen_a_grant() {
    let project = Project::new();
    project.write("private/key", "secret").write("run/.pi/run.json", "").write("app/sub/a", "");
    for (target, link) in [
        ("private", "run/entry"),
        ("private", "read"),
        ("private", "write"),
        ("private", "parent"),
        ("private/key", "app/Cargo.toml"),
    ] {
        symlink(project.root.join(target), project.root.join(link)).unwrap();
    }
    project.write("app/sub/.git", format!("gitdir: {}/private\n", project.root.display()));
    let mut cell = cell(&project, &["read", "parent/key", "app/sub"], &["run", "write"]);
    run(&mut cell, &project, "cat private/key").gets_denied();
    run(&mut cell, &project, "echo > run/entry/key").gets_denied();
}

#[test]
fn settings_above_a_project_are_readable_and_nothing_else_there() {
    let project = Project::new();
    project.write("a/b/file", "").write("a/pyproject.toml", "1").write("a/.env", "");
    let mut cell = cell(&project, &["a/b"], &[]);
    assert_eq!(run(&mut cell, &project, "cat a/pyproject.toml").succeeds(), "1");
    run(&mut cell, &project, "cat a/.env").gets_denied();
    project.write("a/.cargo/config.toml", "2");
    assert_eq!(run(&mut cell, &project, "cat a/.cargo/config.toml").succeeds(), "2");
}

#[test]
fn private_folders_are_hidden_from_a_scope_that_covers_them() {
    let project = Project::new();
    project.write("file", "plain");
    let mut owner = cell(&project, &[], &[]);
    run(&mut owner, &project, "echo key > ~/login && echo key > $TMPDIR/draft").succeeds();

    let confinement = Confinement { read: vec!["/".into()], ..Confinement::default() };
    let mut other = launcher(Sandbox::Local).cell(confinement).unwrap();
    assert_eq!(run(&mut other, &project, "cat file").succeeds(), "plain");
    for file in [owner.home().join("login"), owner.tmp().join("draft")] {
        run(&mut other, &project, &format!("cat {}", file.display())).gets_denied();
    }
}

#[test]
fn the_next_attempt_finds_clean_private_folders() {
    let project = Project::new();
    let launcher = launcher(Sandbox::Local);
    let look = "cd; ls -A . $TMPDIR; cat .profile";
    let attempt = |text| run(&mut launcher.cell(Confinement::default()).unwrap(), &project, text);
    let clean = attempt(look).succeeds();
    for mess in [
        "mkdir -p ~/a/b && touch ~/a/b/c $TMPDIR/d && chmod 500 ~/a/b",
        "sed -i s/export/EXPORT/ ~/.profile",
        "chmod 0 $TMPDIR",
    ] {
        attempt(mess).succeeds();
        assert_eq!(attempt(look).succeeds(), clean);
    }
}

#[test]
fn a_confined_closure_is_held_to_the_scopes_and_its_caller_is_not() {
    let project = Project::new();
    project.write("in/a", "a").write("secret", "");
    let cell = cell(&project, &["in"], &[]);
    let can_read =
        |path: &str| cell.confined(|| fs::read(project.root.join(path)).is_ok()).unwrap();
    assert!(can_read("in/a"));
    assert!(!can_read("secret"));
    assert!(!can_read("/proc/self/environ"));
    assert_eq!(project.read("secret"), "");
}

#[test]
fn no_descriptor_or_capability_is_inherited() {
    let project = Project::new();
    project.write("secret", "");
    let left_open = rustix::io::dup(fs::File::open(project.root.join("secret")).unwrap()).unwrap();
    assert!(left_open.as_raw_fd() > 2);
    let mut cell = cell(&project, &[], &[]);
    assert_eq!(run(&mut cell, &project, "ls /proc/$$/fd; :").succeeds(), "0\n1\n2\n");
    let status = run(&mut cell, &project, "grep CapPrm /proc/self/status").succeeds();
    assert_eq!(status, "CapPrm:\t0000000000000000\n");
    run(&mut cell, &project, &format!("cat /proc/{}/environ", std::process::id())).gets_denied();
}

#[test]
fn only_listed_variables_pass_unless_the_jail_is_off() {
    let project = Project::new();
    // Cargo sets this one for the tests.
    let echo = |confinement| {
        let mut cell = launcher(Sandbox::Local).cell(confinement).unwrap();
        run(&mut cell, &project, "printf %s \"$CARGO_PKG_NAME\"").succeeds()
    };
    assert_eq!(echo(Confinement::default()), "");
    let env = vec!["CARGO_PKG_NAME".to_owned()];
    assert_eq!(echo(Confinement { env, ..Confinement::default() }), "piflowctl");
    assert_eq!(echo(Confinement { full_access: true, ..Confinement::default() }), "piflowctl");
}
