// What an attempt came to, with the cause of a failure first.

import type { ComponentChildren } from "preact";
import type { Attempt, NodeDetail, NodeStatus, Result } from "../api/types.ts";
import { cost, count, duration, moment, tokens, visible } from "../format.ts";
import { describeAnswer } from "../parts/question.tsx";
import { Icon, tone, word } from "../parts/status.tsx";
import { Block, Fact, Fold, Message } from "../parts/text.tsx";
import { Calls } from "./calls.tsx";
import { Output } from "./records.tsx";
import { Transcript } from "./transcript.tsx";

export function Summary(props: {
  detail: NodeDetail;
  attempt?: Attempt;
  path: string;
  isLive: boolean;
  now: number;
}) {
  const { detail, attempt, path, isLive } = props;
  const { tools, readScope, owns, programmatic } = detail.config;
  const result = attempt?.result;
  const failedSteps = result?.steps.filter((step) => step.problem).map((step) => step.name) ?? [];
  return (
    <>
      {result && <Verdicts result={result} verdict={attempt.verdict ?? "error"} />}
      {failedSteps.length > 0 && <Output path={path} isLive={false} only={failedSteps} />}
      {attempt && <Facts attempt={attempt} now={props.now} />}
      {isLive && (
        <Section title="Latest">
          {!programmatic && <Transcript path={path} isLive latest={6} />}
          <Output path={path} isLive only="any" />
        </Section>
      )}
      {detail.step ? (
        <Calls step={detail.step} output={result?.returned ?? null} />
      ) : (
        <>
          {result && <Outcome result={result} />}
          <Fold title="Contract" startsOpen={!attempt}>
            <dl>
              <Fact name="Label" value={detail.label} />
              <Fact name="Reads" value={readScope?.join("\n") ?? "nothing more"} />
              <Fact name="Owns" value={owns?.join("\n") ?? "only its artifacts"} />
              <Fact name="Tools" value={tools?.join(", ")} />
            </dl>
          </Fold>
        </>
      )}
    </>
  );
}

function Verdicts({ result, verdict }: { result: Result; verdict: NodeStatus }) {
  const status = result.wasCutShort ? "interrupted" : verdict === "ok" ? "gap" : verdict;
  return (
    <>
      {result.answers.map(({ value, accepted, reason, by }, at) => (
        <p key={at} class={`callout ${accepted ? "good" : "bad"}`}>
          <Icon status={accepted ? "ok" : "blocked"} />
          <span class="message">
            Answered <strong>{describeAnswer(value)}</strong>
            {by && ` by ${visible(by)}`}
            {reason && `: ${visible(reason)}`}
          </span>
        </p>
      ))}
      {result.issues.map((issue, at) => (
        <p key={at} class={`callout ${tone(status)}`}>
          <Icon status={status} />
          <Message text={issue} />
        </p>
      ))}
    </>
  );
}

function Facts({ attempt: { start, end, result }, now }: { attempt: Attempt; now: number }) {
  const agent = result?.agent;
  const usage = agent?.usage.responses ? agent.usage : undefined;
  const retry = result?.tries.retries ? `retry ${result.tries.retries}` : undefined;
  return (
    <dl>
      <Fact name="Time" value={`${duration((end ?? now) - start)}, from ${moment(start)}`} />
      <Fact name="Kind" value={result?.tries.escalated ? "escalated to another model" : retry} />
      <Fact
        name="Agent"
        value={agent && [agent.executor, agent.model].filter(Boolean).join(" · ")}
      />
      <Fact
        name="Cost"
        value={
          usage &&
          [cost(usage.cost), tokens(usage.tokens), count(usage.responses, "turn")].join(" · ")
        }
      />
    </dl>
  );
}

function Outcome({ result }: { result: Result }) {
  const checks = [
    ...result.checks.map((it) => ({ ...it, name: it.kind, note: it.path })),
    ...result.steps.map((it) => ({ ...it, note: duration(it.durationMs) })),
  ];
  return (
    <>
      {result.summary && (
        <Section title="In its own words">
          <Message text={result.summary} />
        </Section>
      )}
      {checks.length > 0 && (
        <Section title="Checks and steps">
          <ul class="checks">
            {checks.map(({ name, note, problem, blocks }, at) => {
              const status = !problem ? "ok" : blocks ? "blocked" : "gap";
              return (
                <li key={at} title={word(status)}>
                  <Icon status={status} />
                  <span>
                    {visible(name)} <span class="faint">{visible(note ?? "")}</span>
                    {problem && !result.issues.some((it) => it.includes(problem)) && (
                      <Message text={problem} />
                    )}
                  </span>
                </li>
              );
            })}
          </ul>
        </Section>
      )}
      {result.returned !== null && (
        <Fold title="Returned">
          <Block text={result.returned} />
        </Fold>
      )}
      {result.promotes.map(({ channel, value }, at) => (
        <Fold key={at} title={`Promoted to ${channel}`}>
          <Block text={value} />
        </Fold>
      ))}
    </>
  );
}

function Section({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section>
      <h3>{title}</h3>
      {children}
    </section>
  );
}
