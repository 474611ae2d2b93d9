// A question, the files that it is about, and the ways to answer it.

import { useState } from "preact/hooks";
import { explain, request, runPath } from "../api/client.ts";
import { refreshAll } from "../api/poll.ts";
import type { Question } from "../api/types.ts";
import { moment, runId, visible } from "../format.ts";
import { href } from "../route.ts";
import { Files } from "./files.tsx";
import { Icon } from "./status.tsx";
import { HowToGoOn, Message } from "./text.tsx";

/** Give it the question's hash as its key, so that nothing typed or read outlasts the question. */
export function QuestionCard({ question }: { question: Question }) {
  const { run, reply, deadline } = question;
  // A draft follows the line that says where it would go.
  const isDraft = question.kind === "select" && question.approval;
  const [prompt = "", draft] = isDraft ? question.prompt.split(/\n([^]*)/) : [question.prompt];
  return (
    <article class="question" aria-label={`Question from ${question.nodeId}`}>
      <header>
        <Icon status={reply ? "ok" : "awaiting-input"} />
        <strong>{question.nodeId}</strong>
        <a class="link" href={href({ run })}>
          {visible(question.source)} {runId(run)}
        </a>
        <span class="aside">
          asked {moment(question.askedAt)}
          {deadline !== null && `, open until ${moment(deadline)}`}
        </span>
      </header>
      <p class="prompt">{visible(prompt)}</p>
      {draft && <blockquote class="message">{visible(draft)}</blockquote>}
      {reply ? (
        <output>
          Answered <strong>{describeAnswer(reply.value)}</strong>.
          {!question.isDriven && (
            <>
              {" "}
              The run takes the answer when it goes on. <HowToGoOn folder={question.folder} />
            </>
          )}
        </output>
      ) : (
        <>
          <Files
            owner={runPath(question.filesIn)}
            files={question.files}
            total={question.fileCount}
          />
          <Answers question={question} />
        </>
      )}
    </article>
  );
}

export function describeAnswer(value: unknown) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "string" ? visible(value) : "nothing";
}

function Answers({ question }: { question: Question }) {
  const [text, setText] = useState("");
  const [isSent, setSent] = useState(false);
  const [problem, setProblem] = useState<string>();
  const isFreeText = question.kind === "input" && !question.approval;

  async function send(value: string) {
    const reason = isFreeText ? undefined : text.trim() || undefined;
    // The hash ties the answer to the files that were on the screen.
    const answer = { id: question.nodeId, hash: question.hash, value, reason, by: "web" };
    setSent(true);
    setProblem(undefined);
    await request(`${runPath(question.run)}/reply`, undefined, answer).catch((error: unknown) => {
      setProblem(explain(error));
      setSent(false);
    });
    refreshAll();
  }

  return (
    <div class="answers">
      <label>
        {isFreeText ? "Your answer" : "Reason (optional)"}
        <textarea rows={2} value={text} onInput={(event) => setText(event.currentTarget.value)} />
      </label>
      <div class="buttons">
        {choices(question, text).map(([title, value], at) => (
          <button
            key={title}
            class={
              at === 0 && (question.kind !== "select" || question.approval) ? "primary" : undefined
            }
            disabled={isSent || value.trim() === ""}
            onClick={() => send(value)}
          >
            {visible(title)}
          </button>
        ))}
      </div>
      {problem && (
        <p class="problem" role="alert">
          Not answered: <Message text={problem} />.
        </p>
      )}
    </div>
  );
}

function choices(question: Question, text: string): [title: string, value: string][] {
  if (question.kind === "select") {
    const title = (it: string) =>
      question.approval ? it.charAt(0).toUpperCase() + it.slice(1) : it;
    return (question.choices ?? []).map((it) => [title(it), it]);
  }
  if (question.kind === "input" && !question.approval) return [["Send", text]];
  return [
    ["Approve", "approve"],
    ["Reject", "reject"],
  ];
}
