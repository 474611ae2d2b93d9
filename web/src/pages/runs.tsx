import { useState } from "preact/hooks";
import { type Loaded, useApi, BUSY_MS, IDLE_MS } from "../api/poll.ts";
import type { RunSummary } from "../api/types.ts";
import { cost, duration, moment, runId, tokens, visible } from "../format.ts";
import { Badge, tone } from "../parts/status.tsx";
import { Tabs } from "../parts/tabs.tsx";
import { Pending } from "../parts/text.tsx";
import { href, type Route } from "../route.ts";

interface Page {
  runs: RunSummary[];
  next: string | null;
}

const FILTERS: [string, string][] = [
  ["", "All"],
  ["running", "Running"],
  ["awaiting-input", "Asking"],
  ["failed", "Failed"],
  ["completed", "Completed"],
];

const pause = (page: Page) => (page.runs.some((it) => it.status === "running") ? BUSY_MS : IDLE_MS);

export function RunsPage({ route }: { route: Route }) {
  const status = route.status ?? "";
  return (
    <main class="page">
      <div class="column">
        <div class="heading">
          <h1>Runs</h1>
          <Tabs label="Status" route={route} name="status" current={status} choices={FILTERS} />
        </div>
        <Pages key={status} status={status} />
      </div>
    </main>
  );
}

function Pages({ status }: { status: string }) {
  const [cursors, setCursors] = useState<string[]>([]);
  const query = Object.entries({ status, cursor: cursors.at(-1) ?? "" }).filter(([, it]) => it);
  const page: Loaded<Page> = useApi(`runs?${new URLSearchParams(query)}`, pause);
  if (!page.data) return <Pending of={page} />;
  const { runs, next } = page.data;
  return (
    <>
      {runs.length === 0 ? (
        <p class="empty">
          {status ? "No run has this status." : "No runs yet. They appear here as they start."}
        </p>
      ) : (
        <ul class="runs">
          {runs.map((run) => (
            <Row key={run.run} run={run} />
          ))}
        </ul>
      )}
      <div class="buttons">
        {cursors.length > 0 && (
          <button onClick={() => setCursors(cursors.slice(0, -1))}>Newer</button>
        )}
        {next && <button onClick={() => setCursors([...cursors, next])}>Older</button>}
      </div>
    </>
  );
}

function Row({ run }: { run: RunSummary }) {
  return (
    <li>
      <a href={href({ run: run.run })}>
        <span class="name">
          <strong>{visible(run.source)}</strong> <span class="faint">{runId(run.run)}</span>
        </span>
        <Badge status={run.status} />
        <progress
          class={tone(run.status)}
          value={run.finished}
          max={run.nodes || 1}
          aria-hidden="true"
        />
        <span class="figure faint" title={tokens(run.tokens)}>
          {run.tokens > 0 && cost(run.cost)}
        </span>
        <span class="figure faint">
          {duration(Date.parse(run.updatedAt) - Date.parse(run.startedAt))}
        </span>
        <span class="when faint">{moment(run.startedAt)}</span>
      </a>
    </li>
  );
}
