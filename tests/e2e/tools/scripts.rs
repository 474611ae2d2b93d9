//! Script tools.

use piflow_engine::tools::call::Outcome;
use piflow_engine::tools::script::Script;
use serde_json::{Value, json};

use super::{Bench, done, mentions, not_executed, script_tool, unknown};

fn call(bench: &Bench, script: &str, manifest: Value, arguments: Value) -> Outcome {
    let folder = script_tool(&bench.project, "probe", script, manifest);
    Script::load(&folder, "probe").unwrap().call(arguments, &bench.host, bench.limit())
}

#[test]
fn arguments_become_flags_that_no_shell_reads() {
    let manifest = json!({"parameters": {"properties": {"subcommand": {"type": "string"}}}});
    let arguments = json!({"who": "$(id); *", "subcommand": "add", "n": 2, "tags": ["a"]});
    let printed = done(call(&Bench::new(), r#"printf '<%s>' "$@""#, manifest, arguments));
    assert_eq!(printed, r#"<add><--who><$(id); *><--n><2><--tags><["a"]>"#);
}

#[test]
fn a_subcommand_cannot_be_an_option() {
    let manifest =
        json!({"exec": {"timeoutMs": 6e4}, "parameters": {"properties": {"subcommand": {}}}});
    let outcome = call(&Bench::new(), "true", manifest, json!({"subcommand": "--eval"}));
    mentions(&not_executed(outcome), &["cannot start with `-`"]);
}

#[test]
fn json_input_arrives_on_stdin() {
    let arguments = json!({"topic": "tides\n", "depth": 9007199254740993_u64});
    let manifest = json!({"exec": {"input": "json"}});
    assert_eq!(
        done(call(&Bench::new(), "[ $# = 0 ] && cat", manifest, arguments.clone())),
        arguments
    );
}

#[test]
fn wrong_arguments_start_nothing() {
    let bench = Bench::new();
    let manifest = json!({"parameters": {"properties": {"n": {"type": "integer"}}}});
    let reason = not_executed(call(&bench, "touch ran", manifest.clone(), json!({"n": "two"})));
    mentions(&reason, &["wrong arguments for probe", "integer"]);
    assert!(!bench.work.join("ran").exists());
    done(call(&bench, "touch ran", manifest, json!({"n": 2})));
    assert!(bench.work.join("ran").exists());
}

#[test]
fn a_script_is_held_to_the_scope_of_its_node() {
    let bench = Bench::new();
    bench.project.write("private.txt", "private");
    let script = format!("cat {}/private.txt", bench.project.root.display());
    let outcome = call(&bench, &script, json!({}), json!({}));
    let Outcome::Failed(reason) = outcome else { panic!("{outcome:?}") };
    mentions(&reason, &["probe exited with code 1", "private.txt", "readScope"]);
}

#[test]
fn a_script_that_runs_too_long_or_prints_too_much_is_stopped() {
    let bench = Bench::new();
    let slow = call(&bench, "sleep 600", json!({"exec": {"timeoutMs": 500}}), json!({}));
    mentions(&unknown(slow), &["timeoutMs is 500"]);
    let loud = call(&bench, "yes", json!({"exec": {"timeoutMs": 100_000}}), json!({}));
    mentions(&unknown(loud), &["more than 16 MiB"]);
}

#[test]
fn a_wrong_manifest_is_refused_with_its_cause() {
    let bench = Bench::new();
    let refusal = |manifest, name| {
        Script::load(&script_tool(&bench.project, "probe", "", manifest), name).err().unwrap()
    };
    mentions(&refusal(json!({}), "other"), &["probe/tool.json", "\"other\""]);
    mentions(&refusal(json!({"exec": {"input": "xml"}}), "probe"), &["exec.input", "flags"]);
    mentions(&refusal(json!({"parameters": {"required": 1}}), "probe"), &["parameters"]);

    let folder = script_tool(&bench.project, "probe", "", json!({}));
    std::fs::remove_file(folder.join("run.sh")).unwrap();
    mentions(&Script::load(&folder, "probe").err().unwrap(), &["run.sh, which does not exist"]);
}
