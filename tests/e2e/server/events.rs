//! Flows that start flows under the server.

use serde_json::json;

use super::{Site, assert_has};
use crate::project::wait_until;

#[test]
fn an_event_for_a_listener_that_does_not_load_fails_its_step_and_is_not_lost() {
    let mut site = Site::new();
    let listen = |site: &Site, n: &str| {
        let steps = format!("\n  steps: [{{id: a, tool: skill.note, args: {{n: '{n}'}}}}]");
        site.flow(
            "listener",
            &format!("\n  trigger: event\n  trigger_config: {{event: e}}{steps}"),
        );
    };
    listen(&site, "{{ctx.undeclared}}");
    site.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: said}, emit: e}]");
    site.boot(&[]);
    let run = site.trigger("flows/main", json!({}));
    assert_has(&site.reaches(&run, "failed")["steps"], "`listener` does not load");
    listen(&site, "heard");
    wait_until("it is reloaded", || site.listed("listener")["runnable"] == true);
    site.post(&format!("/api/runs/{run}/resume"), json!({})).is(202);
    site.notes_become(json!(["said", "heard"]));
}

#[test]
fn a_listener_masks_the_variables_of_the_flow_that_started_it_also_after_a_restart() {
    let mut site = Site::new();
    let steps = "steps: [{id: a, tool: skill.note, args: {n: '{{ctx.payload.n}}'}}]";
    site.flow(
        "listener",
        &format!("\n  trigger: event\n  trigger_config: {{event: e}}\n  {steps}"),
    );
    site.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: '{{env.PIN}}'}, emit: e}]");
    site.set("PIN", "81726354").boot(&[]);
    site.trigger("flows/main", json!({}));
    site.notes_become(json!(["81726354", "81726354"]));
    let run = site.get("/api/runs?source=listener")["runs"][0]["run"].take();
    site.reaches(run.as_str().unwrap(), "completed");
    site.boot(&[]);
    assert_eq!(site.reaches(run.as_str().unwrap(), "completed")["context"]["payload"]["n"], "***");
}
