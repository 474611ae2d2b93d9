//! The scheduler, driven by a simulated host through random graphs, failures and crashes.

mod host;
mod world;

use piflow_core::plan::Schedule;
use piflow_core::record::Outcome;

use self::host::simulate;
use self::world::World;

#[test]
fn crashes_change_nothing_about_how_a_run_ends() {
    let (mut failed, mut crashes) = (0, 0);
    for seed in 0..10_000 {
        let world = World::random(seed);
        let calm = simulate(&world, seed, 0.0);
        let stormy = simulate(&world, seed + 1, 0.08);
        assert_eq!(stormy.outcome, calm.outcome, "seed {seed}");
        // Without `--keep-going`, what else finishes beside a failure is a matter of timing.
        if world.settings.keep_going || calm.outcome == Outcome::Ok {
            assert_eq!(stormy.results, calm.results, "seed {seed}");
        }
        failed += usize::from(calm.outcome == Outcome::Failed);
        crashes += stormy.crashes;
    }
    assert!(
        (1_000..9_000).contains(&failed) && crashes > 5_000,
        "{failed} failed, {crashes} crashes"
    );
}

#[test]
fn both_schedules_give_every_node_the_same_state() {
    for seed in 0..2_000 {
        let mut world = World::random(seed);
        world.settings.keep_going = true;
        let [stages, eager] = [Schedule::Stages, Schedule::Eager].map(|schedule| {
            world.settings.schedule = schedule;
            simulate(&world, seed, 0.0)
        });
        assert_eq!((stages.outcome, stages.results), (eager.outcome, eager.results), "seed {seed}");
    }
}
