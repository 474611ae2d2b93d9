import { useMemo } from "preact/hooks";
import { runPath } from "../api/client.ts";
import { BUSY_MS, IDLE_MS, useApi, whileIdle } from "../api/poll.ts";
import type { Findings, Run } from "../api/types.ts";
import { cost, count, duration, grouped, moment, runId, tokens, visible } from "../format.ts";
import { NodePanel } from "../node/panel.tsx";
import { Badge, tone } from "../parts/status.tsx";
import { Tabs } from "../parts/tabs.tsx";
import { Fact, Fold, Pending, Roots } from "../parts/text.tsx";
import { href, type Route } from "../route.ts";
import { Attention } from "./attention.tsx";
import { Finder } from "./finder.tsx";
import { GraphView } from "./graph.tsx";
import { foldRounds, type Group, hasMember } from "./rounds.ts";
import { Strip } from "./strip.tsx";
import { Timeline } from "./timeline.tsx";

const VIEWS: [string, string][] = [
  ["", "Graph"],
  ["timeline", "Timeline"],
];

/** A run that has ended is still watched, since somebody may resume it. */
const pause = (run: Run) => (run.now ? BUSY_MS : IDLE_MS);

export function RunPage({ address, route }: { address: string; route: Route }) {
  const loaded = useApi(`${runPath(address)}/graph`, pause);
  if (loaded.data) {
    return (
      <Roots.Provider value={loaded.data}>
        <Shown run={loaded.data} error={loaded.error} route={route} />
      </Roots.Provider>
    );
  }
  return (
    <main class="page">
      <Pending of={loaded} />
    </main>
  );
}

function Shown({ run, error, route }: { run: Run; error: unknown; route: Route }) {
  // They compare the run with earlier ones, so the graph does not wait for them.
  const { data: findings } = useApi<Findings>(
    `${runPath(run.run)}/findings`,
    run.now ? whileIdle : undefined,
    run.now ? run.status : run.updatedAt,
  );
  const groups = useMemo(() => foldRounds(run.nodes), [run]);
  const now = run.now ?? run.updatedAt;
  const group = groups.find((it) => hasMember(it, route.node));
  const node = group?.members.find((it) => it.id === route.node);
  return (
    <main class={`run ${node ? "with-panel" : ""}`}>
      <div class="overview">
        <header>
          <div class="heading">
            <h1 title={run.description}>
              {visible(run.source)} <span class="faint">{runId(run.run)}</span>
            </h1>
            <Badge status={run.status} />
            {run.parent !== null && (
              <a class="link" href={href({ run: run.parent })}>
                A step of {runId(run.parent)}
              </a>
            )}
          </div>
          <p class="facts faint">{facts(run, groups, now).join(" · ")}</p>
          <Inputs
            inputs={Object.entries(run.inputs).filter(([, value]) => value !== runId(run.run))}
          />
          {error !== undefined && <Pending of={{ error }} />}
          <Attention {...{ run, findings, route }} />
          <div class="heading">
            <Tabs
              label="View"
              route={route}
              name="view"
              current={route.view ?? ""}
              choices={VIEWS}
            />
            <Finder nodes={run.nodes} route={route} />
          </div>
        </header>
        <Strip groups={groups} />
        {route.view === "timeline" ? (
          <Timeline {...{ run, findings, route, now }} />
        ) : (
          <GraphView {...{ groups, route, now }} />
        )}
      </div>
      {group && node && (
        <NodePanel key={group.first.id} {...{ run, findings, group, node, route, now }} />
      )}
    </main>
  );
}

function Inputs({ inputs }: { inputs: [name: string, value: string][] }) {
  if (inputs.length === 0) return null;
  const pairs = inputs.map(([name, value]) => `${name}: ${value.slice(0, 200)}`);
  return (
    <Fold class="inputs" title={<span>{visible(pairs.join(" · "))}</span>}>
      <dl>
        {inputs.map(([name, value]) => (
          <Fact key={name} name={name} value={value} />
        ))}
      </dl>
    </Fold>
  );
}

function facts({ startedAt, usage }: Run, groups: Group[], now: number) {
  const isDone = ({ shown }: Group) =>
    tone(shown.status) === "good" || shown.status === "gap" || shown.status === "skipped";
  return [
    `${grouped(groups.filter(isDone).length)} of ${count(groups.length, "node")} done`,
    `started ${moment(startedAt)}`,
    duration(now - startedAt),
    ...(usage.responses ? [tokens(usage.tokens), cost(usage.cost)] : []),
  ];
}
