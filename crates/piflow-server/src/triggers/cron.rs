//! Fires flows on their schedules.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use piflow_core::plan::{Plan, Trigger};
use piflow_engine::clock;
use piflow_engine::flow::next_wake;
use piflow_engine::folder::RunFolder;
use piflow_spec::flow::Timetable;
use rusqlite::params;
use serde_json::{Map, Value, json};

use crate::queue::{Origin, Queue, order};
use crate::{Kind, Result};

/// The state of each flow's schedule, by the flow's name.
pub struct Cron(HashMap<String, Schedule>);

struct Schedule {
    /// The expression and its zone. When they change, the schedule starts afresh.
    text: String,
    settled_until: Timestamp,
    /// Absent until it has been worked out.
    next: Option<Timestamp>,
    /// The tick that waits for the previous run to end.
    held: Option<Timestamp>,
}

/// The ticks that have come since a schedule was last settled.
#[derive(Debug, PartialEq)]
struct Due {
    first: Timestamp,
    latest: Timestamp,
    count: u64,
}

impl Cron {
    pub fn load(queue: &Queue) -> Result<Self> {
        queue.store.call(|db| {
            let mut rows = db.prepare("SELECT name, timetable, settled_until FROM schedules")?;
            let schedules = rows.query_map([], |row| {
                let settled_until = clock::timestamp(row.get::<_, i64>(2)?.cast_unsigned());
                Ok((row.get(0)?, Schedule::new(row.get(1)?, settled_until)))
            })?;
            schedules.collect::<rusqlite::Result<_>>().map(Self)
        })
    }

    /// After an error, the next call tries the same ticks again.
    pub fn tick(&mut self, queue: &Queue, now: Timestamp) -> Result<()> {
        let loaded = queue.catalog.current();
        let (mut scheduled, mut outcome) = (Vec::new(), Ok(()));
        for (plan, flow) in loaded.active() {
            let Trigger::Cron { cron, timezone, context } = &flow.trigger else { continue };
            scheduled.push(&plan.name);
            let text = format!("{cron} {}", timezone.as_deref().unwrap_or_default());
            let Some(schedule) = self.0.get_mut(&plan.name).filter(|it| it.text == text) else {
                outcome = outcome.and(self.settle(queue, &plan.name, text, now));
                continue;
            };
            if schedule.next.is_some_and(|next| next > now) {
                continue;
            }
            let Some(timetable) = timetable(&flow.trigger) else { continue };
            match Due::between(&timetable, schedule.settled_until, now) {
                None => {
                    schedule.next = timetable.after(schedule.settled_until).or(Some(Timestamp::MAX))
                }
                Some(due) => {
                    let previous = queue.unfinished(Origin::Cron, &plan.name)?;
                    if schedule.holds(due.latest, &timetable, &previous) {
                        continue;
                    }
                    let fired = fire(queue, plan, context, &due, &previous);
                    outcome = outcome
                        .and(fired.and_then(|()| self.settle(queue, &plan.name, text, due.latest)));
                }
            }
        }
        for (name, _) in self.0.extract_if(|name, _| !scheduled.contains(&name)) {
            queue
                .store
                .call(move |db| db.execute("DELETE FROM schedules WHERE name = ?", [name]))?;
        }
        outcome
    }

    fn settle(&mut self, queue: &Queue, name: &str, text: String, until: Timestamp) -> Result<()> {
        let row = (name.to_owned(), text.clone(), until.as_millisecond());
        queue.store.call(move |db| {
            db.execute(
                "INSERT OR REPLACE INTO schedules VALUES (?, ?, ?)",
                params![row.0, row.1, row.2],
            )
        })?;
        self.0.insert(name.into(), Schedule::new(text, until));
        Ok(())
    }
}

impl Schedule {
    fn new(text: String, settled_until: Timestamp) -> Self {
        Self { text, settled_until, next: None, held: None }
    }

    /// A tick waits for a parked run whose own wait ends before the next tick. Skipping it would
    /// cost a daily flow the next day whenever its draft, which lasts 24 hours, goes unanswered.
    fn holds(&mut self, tick: Timestamp, timetable: &Timetable, previous: &[RunFolder]) -> bool {
        let wakes_in_time = |folder: &RunFolder| {
            let wake = folder.read().ok().and_then(|run| next_wake(&run.state));
            wake.zip(timetable.after(tick)).is_some_and(|(at, next)| clock::timestamp(at) < next)
        };
        let holds =
            !previous.is_empty() && (self.held == Some(tick) || previous.iter().all(wakes_in_time));
        self.held = holds.then_some(tick);
        holds
    }
}

pub fn timetable(trigger: &Trigger) -> Option<Timetable> {
    let Trigger::Cron { cron, timezone, .. } = trigger else { return None };
    Timetable::new(cron, timezone.as_deref()).ok()
}

fn fire(
    queue: &Queue,
    plan: &Arc<Plan>,
    context: &Map<String, Value>,
    due: &Due,
    previous: &[RunFolder],
) -> Result<()> {
    let (name, tick) = (&plan.name, due.latest);
    let skip = |count: u64, from: Timestamp, why: &str| {
        (queue.log)(&format!("`{name}`: skipped {count} of its ticks, from {from}: {why}"));
        let details = json!({"name": name, "ticks": count, "from": from, "reason": why});
        queue.runner.audit("cron_skipped", name, details)
    };
    let delivery = format!("cron {name} {tick}");
    if queue.delivered(&delivery)?.is_none() && !previous.is_empty() {
        return Ok(skip(due.count, due.first, "its previous run is still going")?);
    }
    let mut given = context.clone();
    given.insert("scheduled_at".into(), tick.to_string().into());
    let order = || order::of_flow(queue, plan, &order::new_id(), |flow| flow.admit(given));
    match queue.accept(Origin::Cron, Some(&delivery), order) {
        Err(error) if error.kind == Kind::Invalid => skip(due.count, due.first, &error.message)?,
        Err(error) => return Err(error),
        Ok(_) if due.count > 1 => {
            skip(due.count - 1, due.first, "only the latest missed tick fires")?
        }
        Ok(_) => {}
    }
    Ok(())
}

impl Due {
    fn between(timetable: &Timetable, after: Timestamp, now: Timestamp) -> Option<Self> {
        let ticks = std::iter::successors(timetable.after(after), |tick| timetable.after(*tick));
        let mut ticks = ticks.take_while(|tick| *tick <= now);
        let first = ticks.next()?;
        let (count, latest) = ticks.fold((1, first), |(count, _), tick| (count + 1, tick));
        Some(Self { first, latest, count })
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    /// What fires when the clock is read once a minute, for `hours`.
    fn firings(cron: &str, zone: &str, from: &str, hours: i64) -> Vec<String> {
        let timetable = Timetable::new(cron, Some(zone)).unwrap();
        let start: Timestamp = from.parse().unwrap();
        let (mut settled, mut fired) = (start, Vec::new());
        for now in (1..=hours * 60).map(|minute| start + SignedDuration::from_mins(minute)) {
            if let Some(due) = Due::between(&timetable, settled, now) {
                assert_eq!(due.count, 1);
                settled = due.latest;
                fired.push(due.latest.to_string());
            }
        }
        fired
    }

    #[test]
    fn a_daily_time_fires_once_on_both_daylight_saving_days() {
        let daily = |from| firings("30 2 * * *", "Europe/Berlin", from, 24);
        assert_eq!(daily("2027-03-27T12:00Z"), ["2027-03-28T01:00:00Z"]);
        assert_eq!(daily("2027-10-30T12:00Z"), ["2027-10-31T00:30:00Z"]);
    }

    #[test]
    fn a_frequent_job_keeps_the_repeated_hour() {
        let fired = firings("*/15 * * * *", "Europe/Berlin", "2027-10-30T23:59Z", 2);
        assert_eq!(fired.len(), 8);
        assert_eq!([&*fired[0], &*fired[7]], ["2027-10-31T00:00:00Z", "2027-10-31T01:45:00Z"]);
    }

    #[test]
    fn weekdays_count_as_in_a_crontab() {
        let first = |cron| firings(cron, "UTC", "2027-01-08T10:00Z", 72).remove(0);
        assert_eq!(first("0 9 * * 1-5"), "2027-01-11T09:00:00Z");
        assert_eq!(first("0 9 * * 0"), "2027-01-10T09:00:00Z");
        assert_eq!(first("0 9 * * 7"), "2027-01-10T09:00:00Z");
    }
}
