// A status always has a shape and a word as well as a colour.

import type { NodeStatus, RunStatus } from "../api/types.ts";

export type Status = NodeStatus | RunStatus;

const SHAPES = {
  tick: "M5 8.3l2 2 4-4.4",
  cross: "M5.7 5.7l4.6 4.6M10.3 5.7l-4.6 4.6",
  mark: "M8 4.7v3.8M8 11.2v.1",
  ask: "M6.2 6.3a1.8 1.8 0 1 1 2.6 1.6q-.8.4-.8 1M8 11.4v.1",
  pause: "M6.5 5.5v5M9.5 5.5v5",
  back: "M7 4.8L5 6.8l2 2M5.2 6.8H9a2 2 0 0 1 0 4H8",
  dash: "M5.5 8h5",
  spin: "M8 1.5A6.5 6.5 0 0 1 14.5 8",
  none: "",
};

type Look = [
  word: string,
  tone: "good" | "bad" | "warn" | "busy" | "ask" | "quiet",
  keyof typeof SHAPES,
];

const LOOKS: Record<Status, Look> = {
  ok: ["Passed", "good", "tick"],
  completed: ["Completed", "good", "tick"],
  reused: ["Reused", "good", "tick"],
  gap: ["Passed with gaps", "warn", "mark"],
  blocked: ["Blocked", "bad", "cross"],
  error: ["Error", "bad", "cross"],
  failed: ["Failed", "bad", "cross"],
  timeout: ["Timed out", "bad", "cross"],
  unreadable: ["Unreadable", "bad", "mark"],
  running: ["Running", "busy", "spin"],
  retrying: ["Waits to retry", "warn", "back"],
  rerouted: ["Sent back", "warn", "back"],
  "awaiting-input": ["Needs an answer", "ask", "ask"],
  paused: ["Paused", "warn", "pause"],
  interrupted: ["Interrupted", "warn", "pause"],
  cancelled: ["Cancelled", "quiet", "cross"],
  pending: ["Waiting", "quiet", "none"],
  queued: ["Queued", "quiet", "none"],
  unneeded: ["Not needed", "quiet", "dash"],
  skipped: ["Skipped", "quiet", "dash"],
  "not-run": ["Not run", "quiet", "dash"],
  dry: ["Dry run", "quiet", "dash"],
};

export const word = (status: Status) => LOOKS[status][0];
export const tone = (status: Status) => LOOKS[status][1];

export function Icon({ status }: { status: Status }) {
  const [, colour, shape] = LOOKS[status];
  return (
    <svg class={`icon ${colour} ${shape}`} viewBox="0 0 16 16" aria-hidden="true">
      <circle cx="8" cy="8" r="6.5" />
      <path d={SHAPES[shape]} />
    </svg>
  );
}

export function Badge({ status }: { status: Status }) {
  return (
    <span class={`badge ${tone(status)}`}>
      <Icon status={status} />
      {word(status)}
    </span>
  );
}
