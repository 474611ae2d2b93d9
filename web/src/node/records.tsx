// An attempt's prompt, and what its commands printed.

import { useApi, whileBusy } from "../api/poll.ts";
import { uncoloured, visible } from "../format.ts";
import { Start } from "../parts/files.tsx";
import { Block, Fold, Note, Pending } from "../parts/text.tsx";

interface Log {
  name: string;
  text: string;
  isCut: boolean;
}

export function Prompt({ path }: { path: string }) {
  const loaded = useApi<{ text?: string; isCut?: boolean }>(`${path}/prompt`);
  if (!loaded.data) return <Pending of={loaded} />;
  const { text, isCut = false } = loaded.data;
  return text === undefined ? <Note>No agent was prompted.</Note> : <Start {...{ text, isCut }} />;
}

/** With `only`, it is an excerpt: the ends of those steps' logs, and silent if there are none. */
export function Output(props: { path: string; isLive: boolean; only?: string[] | "any" }) {
  const { only } = props;
  const loaded = useApi<{ logs: Log[] }>(
    `${props.path}/output`,
    props.isLive ? whileBusy : undefined,
  );
  if (!loaded.data) return only ? null : <Pending of={loaded} />;
  const logs = loaded.data.logs.filter((log) => !Array.isArray(only) || only.includes(log.name));
  if (logs.length === 0) return only ? null : <Note>No command has printed anything.</Note>;
  return (
    <div class="files">
      {logs.map((log, at) => (
        <Fold
          key={at}
          class="boxed"
          startsOpen
          title={
            <>
              Output of <code>{visible(log.name)}</code>
            </>
          }
        >
          {log.isCut && (
            <Note>
              This is the end of it; <code>piflowctl logs</code> prints it all.
            </Note>
          )}
          <div class={`tail ${only ? "short" : ""}`}>
            <Block text={uncoloured(log.text).trimEnd()} />
          </div>
        </Fold>
      ))}
    </div>
  );
}
