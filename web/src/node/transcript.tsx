// What an agent thought, said and did. While it works, only what is new is fetched.

import { useEffect, useRef, useState } from "preact/hooks";
import { request } from "../api/client.ts";
import { BUSY_MS, type Loaded, repeat } from "../api/poll.ts";
import type { Entry } from "../api/types.ts";
import { count, uncoloured, visible } from "../format.ts";
import { Block, Fold, Note, Pending } from "../parts/text.tsx";

const AT_A_TIME = 200;

export function Transcript(props: { path: string; isLive: boolean; latest?: number }) {
  const loaded = useEntries(props.path, props.isLive);
  const [most, setMost] = useState(props.latest ?? AT_A_TIME);
  if (!loaded.data) return <Pending of={loaded} />;
  if (loaded.data.length === 0) return <Note>The agent has said nothing.</Note>;
  const first = Math.max(0, loaded.data.length - most);
  return (
    <div class="transcript">
      {first > 0 && props.latest === undefined && (
        <button onClick={() => setMost(most + AT_A_TIME)}>
          Show more of {count(first, "earlier step")}
        </button>
      )}
      {loaded.data.slice(first).map((entry, at) => (
        <Step key={first + at} entry={entry} />
      ))}
    </div>
  );
}

function Step({ entry: { type, title = "", text } }: { entry: Entry }) {
  const folded = (heading: string, startsOpen = false) => (
    <Fold class={type} title={<span>{visible(heading)}</span>} startsOpen={startsOpen}>
      <Block text={uncoloured(text)} />
    </Fold>
  );
  switch (type) {
    case "reply":
      return <p class="reply message">{visible(text)}</p>;
    case "error":
      return <p class="callout bad message">{visible(text)}</p>;
    case "printed":
      return <Block text={uncoloured(text)} />;
    case "thinking":
      return folded(`Thinking: ${text.slice(0, 200)}`);
    case "call":
      return folded(title);
    case "result":
      return folded(text.trim().slice(0, 200) || "(nothing)");
    case "failure":
      return folded(`${title} failed`, true);
  }
}

/** The caller is made anew for another path. */
function useEntries(path: string, isLive: boolean) {
  const [loaded, setLoaded] = useState<Loaded<Entry[]>>({});
  const next = useRef(0);
  useEffect(() => {
    const stop = new AbortController();
    const step = async () => {
      const text = await request(`${path}/transcript?from=${next.current}`, stop.signal);
      const page: { entries: Entry[]; next: number; hasMore: boolean } = JSON.parse(text);
      next.current = page.next;
      setLoaded(({ data = [] }) => ({ data: data.concat(page.entries) }));
      return page.hasMore ? 0 : isLive ? BUSY_MS : undefined;
    };
    void repeat(stop.signal, step, (error) => setLoaded((old) => ({ ...old, error })));
    return () => stop.abort();
  }, [path, isLive]);
  return loaded;
}
