//! Follows a running agent's output: logs it, reports progress, and judges how it ended.

pub mod conduct;
mod lines;
mod log;
mod repeats;

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use piflow_core::usage::Usage;
use serde_json::{Value, json};

pub use self::lines::Lines;
use self::lines::{Line, MAX_LINE_BYTES};
pub use self::log::{Log, abridge_result, clip};
pub use self::repeats::Repeats;
use super::home::Login;
use super::programs::{Facts, Program, Verdict};
use super::transcript::{Entry, describe_call};
use super::{AgentError, Call, Cause, Ending, Outcome, Progress, failure};
use crate::process::{Exit, Flow, Stream};

/// How long an agent that has settled may take to exit.
const LINGER: Duration = Duration::from_secs(3);
const MAX_TEXT_BYTES: usize = 16 << 20;
/// About what the stamps add to a line.
const MIN_TEXT_LINE_BYTES: usize = 80;
const MAX_TEXT_LINE_BYTES: usize = 8192;
pub const MAX_MESSAGE_BYTES: usize = 2000;
pub const MAX_ACTIVITY_BYTES: usize = 160;

pub struct Watch<'a> {
    stdout: Lines,
    stderr: Lines,
    reader: Reader<'a>,
}

struct Reader<'a> {
    program: &'static dyn Program,
    call: &'a Call<'a>,
    progress: &'a mut dyn FnMut(Progress) -> bool,
    login: Option<Login>,
    log: Log,
    facts: Facts,
    repeats: Repeats,
    outcome: Outcome,
    /// Why we are stopping the agent.
    stopping: Option<Ending>,
    /// The length of the last line that was too long to be read as an event.
    skipped: Option<usize>,
    /// How much output there has been that was not events.
    text_logged: usize,
}

impl<'a> Watch<'a> {
    pub fn new(
        program: &'static dyn Program,
        call: &'a Call<'a>,
        facts: Facts,
        login: Option<Login>,
        progress: &'a mut dyn FnMut(Progress) -> bool,
    ) -> Result<Self, AgentError> {
        let reader = Reader {
            program,
            call,
            progress,
            login,
            log: Log::create(call.record)?,
            facts,
            repeats: Repeats::default(),
            outcome: Outcome::default(),
            stopping: None,
            skipped: None,
            text_logged: 0,
        };
        Ok(Self { stdout: Lines::default(), stderr: Lines::default(), reader })
    }

    pub fn take(&mut self, stream: Stream, bytes: &[u8]) -> Flow {
        let reader = &mut self.reader;
        let was_settled = reader.facts.settled;
        match stream {
            Stream::Stdout => self.stdout.push(bytes, |line| reader.read_stdout(&line)),
            Stream::Stderr => self.stderr.push(bytes, |line| reader.read_stderr(&line)),
        }
        if !reader.log.flush() || reader.stopping.is_some() {
            Flow::Stop
        } else if reader.facts.settled && !was_settled {
            Flow::StopAfter(LINGER)
        } else {
            Flow::Continue
        }
    }

    /// Takes and returns the running total of a program that counts whole conversations.
    pub fn finish(mut self, exit: Exit, before: Usage) -> Result<(Outcome, Usage), AgentError> {
        // The last line may lack its line feed.
        self.take(Stream::Stdout, b"\n");
        self.take(Stream::Stderr, b"\n");
        let mut reader = self.reader;
        reader.keep_login();
        reader.log.close()?;
        let total = reader.facts.conversation_total.unwrap_or(before);
        if let Some(usage) = reader.facts.late_spending(before) {
            (reader.progress)(Progress::Spent { usage, continues: false });
        }
        Ok((reader.conclude(exit), total))
    }
}

impl Reader<'_> {
    fn read_stdout(&mut self, line: &Line) {
        if line.length > MAX_LINE_BYTES {
            self.skipped = Some(line.length);
        } else if let Some(event) = line.event() {
            return self.read_event(event);
        }
        if self.has_room_for(line) {
            self.log.append(self.text_event("raw", line));
        }
    }

    fn read_stderr(&mut self, line: &Line) {
        let event = self.text_event("stderr", line);
        self.program.observe(&event, &mut self.facts);
        append_to_tail(&mut self.outcome.stderr_tail, event["text"].as_str().unwrap_or_default());
        if self.has_room_for(line) {
            self.log.append(event);
        }
    }

    /// Keeps a program that prints without end from filling the disk.
    fn has_room_for(&mut self, line: &Line) -> bool {
        let had_room = self.text_logged < MAX_TEXT_BYTES;
        self.text_logged += line.length.clamp(MIN_TEXT_LINE_BYTES, MAX_TEXT_LINE_BYTES);
        let has_room = self.text_logged < MAX_TEXT_BYTES;
        if had_room && !has_room {
            let text = "Too much output; from here on only events are logged.";
            self.log.append(json!({"type": "raw", "text": text}));
        }
        has_room
    }

    fn text_event(&self, kind: &str, line: &Line) -> Value {
        // More is masked than is kept, so that the cut cannot fall inside a secret.
        let start = &line.start[..line.start.len().min(8 * MAX_TEXT_LINE_BYTES)];
        let start = String::from_utf8_lossy(start);
        let masked = self.call.secrets.mask(&start);
        let mut event = json!({"type": kind, "text": clip(&masked, MAX_TEXT_LINE_BYTES)});
        if line.length > MAX_TEXT_LINE_BYTES {
            event["bytes"] = json!(line.length);
        }
        event
    }

    fn read_event(&mut self, mut event: Value) {
        self.program.observe(&event, &mut self.facts);
        let first_output = self.facts.responded && self.outcome.ttft_ms.is_none();
        if first_output {
            self.outcome.ttft_ms = u64::try_from(self.log.began.elapsed().as_millis()).ok();
        }
        let spent = self.facts.spent.take();
        if first_output || spent.is_some() {
            self.keep_login();
        }
        if let Some(spent) = spent {
            self.report(spent);
        }
        if self.program.is_noise(&event) {
            return;
        }
        self.call.secrets.mask_value(&mut event);
        for entry in self.program.entries(&event) {
            self.read_entry(entry);
        }
        self.program.abridge(&mut event);
        self.log.append(event);
    }

    fn read_entry(&mut self, entry: Entry) {
        match entry {
            Entry::ToolCall { name, arguments } => {
                let activity = describe_call(&name, &arguments);
                self.report(Progress::Activity(clip(&activity, MAX_ACTIVITY_BYTES).into()));
                if self.repeats.is_loop(&name, &arguments) {
                    self.stopping.get_or_insert(Ending::ToolLoop { tool: name });
                }
            }
            Entry::ToolResult { is_error: true, text, .. } => {
                append_to_tail(&mut self.outcome.denials, &text);
            }
            Entry::ToolResult { is_error: false, .. }
            | Entry::Thinking(_)
            | Entry::Reply(_)
            | Entry::Error(_)
            | Entry::Stderr(_)
            | Entry::Raw(_) => {}
        }
    }

    fn report(&mut self, progress: Progress) {
        if !(self.progress)(progress) {
            self.stopping.get_or_insert(Ending::Stopped);
        }
    }

    fn keep_login(&mut self) {
        if let Some(Err(note)) = self.login.as_mut().map(|login| login.keep(self.call.secrets))
            && !self.outcome.notes.contains(&note)
        {
            self.outcome.notes.push(note);
        }
    }

    fn conclude(mut self, exit: Exit) -> Outcome {
        let ending = self.stopping.take().unwrap_or_else(|| self.ending(&exit));
        let (facts, mut outcome) = (self.facts, self.outcome);
        if let (Some(asked), Some(used)) = (&self.call.route.model, &facts.model)
            && !self.program.is_same_model(asked, used)
        {
            outcome.notes.push(format!("asked for the model `{asked}`, but `{used}` answered"));
        }
        let finished = ending == Ending::Finished;
        Outcome {
            ending,
            exit_code: if let Exit::Code(code) = exit { Some(code) } else { None },
            final_text: facts.final_text.filter(|text| finished && !text.is_empty()),
            submitted: facts.submitted.filter(|_| finished),
            session_id: facts.session_id,
            model: facts.model,
            stop_reason: facts.stop_reason,
            context_window: facts.context_window,
            ..outcome
        }
    }

    fn ending(&self, exit: &Exit) -> Ending {
        let name = self.program.name();
        let abnormal = match exit {
            Exit::Cancelled => return Ending::Cancelled,
            Exit::TimedOut if !self.facts.settled => return Ending::TimedOut,
            Exit::Stalled if !self.facts.settled => return Ending::Stalled,
            Exit::Code(0) | Exit::TimedOut | Exit::Stalled | Exit::Stopped => None,
            Exit::Code(code) => Some(format!("{name} exited with status {code}")),
            Exit::Signal(signal) => Some(format!("{name} was killed by signal {signal}")),
            Exit::NotStarted(why) => Some(format!("{name} did not start: {why}")),
        };
        let stderr = self.outcome.stderr_tail.trim();
        let (message, evidence) = match (&self.facts.verdict, abnormal) {
            (Verdict::Done, None) => return Ending::Finished,
            (Verdict::Failed(words), _) => (words.clone(), words.as_str()),
            (Verdict::Done | Verdict::Unfinished, Some(how)) => {
                let advice = self.program.advice(stderr).unwrap_or_default();
                let parts = [how.as_str(), advice, stderr];
                let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
                (parts.join(": "), stderr)
            }
            (Verdict::Unfinished, None) => {
                let limit = MAX_LINE_BYTES >> 20;
                let skipped = self.skipped.map(|bytes| {
                    format!("; a line of {bytes} bytes was skipped, as the limit is {limit} MiB")
                });
                (format!("{name} ended without a final reply{}", skipped.unwrap_or_default()), "")
            }
        };
        let now = Timestamp::now();
        let cause = match self.facts.resets_at.filter(|reset| *reset > now) {
            Some(reset) => {
                Cause::UsageLimit { resets_at_ms: reset.as_millisecond().unsigned_abs() }
            }
            None => failure::cause(clip(evidence, MAX_MESSAGE_BYTES), now, &TimeZone::system()),
        };
        let message = clip(&self.call.secrets.mask(&message), MAX_MESSAGE_BYTES).into();
        Ending::Failed { message, cause }
    }
}

/// Adds a line to a text of which only the end is kept.
pub fn append_to_tail(tail: &mut String, line: &str) {
    tail.extend([line, "\n"]);
    tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(MAX_MESSAGE_BYTES)));
}
