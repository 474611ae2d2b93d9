// Everything about one node, over all of its rounds and attempts.

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { nodePath } from "../api/client.ts";
import { useApi, whileBusy } from "../api/poll.ts";
import type { Attempt, Findings, NodeDetail, Run, Vertex } from "../api/types.ts";
import { Files } from "../parts/files.tsx";
import { QuestionCard } from "../parts/question.tsx";
import { Badge, Icon, word } from "../parts/status.tsx";
import { Tabs } from "../parts/tabs.tsx";
import { Message, Note, Pending } from "../parts/text.tsx";
import { atNode, href, type Route } from "../route.ts";
import { isTyping } from "../run/finder.tsx";
import { type Group, roundsRun } from "../run/rounds.ts";
import { Changes, type Try } from "./changes.tsx";
import { Output, Prompt } from "./records.tsx";
import { Summary } from "./summary.tsx";
import { Transcript } from "./transcript.tsx";

interface Props {
  run: Run;
  findings?: Findings;
  group: Group;
  node: Vertex;
  route: Route;
  now: number;
}

export function NodePanel(props: Props) {
  const { run, group, node, route } = props;
  const revision = JSON.stringify([run.status, node.status, node.spans.at(-1)]);
  const loaded = useApi<NodeDetail>(
    nodePath(run.run, node.id),
    // The calls of a step change while its status does not.
    node.tool && run.now ? whileBusy : undefined,
    revision,
  );
  const panel = useDismissable(href(atNode(route)));
  const questions = run.questions.filter((it) => it.asker === node.id);
  const anomalies = props.findings?.anomalies.filter((it) => it.nodeId === node.id);
  return (
    <aside class="panel" aria-label={`Node ${group.first.id}`} ref={panel} tabIndex={-1}>
      <header class="heading">
        <h2>{group.first.id}</h2>
        <Badge status={node.status} />
        <a class="close" href={href(atNode(route))} aria-label="Close" title="Close (Esc)">
          ×
        </a>
      </header>
      {loaded.data?.why && (
        <p class="why faint">
          <Message text={loaded.data.why} />
        </p>
      )}
      {anomalies?.map(({ kind, detail }) => (
        <p key={kind} class="callout warn">
          <Icon status="gap" />
          <Message text={detail} />
        </p>
      ))}
      {questions.map((it) => (
        <QuestionCard key={it.hash} question={it} />
      ))}
      {loaded.data ? <Attempts {...props} detail={loaded.data} /> : <Pending of={loaded} />}
    </aside>
  );
}

/** Takes the focus, closes on Escape, and gives the focus back. */
function useDismissable(closed: string) {
  const panel = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    panel.current?.focus();
    return () => {
      const isLost = () => document.activeElement === document.body;
      setTimeout(() => isLost() && opener instanceof HTMLElement && opener.focus());
    };
  }, []);
  useEffect(() => {
    const listen = (event: KeyboardEvent) => {
      if (event.key === "Escape" && !isTyping(event)) location.hash = closed;
    };
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, [closed]);
  return panel;
}

function Attempts({ run, group, node, route, now, detail }: Props & { detail: NodeDetail }) {
  const wanted = Number(route.attempt ?? detail.current);
  const attempt = detail.attempts.find((it) => it.attempt === wanted) ?? detail.attempts.at(-1);
  const tries = triesOf(group);
  const position = tries.findIndex((it) => it.node === node.id && it.attempt === attempt?.attempt);
  const earlier = tries.slice(0, Math.max(0, position));
  const tabs = attempt && !detail.step ? tabsFor(detail, attempt, earlier) : [];
  const tab = tabs.find(([name]) => name === route.tab)?.[0] ?? "";
  const path = `${nodePath(run.run, node.id)}/attempts/${attempt?.attempt}`;
  const isLive = attempt?.end === null && node.status === "running" && !detail.step;
  const result = attempt?.result;
  return (
    <>
      {tries.length > 1 && (
        <nav class="tries" aria-label="Attempts">
          {tries.map((it, at) => (
            <a
              key={it.title}
              href={href({ ...route, node: it.node, attempt: `${it.attempt}` })}
              aria-label={`${it.title}: ${word(it.status)}`}
              aria-current={at === position ? "true" : undefined}
            >
              <Icon status={it.status} />
              {it.title}
            </a>
          ))}
        </nav>
      )}
      {tabs.length > 1 && (
        <Tabs label="Details" route={route} name="tab" current={tab} choices={tabs} />
      )}
      <div class="detail" key={path}>
        {tab === "" && <Summary {...{ detail, attempt, path, isLive, now }} />}
        {tab === "transcript" && <Transcript path={path} isLive={isLive} />}
        {tab === "prompt" && <Prompt path={path} />}
        {tab === "output" && <Output path={path} isLive={isLive} />}
        {tab === "changes" && <Changes path={path} earlier={earlier} />}
        {tab === "files" &&
          (result?.files.length ? (
            <Files owner={path} files={result.files} total={result.fileCount} />
          ) : (
            <Note>{result ? "It wrote no files." : "Its files are known once it ends."}</Note>
          ))}
      </div>
    </>
  );
}

function tabsFor({ config }: NodeDetail, { result }: Attempt, earlier: Try[]) {
  const tabs: [name: string, title: string, applies: boolean][] = [
    ["", "Summary", true],
    ["transcript", "Transcript", !config.programmatic],
    ["prompt", "Prompt", !config.programmatic],
    ["output", "Output", !result || result.steps.length > 0],
    ["files", "Files", true],
    ["changes", "Changes", !!result && earlier.length > 0],
  ];
  return tabs.filter((tab) => tab[2]).map(([name, title]): [string, string] => [name, title]);
}

function triesOf(group: Group): Try[] {
  const rounds = roundsRun(group);
  return rounds.flatMap((member, round) =>
    member.spans.map(({ attempt, verdict }) => {
      const ofRound = `Round ${round + 1}${member.spans.length > 1 ? `, attempt ${attempt}` : ""}`;
      const title = rounds.length > 1 ? ofRound : `Attempt ${attempt}`;
      return { node: member.id, attempt, title, status: verdict ?? member.status };
    }),
  );
}
