// When each attempt ran, and which of them the run had to wait for.

import { useMemo, useState } from "preact/hooks";
import type { Findings, Run, Span } from "../api/types.ts";
import { duration } from "../format.ts";
import { Icon, tone, word } from "../parts/status.tsx";
import { atNode, href, type Route } from "../route.ts";
import { type Interval, timeScale } from "./scale.ts";
import { useViewport } from "./viewport.ts";

const ROW = 30;
const OVERSCAN = 10;

export function Timeline(props: { run: Run; findings?: Findings; route: Route; now: number }) {
  const { run, route, now } = props;
  const path = props.findings?.criticalPath;
  const [scroller, view] = useViewport();
  const [isNarrowed, setNarrowed] = useState(false);
  const { scale, critical, started } = useMemo(() => {
    const started = run.nodes
      .filter((node) => node.spans.length > 0)
      .toSorted((a, b) => (a.spans[0]?.start ?? 0) - (b.spans[0]?.start ?? 0));
    const scale = timeScale(started.flatMap((node) => node.spans.map((it) => until(it, now))));
    return { scale, started, critical: new Set(path?.nodes) };
  }, [run, path, now]);
  const rows = isNarrowed ? started.filter((node) => critical.has(node.id)) : started;
  const first = Math.max(0, Math.floor(view.top / ROW) - OVERSCAN);
  const shown = rows.slice(first, Math.ceil((view.top + view.height) / ROW) + OVERSCAN);
  const share = (part: number) => `${100 * part}%`;
  const across = ({ start, end }: Interval) => ({
    left: share(scale.position(start)),
    width: share(scale.position(end) - scale.position(start)),
  });

  return (
    <div class="stage">
      <div class="legend">
        <span>
          <i class="span good critical" /> Critical path{path && `, ${duration(path.durationMs)}`}:
          the longest chain of work
        </span>
        <label>
          <input type="checkbox" checked={isNarrowed} onChange={() => setNarrowed(!isNarrowed)} />
          Only that chain
        </label>
      </div>
      <div class="timeline" ref={scroller}>
        {started.length === 0 && <p class="empty">No node has started.</p>}
        <div class="rows" style={{ height: `${(rows.length + 1) * ROW}px` }} hidden={!rows.length}>
          <div class="grid" aria-hidden="true">
            {scale.ticks(Math.max(2, view.width / 130)).map((time) => (
              <span key={time} style={{ left: share(scale.position(scale.origin + time)) }}>
                <b>{time ? duration(time) : 0}</b>
              </span>
            ))}
            {scale.rests.map((rest) => (
              <i key={rest.start} style={across(rest)} />
            ))}
          </div>
          {shown.map((node, at) => {
            const spans = node.spans.map((it) => ({ ...it, ...until(it, now) }));
            const took = duration(spans.reduce((sum, it) => sum + it.end - it.start, 0));
            const isCritical = critical.has(node.id);
            return (
              <a
                key={node.id}
                class={`row ${isCritical ? "critical" : ""}`}
                style={{ top: `${(first + at + 1) * ROW}px`, height: `${ROW}px` }}
                href={href(atNode(route, node.id))}
                aria-label={`${node.id}: ${word(node.status)}, ${took}${isCritical ? ", on the critical path" : ""}`}
                aria-current={node.id === route.node ? "true" : undefined}
              >
                <span class="name">
                  <Icon status={node.status} />
                  <span>{node.id}</span>
                </span>
                <span class="track">
                  {spans.map((span) => (
                    <i
                      key={span.attempt}
                      class={`span ${tone(span.verdict ?? node.status)}`}
                      style={across(span)}
                      title={`Attempt ${span.attempt}: ${duration(span.end - span.start)}`}
                    />
                  ))}
                </span>
                <span class="figure faint">{took}</span>
              </a>
            );
          })}
        </div>
      </div>
    </div>
  );
}

function until({ start, end }: Span, now: number): Interval {
  return { start, end: Math.max(start, end ?? now) };
}
