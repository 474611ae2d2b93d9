//! Graphs of shell commands, each of which can be written as a template and as a ninja file.

use std::fmt::Write;

use serde_json::{Value, json};

pub struct Task {
    pub id: String,
    pub deps: Vec<String>,
    /// Writes [`Task::output`].
    pub script: String,
}

impl Task {
    fn new(number: usize, deps: impl IntoIterator<Item = usize>) -> Self {
        let name = |number| format!("n{number:05}");
        let id = name(number);
        Self {
            script: format!("echo {{}} > {id}.json"),
            deps: deps.into_iter().map(name).collect(),
            id,
        }
    }

    pub fn output(&self) -> String {
        format!("{}.json", self.id)
    }

    pub fn node(&self) -> Value {
        json!({
            "id": self.id, "phase": "work", "deps": self.deps, "programmatic": true,
            "contract": {"artifacts": [self.output()], "owns": [self.output()], "readScope": ["{{RUN}}"]},
            "op": [{"run": {"cmd": "sh", "args": ["-c", self.script]}}],
        })
    }
}

pub fn chain(length: usize) -> Vec<Task> {
    (0..length).map(|number| Task::new(number, number.checked_sub(1))).collect()
}

/// Each task depends on two of the layer before.
pub fn layers(tasks: usize, width: usize) -> Vec<Task> {
    let deps = |number: usize| {
        let above = number.checked_sub(width)?;
        Some([above, above - above % width + (above + 1) % width])
    };
    (0..tasks).map(|number| Task::new(number, deps(number).into_iter().flatten())).collect()
}

/// Each task depends on all before it.
pub fn dense(tasks: usize) -> Vec<Task> {
    (0..tasks).map(|number| Task::new(number, 0..number)).collect()
}

/// One task, then `width` that depend on it, then one that depends on them all.
pub fn fan(width: usize) -> Vec<Task> {
    let middle = (1..=width).map(|number| Task::new(number, [0]));
    chain(1).into_iter().chain(middle).chain([Task::new(width + 1, 1..=width)]).collect()
}

/// Independent chains whose tasks sleep for log-normal times, the same ones every time. The
/// slowest chain sleeps for `critical_path` seconds.
pub fn uneven(chains: usize, length: usize, critical_path: f64) -> Vec<Task> {
    let mut random = fastrand::Rng::with_seed(1);
    // The Box-Muller transform.
    let mut normal =
        || (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    let weights: Vec<f64> = (0..chains * length).map(|_| normal().exp()).collect();
    let slowest = weights.chunks(length).map(|chain| chain.iter().sum()).fold(0.0, f64::max);
    let task = |(number, weight): (usize, &f64)| {
        let task = Task::new(number, (number % length > 0).then(|| number - 1));
        let seconds = weight / slowest * critical_path;
        Task { script: format!("sleep {seconds:.3}; {}", task.script), ..task }
    };
    weights.iter().enumerate().map(task).collect()
}

/// ninja hands each command to `sh -c` itself, so both sides start the same processes.
pub fn ninja_file(tasks: &[Task]) -> String {
    let mut text = "rule sh\n  command = $script\n".to_owned();
    for task in tasks {
        let inputs: String = task.deps.iter().map(|dep| format!(" {dep}.json")).collect();
        let script = task.script.replace('$', "$$");
        writeln!(text, "build {}: sh{inputs}\n  script = {script}", task.output())
            .expect("a string takes any text");
    }
    text
}
