// What about a run needs a person: why it failed, what it asks, and how it goes on.

import type { Findings, Run, RunStatus, Vertex } from "../api/types.ts";
import { count } from "../format.ts";
import { Icon, type Status, tone, word } from "../parts/status.tsx";
import { HowToGoOn, Message } from "../parts/text.tsx";
import { atNode, href, type Route } from "../route.ts";

const MOST_ROWS = 3;
const STOPPED: RunStatus[] = ["paused", "interrupted"];

interface Row {
  node: string;
  status: Status;
  text: string;
  action: string;
}

export function Attention(props: { run: Run; findings?: Findings; route: Route }) {
  const { run, route } = props;
  const rows = rowsOf(run, props.findings);
  return (
    <section class="attention" aria-label="Needs attention" aria-live="polite">
      {run.error && (
        <p class="callout bad">
          <Icon status="error" />
          <Message text={run.error} />
        </p>
      )}
      {rows.slice(0, MOST_ROWS).map(({ node, status, text, action }, at) => (
        <a key={at} class={`callout ${tone(status)}`} href={href(atNode(route, node))}>
          <Icon status={status} />
          <strong>{node}</strong>
          <Message text={text} />
          <span class="action">{action}</span>
        </a>
      ))}
      {rows.length > MOST_ROWS && (
        <p class="note">And {count(rows.length - MOST_ROWS, "more finding")}.</p>
      )}
      {run.parent === null && STOPPED.includes(run.status) && (
        <p class="callout warn">
          <Icon status={run.status} />
          <span>
            Nothing drives this run now. <HowToGoOn folder={run.folder} />
          </span>
        </p>
      )}
    </section>
  );
}

/** The most pressing first. */
function rowsOf(run: Run, findings?: Findings): Row[] {
  const ended = (node: Vertex) => node.spans.at(-1)?.end ?? 0;
  const origins = new Map(findings?.rootCauses.map((it) => [it.failed, it.earliestUpstream]));
  const failure = ({ id, status, issue }: Vertex): Row => {
    const origin = origins.get(id) ?? id;
    const text = `${origin === id ? "" : `Failing since \`${origin}\`: `}${issue ?? word(status)}`;
    return { node: id, status, text, action: "See why" };
  };
  const failed = run.nodes.filter((node) => tone(node.status) === "bad");
  return [
    ...run.questions.map(({ asker, prompt, reply }): Row => {
      const action = reply ? "Answered" : "Answer";
      return { node: asker, status: "awaiting-input", text: prompt, action };
    }),
    ...failed.toSorted((a, b) => ended(a) - ended(b)).map(failure),
    ...(findings?.anomalies ?? []).map(({ nodeId, detail }): Row => ({
      node: nodeId,
      status: "gap",
      text: detail,
      action: "Look",
    })),
  ];
}
