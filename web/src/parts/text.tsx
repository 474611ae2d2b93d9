// Other people's text. It only ever becomes text nodes: no markup, and no links.

import { type ComponentChildren, createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import { explain } from "../api/client.ts";
import type { Loaded } from "../api/poll.ts";
import { shellWord, visible } from "../format.ts";

const LINES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** Of the run on the screen. Messages name the paths in them briefly. */
export const Roots = createContext<{ folder: string; workspace: string } | undefined>(undefined);

export function Block({ text }: { text: string }) {
  return <pre class="block">{visible(text)}</pre>;
}

export function Patch({ text }: { text: string }) {
  // One element for each stretch of lines with the same sign.
  const stretches: { kind?: string; lines: string }[] = [];
  for (const line of visible(text).split(/(?<=\n)/)) {
    const [kind, last] = [LINES[line.charAt(0)], stretches.at(-1)];
    if (last && last.kind === kind) last.lines += line;
    else stretches.push({ kind, lines: line });
  }
  return (
    <pre class="block patch">
      {stretches.map(({ kind, lines }, at) => (
        <span key={at} class={kind}>
          {lines}
        </span>
      ))}
    </pre>
  );
}

/** A row of a `dl`, if there is a value. */
export function Fact({ name, value }: { name: string; value?: string | null }) {
  if (!value) return null;
  return (
    <>
      <dt>{visible(name)}</dt>
      <dd>{visible(value)}</dd>
    </>
  );
}

/** A message whose `names` are set as code. */
export function Message({ text }: { text: string }) {
  const roots = useContext(Roots);
  const brief = roots
    ? text.replaceAll(`${roots.folder}/`, "").replaceAll(`${roots.workspace}/`, "./")
    : text;
  const parts = visible(brief).split(/`([^`\n]+)`/);
  return (
    <span class="message">
      {parts.map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}
    </span>
  );
}

export function Note({ children }: { children: ComponentChildren }) {
  return <p class="note">{children}</p>;
}

/** Stands in for what has not arrived. */
export function Pending({ of }: { of: Loaded<unknown> }) {
  if (of.error === undefined) return <p class="note loading">Loading…</p>;
  return (
    <p class="note problem" role="alert">
      Cannot show this: <Message text={explain(of.error)} />.
    </p>
  );
}

export function HowToGoOn({ folder }: { folder: string }) {
  return (
    <>
      <code class="command">piflowctl status {visible(shellWord(folder))}</code> prints the command
      that continues it.
    </>
  );
}

/** Its content is made, and so loaded, only while it is open. */
export function Fold(props: {
  title: ComponentChildren;
  class?: string;
  startsOpen?: boolean;
  children: ComponentChildren;
}) {
  const [isOpen, setOpen] = useState(props.startsOpen ?? false);
  return (
    <details
      class={`fold ${props.class ?? ""}`}
      open={isOpen}
      onToggle={(event) => setOpen(event.currentTarget.open)}
    >
      <summary>{props.title}</summary>
      {isOpen && props.children}
    </details>
  );
}
