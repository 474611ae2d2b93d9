//! A random workflow, and how each of its nodes behaves.

use std::sync::Arc;

use piflow_core::plan::{Reducer, Schedule, Session};
use piflow_core::record::{
    Claim, FailureClass, Graph, NodeIx, QuestionPolicy, RetryPolicy, Roots, RoundLinks, Settings,
    Vertex,
};

pub struct World {
    pub graph: Arc<Graph>,
    pub settings: Settings,
    pub habits: Vec<Habit>,
}

pub struct Habit {
    /// It fails until it has been retried this often.
    pub failures: u32,
    pub class: FailureClass,
    pub reducer: Reducer,
    pub is_approved: bool,
}

impl World {
    pub fn random(seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut vertices: Vec<Vertex> = Vec::new();
        for stage in 0..dice.u32(1..5) {
            let earlier = vertices.len();
            let last_stage: Vec<_> =
                (0..earlier).filter(|&at| vertices[at].stage + 1 == stage).collect();
            for _ in 0..dice.usize(1..4) {
                let mut vertex = vertex(&mut dice, vertices.len(), stage);
                let deepest = dice.choice(&last_stage).copied();
                let others = (0..earlier).filter(|_| dice.f32() < 0.2);
                vertex.needs =
                    deepest.into_iter().chain(others).map(|at| NodeIx(at as u32)).collect();
                // A node that one other waits for may instead be that one's earlier round.
                let is_free =
                    |at: &usize| vertices.iter().all(|it| !it.needs.contains(&NodeIx(*at as u32)));
                if let Some(before) = deepest.filter(is_free).filter(|_| dice.f32() < 0.2) {
                    let link = NodeIx(before as u32);
                    vertex.round = Some(RoundLinks { number: 2, after: link, replaces: link });
                    vertices[before].reroutes = true;
                }
                vertices.push(vertex);
            }
        }
        let settings = Settings {
            roots: Roots { run: "/run".into(), workspace: "/code".into() },
            schedule: if dice.bool() { Schedule::Eager } else { Schedule::Stages },
            max_concurrent: dice.usize(1..5),
            keep_going: dice.bool(),
            ..Settings::default()
        };
        let habits = vertices.iter().map(|_| habit(&mut dice)).collect();
        Self { graph: Arc::new(Graph(vertices)), settings, habits }
    }
}

fn vertex(dice: &mut fastrand::Rng, position: usize, stage: u32) -> Vertex {
    let id = format!("n{position}");
    let channels = |dice: &mut fastrand::Rng| {
        ["a", "b"].into_iter().filter(|_| dice.f32() < 0.3).map(String::from).collect()
    };
    let shared = dice.choice(["out", "out/deep", "out/other"]).filter(|_| dice.f32() < 0.3);
    Vertex {
        stage,
        claims: [id.as_str()]
            .into_iter()
            .chain(shared)
            .map(|path| (Claim::Write, path.into()))
            .collect(),
        uses: channels(dice),
        promotes: channels(dice),
        runs_process: dice.f32() < 0.9,
        retry: RetryPolicy {
            retries: dice.u32(0..3),
            feedback: dice.bool().then_some(Session::Warm),
            on_warn: false,
            is_unrepeatable: false,
            has_effects: false,
            escalates: dice.f32() < 0.2,
        },
        question: (dice.f32() < 0.15)
            .then(|| QuestionPolicy { retry_on_refusal: dice.bool(), ..QuestionPolicy::default() }),
        id: id.into(),
        ..Vertex::default()
    }
}

fn habit(dice: &mut fastrand::Rng) -> Habit {
    let classes = [FailureClass::Contract, FailureClass::Infra, FailureClass::Halt];
    Habit {
        failures: if dice.f32() < 0.25 { dice.u32(1..4) } else { 0 },
        class: classes[dice.usize(0..3)],
        reducer: if dice.bool() { Reducer::Append } else { Reducer::Set },
        is_approved: dice.f32() < 0.8,
    }
}
