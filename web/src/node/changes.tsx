// How an attempt's files and prompt differ from those of an earlier one.

import { useState } from "preact/hooks";
import { useApi } from "../api/poll.ts";
import type { Diff, NodeStatus } from "../api/types.ts";
import { count, visible } from "../format.ts";
import { Fold, Note, Patch, Pending } from "../parts/text.tsx";

/** An attempt of a node or of one of its clones. */
export interface Try {
  node: string;
  attempt: number;
  title: string;
  status: NodeStatus;
}

const CHANGES = {
  new: "not written before",
  changed: "changed",
  deleted: "deleted",
  unwritten: "not written this time",
};

export function Changes({ path, earlier }: { path: string; earlier: Try[] }) {
  const [chosen, setChosen] = useState(earlier.length - 1);
  const { node = "", attempt = 0 } = earlier[chosen] ?? {};
  const loaded = useApi<Diff>(
    `${path}/diff?${new URLSearchParams({ since_node: node, since: `${attempt}` })}`,
  );
  return (
    <>
      <label class="inline">
        Compared with
        <select value={chosen} onChange={(event) => setChosen(event.currentTarget.selectedIndex)}>
          {earlier.map(({ title }, at) => (
            <option key={title} value={at}>
              {title}
            </option>
          ))}
        </select>
      </label>
      {loaded.data ? <Patches diff={loaded.data} /> : <Pending of={loaded} />}
    </>
  );
}

function Patches({ diff: { files, omitted, prompt } }: { diff: Diff }) {
  return (
    <div class="files">
      {files.length === 0 && <Note>Both attempts left the same files.</Note>}
      {files.map(({ path, change, patch }) => {
        const title = (
          <>
            <code>{visible(path)}</code> <span class="aside">{CHANGES[change]}</span>
          </>
        );
        return (
          <Fold key={path} class="boxed" title={title} startsOpen={!!patch}>
            {patch ? <Patch text={patch} /> : <Note>There are no lines to compare.</Note>}
          </Fold>
        );
      })}
      {omitted > 0 && <Note>And {count(omitted, "more file")}.</Note>}
      {prompt && (
        <Fold class="boxed" title="The prompt" startsOpen={files.length === 0}>
          <Patch text={prompt} />
        </Fold>
      )}
    </div>
  );
}
