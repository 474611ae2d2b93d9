// The timeline's axis. A run may rest for days between two minutes of work, so long rests shrink.

export interface Interval {
  start: number;
  end: number;
}

/** Shares of all the time in which something ran. */
const LONG_REST = 0.25;
const SHRUNK_REST = 0.05;
const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500]
  .concat(
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600].map((s) => s * 1e3),
  )
  .concat([1, 7, 30].map((days) => days * 864e5));

export function timeScale(intervals: Interval[]) {
  const busy = merge(intervals, 0).reduce((sum, it) => sum + it.end - it.start, 1);
  const stretches = merge(intervals, Math.max(1000, busy * LONG_REST));
  let length = 0;
  const placed = stretches.map((stretch, at) => {
    const offset = length + (at > 0 ? busy * SHRUNK_REST : 0);
    length = offset + stretch.end - stretch.start;
    return { ...stretch, offset };
  });
  const origin = placed[0]?.start ?? 0;

  /** From 0 to 1, for a time within one of the intervals. */
  const position = (time: number) => {
    const stretch = placed.findLast((it) => it.start <= time);
    return stretch ? (stretch.offset + time - stretch.start) / (length || 1) : 0;
  };
  const rests = placed
    .slice(1)
    .map(({ start }, at) => ({ start: placed[at]?.end ?? 0, end: start }));

  /** Round times since the start, about `wanted` of them. */
  const ticks = (wanted: number) => {
    const step = STEPS.find((it) => it * wanted >= length) ?? length;
    return placed.flatMap(({ start, end }) => {
      const first = Math.ceil((start - origin) / step);
      const amount = Math.floor((end - origin) / step) - first + 1;
      return Array.from({ length: amount }, (_, at) => (first + at) * step);
    });
  };
  return { origin, position, rests, ticks };
}

function merge(intervals: Interval[], slack: number) {
  const merged: Interval[] = [];
  for (const { start, end } of intervals.toSorted((a, b) => a.start - b.start)) {
    const last = merged.at(-1);
    if (last && start <= last.end + slack) last.end = Math.max(last.end, end);
    else merged.push({ start, end });
  }
  return merged;
}
