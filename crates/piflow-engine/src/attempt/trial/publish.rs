//! What a passing attempt hands on: promoted values, and its question.

use piflow_core::json;
use piflow_core::plan::{Promote, Question};
use piflow_core::record::{Asked, AttemptKind, FailureClass, Packed, Promoted, Verdict};

use super::Trial;

impl Trial<'_> {
    pub(super) fn publish(&mut self) {
        let node = self.bound.node;
        let mut weight = 0;
        for promote in &node.ops.promotes {
            let within_total = |promoted: Promoted| {
                let (book, index) = (&self.bound.run.book, self.bound.index);
                weight += promoted.value.weight();
                let others = book.read(|state| state.pass().weight_of_state_besides(index));
                json::check_total("the run's state", others + weight).map(|()| promoted)
            };
            match self.promoted(promote).and_then(within_total) {
                Ok(promoted) => self.attempt.promotes.push(promoted),
                // Files taken as they are may come with no return to promote from.
                Err(_) if self.footing.kind == AttemptKind::Adopted && promote.file.is_none() => {}
                Err(cause) => {
                    let issue = format!("cannot promote `{}`: {cause}", promote.channel);
                    self.attempt.evidence = format!("- {issue}");
                    self.attempt.promotes.clear();
                    return self.attempt.fail(Verdict::Error, FailureClass::Contract, issue);
                }
            }
        }
        self.attempt.question = node.question.as_ref().map(|question| self.asked(question));
    }

    fn promoted(&self, promote: &Promote) -> Result<Promoted, String> {
        let (place, source) = match &promote.file {
            Some(file) => {
                let path = self.bound.path(file);
                (format!("`{}`", self.bound.run.key(&path)), self.reach.read_json(&path)?)
            }
            None => {
                ("the return".into(), self.attempt.returned.clone().ok_or("there is no return")?)
            }
        };
        let path = self.bound.text(&promote.path);
        let value =
            json::dotted(&source, &path).ok_or_else(|| format!("{place} has no `{path}`"))?;
        json::check_recordable(value)?;
        Ok(Promoted {
            channel: promote.channel.clone(),
            reducer: promote.reducer,
            value: Packed::of(value),
        })
    }

    fn asked(&self, question: &Question) -> Asked {
        let (bound, run) = (self.bound, self.bound.run);
        let own = self.attempt.artifacts.iter().map(|artifact| artifact.path.clone());
        let read = bound.node.ops.reads.iter().map(|text| run.key(&bound.path(text)));
        let mut files: indexmap::IndexSet<_> = own.chain(read).collect();
        if files.is_empty() {
            run.book.read(|state| {
                let pass = state.pass();
                let before = pass.graph[bound.index]
                    .needs
                    .iter()
                    .filter_map(|&it| pass.node(it).attempt.as_ref());
                files.extend(
                    before.flat_map(|it| &it.artifacts).map(|artifact| artifact.path.clone()),
                );
            });
        }
        Asked {
            kind: question.kind,
            prompt: run.secrets.mask(&bound.text(&question.prompt)).into_owned(),
            choices: question.choices.clone(),
            default: question.default.clone(),
            abort_unanswered: question.abort_unanswered,
            timeout_ms: question.timeout_ms,
            needs_approval: question.needs_approval,
            files: files.into_iter().collect(),
        }
    }
}
