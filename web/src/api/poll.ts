// Keeping a view in step with the server.

import { useLayoutEffect, useState } from "preact/hooks";
import { request } from "./client.ts";

export const BUSY_MS = 1000;
export const IDLE_MS = 3000;

const REFRESH = "piflow-refresh";

export interface Loaded<T> {
  /** The last answer, which outlasts a lost connection. */
  data?: T;
  error?: unknown;
}

/** Makes every view that is still polling ask now. */
export function refreshAll() {
  document.dispatchEvent(new Event(REFRESH));
}

/**
 * Calls `step` until the signal is raised or it names no further pause, and again after a failure.
 * A hidden tab asks rarely, and a slow server gets at least five times its answer's time to rest.
 */
export async function repeat(
  signal: AbortSignal,
  step: () => Promise<number | undefined>,
  fail: (error: unknown) => void,
) {
  while (!signal.aborted) {
    const began = performance.now();
    const pause = await step().catch((error: unknown) => {
      if (!signal.aborted) fail(error);
      return IDLE_MS;
    });
    if (pause === undefined || signal.aborted) return;
    const rest = Math.max(pause * (document.hidden ? 5 : 1), 5 * (performance.now() - began));
    if (pause > 0) await sleep(Math.min(rest, 30_000));
  }
}

/** Reads `path`, again whenever `revision` changes, and every `pause` if one is given. */
export function useApi<T>(
  path: string,
  pause?: (data: T) => number | undefined,
  revision?: unknown,
): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T> & { path?: string }>({});
  // Not `useEffect`, which would wait for a frame before it asks.
  useLayoutEffect(() => {
    const stop = new AbortController();
    let last: { text: string; data: T } | undefined;
    const step = async () => {
      const text = await request(path, stop.signal);
      if (text !== last?.text) {
        last = { text, data: JSON.parse(text) };
        setLoaded({ path, data: last.data });
      }
      return pause?.(last.data);
    };
    void repeat(stop.signal, step, (error) => {
      last = undefined;
      setLoaded((old) => ({ path, error, data: old.path === path ? old.data : undefined }));
    });
    return () => stop.abort();
  }, [path, pause, revision]);
  return loaded.path === path ? loaded : {};
}

export const whileBusy = () => BUSY_MS;
export const whileIdle = () => IDLE_MS;

function sleep(ms: number) {
  const listening = new AbortController();
  return new Promise((wake) => {
    setTimeout(wake, ms);
    for (const event of [REFRESH, "visibilitychange"]) {
      document.addEventListener(event, wake, { signal: listening.signal });
    }
  }).then(() => listening.abort());
}
