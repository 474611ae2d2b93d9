//! Cron triggers, on a clock that the test sets.

use serde_json::{Value, json};

use super::Site;
use crate::project::wait_until;

fn schedule(site: &Site, name: &str, cron: &str, zone: &str) {
    site.flow(
        name,
        &format!(
            "
        trigger: cron
        trigger_config: {{cron: '{cron}', timezone: {zone}}}
        steps: [{{id: a, tool: skill.note, args: {{n: '{{{{ctx.scheduled_at}}}}'}}}}]"
        ),
    );
}

fn started_at(time: &str, cron: &str, zone: &str) -> Site {
    let mut site = Site::new();
    schedule(&site, "main", cron, zone);
    site.set_clock(time);
    site.boot(&[]);
    site
}

fn skips(site: &Site) -> Value {
    let lines = site.lines(".harness/swarm.jsonl").into_iter();
    lines
        .filter(|it| it["type"] == "cron_skipped")
        .map(|it| json!([it["from"], it["ticks"]]))
        .collect()
}

/// Until the server has logged a run's ending, the next tick would find it still going.
#[track_caller]
fn fired(site: &Site, notes: Value) {
    site.notes_become(notes);
    let is_logged =
        |run: &Value| site.log().contains(&format!("{}: completed", run["run"].as_str().unwrap()));
    wait_until("every ending is logged", || site.runs().iter().all(is_logged));
}

/// A server looks at its schedules before it answers, so a restart shows all that is due.
fn settles_at(site: &mut Site, time: &str, notes: Value) {
    site.set_clock(time);
    fired(site, notes.clone());
    site.boot(&[]);
    fired(site, notes);
}

#[test]
fn a_daily_time_fires_once_on_both_daylight_saving_days() {
    let mut site = started_at("2027-03-27T12:00Z", "30 2 * * *", "Europe/Berlin");
    settles_at(&mut site, "2027-03-28T00:45Z", json!([]));
    settles_at(&mut site, "2027-03-28T01:00Z", json!(["2027-03-28T01:00:00Z"]));
    settles_at(&mut site, "2027-03-28T12:00Z", json!(["2027-03-28T01:00:00Z"]));

    let mut site = started_at("2027-10-30T12:00Z", "30 2 * * *", "Europe/Berlin");
    settles_at(&mut site, "2027-10-31T00:30Z", json!(["2027-10-31T00:30:00Z"]));
    settles_at(&mut site, "2027-10-31T01:31Z", json!(["2027-10-31T00:30:00Z"]));
    assert_eq!(skips(&site), json!([]));
}

#[test]
fn a_frequent_job_keeps_the_repeated_hour() {
    let site = started_at("2027-10-30T23:50Z", "*/15 * * * *", "Europe/Berlin");
    let mut ticks = Vec::new();
    for quarter in 0..8 {
        ticks.push(format!("2027-10-31T0{}:{:02}:00Z", quarter / 4, quarter % 4 * 15));
        site.set_clock(&ticks[quarter]);
        fired(&site, json!(ticks));
    }
}

#[test]
fn weekdays_count_as_in_a_crontab() {
    let mut site = Site::new();
    let days = [("weekdays", "1-5", 11), ("zero", "0", 10), ("seven", "7", 10)];
    days.iter().for_each(|(name, day, _)| schedule(&site, name, &format!("0 9 * * {day}"), "UTC"));
    site.set_clock("2027-01-08T10:00Z");
    site.boot(&[]);
    for (name, _, date) in days {
        assert_eq!(site.listed(name)["nextFiring"], format!("2027-01-{date}T09:00:00Z"));
    }
}

#[test]
fn after_downtime_the_latest_missed_tick_fires_once_and_the_others_are_logged() {
    let mut site = started_at("2027-01-08T09:50Z", "0 * * * *", "UTC");
    site.server = None;
    site.set_clock("2027-01-08T12:10Z");
    site.boot(&[]);
    settles_at(&mut site, "2027-01-08T12:11Z", json!(["2027-01-08T12:00:00Z"]));
    assert_eq!(skips(&site), json!([["2027-01-08T10:00:00Z", 2]]));
}

#[test]
fn editing_a_schedule_fires_nothing_in_the_past() {
    let mut site = started_at("2027-01-08T05:00Z", "0 6 * * *", "UTC");
    settles_at(&mut site, "2027-01-08T12:00Z", json!(["2027-01-08T06:00:00Z"]));
    schedule(&site, "main", "0 7 * * *", "UTC");
    wait_until("it is reloaded", || site.listed("main")["nextFiring"] == "2027-01-09T07:00:00Z");
    settles_at(&mut site, "2027-01-08T12:01Z", json!(["2027-01-08T06:00:00Z"]));
    settles_at(
        &mut site,
        "2027-01-09T07:00Z",
        json!(["2027-01-08T06:00:00Z", "2027-01-09T07:00:00Z"]),
    );
}

#[test]
fn a_tick_is_skipped_while_the_previous_run_is_still_going() {
    let mut site = Site::new();
    site.flow(
        "main",
        "
        trigger: cron
        trigger_config: {cron: '0 * * * *', timezone: UTC, context: {n: hang}}
        context_schema: [{name: n, type: string, required: true}]
        steps: [{id: a, tool: skill.note, args: {n: '{{ctx.n}}'}}]",
    );
    site.set_clock("2027-01-08T09:30Z");
    site.boot(&[]);
    site.set_clock("2027-01-08T10:00Z");
    wait_until("it is at work", || site.notes() == json!(["hang"]));
    site.set_clock("2027-01-08T11:00Z");
    wait_until("the tick is skipped", || skips(&site) == json!([["2027-01-08T11:00:00Z", 1]]));
    site.mend();
    fired(&site, json!(["hang"]));
    settles_at(&mut site, "2027-01-08T12:00Z", json!(["hang", "hang"]));
}

#[test]
fn an_unanswered_draft_does_not_cost_a_daily_flow_its_next_day() {
    let mut site = Site::new();
    site.flow(
        "main",
        "
        trigger: cron
        trigger_config: {cron: '0 7 * * *', timezone: UTC}
        steps:
          - {id: a, tool: skill.note, args: {n: '{{ctx.scheduled_at}}'}}
          - {id: b, tool: skill.telegram-draft-for-review, args: {draft_text: x, destination_chat_id: 9}}",
    );
    site.set_clock("2027-01-08T06:00Z");
    site.boot(&[]);
    site.set_clock("2027-01-08T07:30Z");
    wait_until("it asks", || {
        site.lines(".harness/swarm.jsonl").iter().any(|it| it["type"] == "flow_parked")
    });
    site.server = None;
    site.set_clock("2027-01-09T07:00Z");
    site.boot(&[]);
    assert_eq!((site.runs().len(), skips(&site)), (1, json!([])));
    site.set_clock("2027-01-09T08:00Z");
    site.notes_become(json!(["2027-01-08T07:00:00Z", "2027-01-09T07:00:00Z"]));
}

#[test]
fn a_run_over_the_api_starts_from_the_schedules_context() {
    let mut site = Site::new();
    let trigger = "\n  trigger: cron\n  trigger_config: {cron: '0 0 29 2 *', context: {n: preset}}";
    site.flow("main", &format!("{trigger}{}", super::NOTING));
    site.boot(&[]);
    for body in [json!({}), json!({"n": "given"})] {
        site.post("/api/flows/main/run?wait=true", body).is(200);
    }
    assert_eq!(site.notes(), json!(["preset", "given"]));
}
