// The graph of a run. Only what is in view is drawn, so its size costs nothing.

import type { TargetedPointerEvent } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { cost, duration } from "../format.ts";
import { Icon, tone, word } from "../parts/status.tsx";
import { atNode, href, type Route } from "../route.ts";
import { curve, type Layout, layOut, neighbour, type Point } from "./layout.ts";
import { type Group, hasMember, roundsRun } from "./rounds.ts";
import { useViewport } from "./viewport.ts";

const ARROWS: Record<string, Point> = {
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
};
const ZOOM = { least: 0.25, most: 1.5, step: 1.25, leastLegible: 0.7 };
const OVERSCAN = 200;

interface Props {
  groups: Group[];
  route: Route;
  now: number;
}

export function GraphView(props: Props) {
  const [scroller, view] = useViewport();
  const [chosenZoom, setZoom] = useState<number>();
  const { groups } = props;
  const shape = useMemo(() => JSON.stringify(groups.map((group) => group.needs)), [groups]);
  // In steps, so that dragging the window's edge does not lay it out for every pixel.
  const room = Math.floor(view.width / (chosenZoom ?? 1) / 40) * 40;
  const layout = useMemo(() => room && layOut(JSON.parse(shape), room), [shape, room]);
  const fitting = layout ? Math.min(1, view.width / layout.width, view.height / layout.height) : 1;
  const zoom =
    chosenZoom ?? (fitting >= ZOOM.leastLegible ? fitting : fitWidth(layout, view.width));
  const change = (factor: number) =>
    setZoom(Math.min(ZOOM.most, Math.max(ZOOM.least, zoom * factor)));
  return (
    <div class="stage">
      <div class="graph" ref={scroller} onPointerDown={grab} onPointerMove={pan}>
        {layout !== 0 && <Canvas {...props} {...{ layout, zoom, view }} />}
      </div>
      <div class="zoom">
        <button aria-label="Zoom out" onClick={() => change(1 / ZOOM.step)}>
          −
        </button>
        <button onClick={() => setZoom(undefined)}>Fit</button>
        <button aria-label="Zoom in" onClick={() => change(ZOOM.step)}>
          +
        </button>
      </div>
    </div>
  );
}

/** A mouse drags the ground between the nodes. A finger scrolls it anyway. */
function grab(event: TargetedPointerEvent<HTMLElement>) {
  const isOnNode = event.target instanceof Element && event.target.closest(".node");
  if (event.pointerType === "mouse" && !isOnNode && event.target !== event.currentTarget) {
    event.currentTarget.setPointerCapture(event.pointerId);
  }
}

function pan({
  currentTarget,
  pointerId,
  movementX,
  movementY,
}: TargetedPointerEvent<HTMLElement>) {
  if (currentTarget.hasPointerCapture(pointerId)) currentTarget.scrollBy(-movementX, -movementY);
}

function fitWidth(layout: Layout | 0, width: number) {
  return layout ? Math.max(ZOOM.leastLegible, Math.min(1, width / layout.width)) : 1;
}

type View = ReturnType<typeof useViewport>[1];

function Canvas(props: Props & { layout: Layout; zoom: number; view: View }) {
  const { groups, route, layout, zoom, view } = props;
  const { box, places, width, height } = layout;
  const selected = groups.findIndex((group) => hasMember(group, route.node));
  // The one node that Tab stops at. It is drawn wherever it is, so that it can be scrolled to.
  const [cursor, setCursor] = useState(() => (selected >= 0 ? selected : mostUrgent(groups)));
  const cursorLink = useRef<HTMLAnchorElement>(null);
  const wantsFocusRef = useRef(false);
  useLayoutEffect(() => setCursor((old) => (selected >= 0 ? selected : old)), [selected]);
  useLayoutEffect(() => {
    const block = wantsFocusRef.current || isInView(cursorLink.current) ? "nearest" : "center";
    cursorLink.current?.scrollIntoView({ block, inline: "nearest" });
    if (wantsFocusRef.current) cursorLink.current?.focus({ preventScroll: true });
    wantsFocusRef.current = false;
  }, [cursor, layout, zoom]);

  const onKeyDown = (event: KeyboardEvent) => {
    const step = ARROWS[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    wantsFocusRef.current = true;
    setCursor(neighbour(places, cursor, step));
  };
  // A dense graph has no room for edges, so the open node's neighbours stand out instead.
  const isApart = (at: number) =>
    layout.isDense &&
    selected >= 0 &&
    at !== selected &&
    !groups[at]?.needs.includes(selected) &&
    !groups[selected]?.needs.includes(at);
  const [top, bottom] = [view.top / zoom - OVERSCAN, (view.top + view.height) / zoom + OVERSCAN];
  return (
    <div
      class={`canvas ${layout.isDense ? "dense" : ""}`}
      style={{ width: `${width * zoom}px`, height: `${height * zoom}px` }}
    >
      <div style={{ transform: `scale(${zoom})` }}>
        <svg width={width} height={height} aria-hidden="true">
          {layout.edges.map(({ from, to, bends }) => {
            const [start, end] = [places[from], places[to]];
            const isLit = from === selected || to === selected;
            if (!start || !end || start.y > bottom || end.y < top) return null;
            const path = curve(box, start, end, bends);
            return <path key={`${from} ${to}`} class={isLit ? "lit" : undefined} d={path} />;
          })}
        </svg>
        {groups.map((group, at) => {
          const place = places[at];
          if (!place || (at !== cursor && (place.y < top || place.y > bottom))) return null;
          const { id, status } = group.shown;
          return (
            <a
              key={group.first.id}
              ref={at === cursor ? cursorLink : undefined}
              class={`node ${tone(status)} ${isApart(at) ? "apart" : ""}`}
              style={{
                left: `${place.x}px`,
                top: `${place.y}px`,
                width: `${box.width}px`,
                height: `${box.height}px`,
              }}
              href={href(atNode(route, id))}
              title={group.first.id}
              aria-label={`${group.first.id}: ${word(status)}`}
              aria-current={at === selected ? "true" : undefined}
              tabIndex={at === cursor ? 0 : -1}
              onKeyDown={onKeyDown}
            >
              <Face group={group} now={props.now} />
            </a>
          );
        })}
      </div>
    </div>
  );
}

function isInView(node: Element | null) {
  const [own, frame] = [node, node?.closest(".graph")].map((it) => it?.getBoundingClientRect());
  return !!own && !!frame && own.bottom > frame.top && own.top < frame.bottom;
}

function Face({ group, now }: { group: Group; now: number }) {
  const { status, spans, tool } = group.shown;
  const last = spans.at(-1);
  const rounds = roundsRun(group).length;
  const latest = group.members.flatMap((member) => member.spans.at(-1) ?? []);
  const took = latest.reduce((sum, { start, end }) => sum + (end ?? now) - start, 0);
  const costs = group.members.flatMap((member) => (member.usage ? [member.usage.cost] : []));
  const total = costs.reduce((sum, it) => (sum === null || it === null ? null : sum + it), 0);
  const facts = [
    status !== "ok" && word(status),
    last && tone(status) !== "ask" && tone(status) !== "quiet" && duration(took),
    !!total && tone(status) !== "ask" && cost(total),
    tone(status) !== "ask" && tool,
  ];
  return (
    <>
      <Icon status={status} />
      <strong>{group.first.id}</strong>
      {rounds > 1 ? (
        <span class="tag">{rounds} rounds</span>
      ) : (
        spans.length > 1 && <span class="tag">{last?.attempt} attempts</span>
      )}
      <small>{facts.filter(Boolean).join(" · ")}</small>
    </>
  );
}

/** Where a reader would look first. */
function mostUrgent(groups: Group[]) {
  const firsts = ["bad", "ask", "busy"].map((wanted) =>
    groups.findIndex((group) => tone(group.shown.status) === wanted),
  );
  return firsts.find((at) => at >= 0) ?? 0;
}
