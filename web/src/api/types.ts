// The server's answers. Times are in milliseconds since 1970 unless they are strings.

export type Verdict = "ok" | "gap" | "blocked" | "error";

export type NodeStatus =
  | Verdict
  | "pending"
  | "running"
  | "retrying"
  | "awaiting-input"
  | "paused"
  | "interrupted"
  | "reused"
  | "rerouted"
  | "unneeded"
  | "skipped"
  | "not-run"
  | "dry";

export type RunStatus =
  | "queued"
  | "running"
  | "awaiting-input"
  | "paused"
  | "interrupted"
  | "completed"
  | "failed"
  | "timeout"
  | "cancelled"
  | "dry"
  | "unreadable";

export interface RunSummary {
  run: string;
  source: string;
  status: RunStatus;
  nodes: number;
  finished: number;
  startedAt: string;
  updatedAt: string;
  tokens: number;
  cost: number | null;
}

export interface Usage {
  tokens: number;
  /** Unknown if a model had no price. */
  cost: number | null;
  responses: number;
}

export interface Span {
  attempt: number;
  start: number;
  end: number | null;
  verdict: Verdict | null;
}

/** Other nodes are named by their positions in the run's list. */
export interface Vertex {
  id: string;
  status: NodeStatus;
  /** What a flow's step calls. */
  tool?: string;
  needs: number[];
  spans: Span[];
  /** The same node in the round before. */
  replaces?: number;
  usage?: Usage;
  issue?: string | null;
}

export interface Run {
  run: string;
  /** The address of the run whose step this one is. */
  parent: string | null;
  source: string;
  description: string;
  inputs: Record<string, string>;
  status: RunStatus;
  folder: string;
  workspace: string;
  error: string | null;
  startedAt: number;
  updatedAt: number;
  /** The server's clock, while a process drives the run. */
  now: number | null;
  usage: Usage;
  questions: Question[];
  nodes: Vertex[];
}

/** What `piflowctl telemetry` makes of a run. */
export interface Findings {
  anomalies: { kind: string; nodeId: string; detail: string }[];
  rootCauses: { failed: string; earliestUpstream: string }[];
  criticalPath: { nodes: string[]; durationMs: number };
}

export interface FileEntry {
  path: string;
  bytes?: number;
  state?: "written" | "missing" | "deleted";
  isArtifact?: boolean;
}

export interface Question {
  run: string;
  source: string;
  folder: string;
  isDriven: boolean;
  /** What it is answered under. */
  nodeId: string;
  /** The node that waits, which may be a later round's, or a step that passes the question on. */
  asker: string;
  hash: string;
  kind: "confirm" | "input" | "select";
  approval: boolean;
  prompt: string;
  choices?: string[];
  askedAt: string;
  deadline: number | null;
  /** The address of the run that has the files. */
  filesIn: string;
  files: FileEntry[];
  fileCount: number;
  reply: { value: string | boolean } | null;
}

export interface Inbox {
  questions: Question[];
  unreadRuns: number;
}

export interface Result {
  tries: { retries: number; escalated: boolean };
  wasCutShort: boolean;
  issues: string[];
  summary: string | null;
  returned: string | null;
  promotes: { channel: string; value: string }[];
  checks: { kind: string; path: string | null; problem?: string; blocks?: boolean }[];
  steps: { name: string; durationMs: number; problem: string | null; blocks: boolean }[];
  files: FileEntry[];
  fileCount: number;
  answers: { value: unknown; accepted: boolean; reason: string | null; by: string | null }[];
  agent: { executor: string; model: string | null; usage: Usage } | null;
}

export interface Attempt extends Span {
  result?: Result;
}

export interface Step {
  tool: string;
  when: string | null;
  /** `run` is the address of a call that is a run of its own. */
  calls: { name: string; status: NodeStatus; args: string | null; run: string | null }[];
  callCount: number;
}

export interface NodeDetail {
  label: string;
  step: Step | null;
  why: string;
  config: { programmatic: boolean; tools?: string[]; readScope?: string[]; owns?: string[] };
  /** The attempt that the node's status rests on. */
  current: number | null;
  attempts: Attempt[];
}

export type Content =
  | { type: "text"; text: string; isCut: boolean }
  | { type: "image"; url: string }
  | { type: "note"; text: string };

export interface Entry {
  type: "thinking" | "reply" | "call" | "result" | "failure" | "error" | "printed";
  title?: string;
  text: string;
}

export interface Diff {
  files: {
    path: string;
    change: "new" | "changed" | "deleted" | "unwritten";
    patch: string | null;
  }[];
  omitted: number;
  prompt: string | null;
}
