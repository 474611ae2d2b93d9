// Where each node and edge of a graph goes, from top to bottom.

import { Graph, layout } from "@dagrejs/dagre";

const NODE = { width: 208, height: 54 };
/** For large graphs: only the status and the name. */
const TILE = { width: 152, height: 30 };
const TILE_GAP = 6;
const GAP = { x: 20, y: 38 };
const MARGIN = 24;
/** dagre takes a quarter of a second for this many nodes and edge bends, and five for 1,000. */
const MOST_FOR_DAGRE = 300;

export interface Point {
  x: number;
  y: number;
}

export interface Edge {
  from: number;
  to: number;
  /** Where it passes between nodes. */
  bends?: Point[];
}

export interface Layout {
  /** Of every node. */
  box: { width: number; height: number };
  isDense: boolean;
  width: number;
  height: number;
  /** Top left corners. */
  places: Point[];
  /** Without those that would run across nodes. */
  edges: Edge[];
}

/** `needs` lists, for each node, the earlier nodes that it follows. */
export function layOut(needs: number[][], width: number): Layout {
  const depths: number[] = [];
  for (const before of needs) {
    depths.push(before.reduce((depth, it) => Math.max(depth, (depths[it] ?? 0) + 1), 0));
  }
  const edges = needs.flatMap((before, to) => before.map((from) => ({ from, to })));
  const span = ({ from, to }: Edge) => (depths[to] ?? 0) - (depths[from] ?? 0);
  const effort = edges.reduce((sum, edge) => sum + span(edge), needs.length);
  return effort <= MOST_FOR_DAGRE ? layered(needs.length, edges) : inRows(depths, edges, width);
}

function layered(nodes: number, edges: Edge[]): Layout {
  const graph = new Graph();
  const size = { nodesep: GAP.x, ranksep: GAP.y, marginx: MARGIN, marginy: MARGIN };
  graph.setGraph(size);
  const boxes = Array.from({ length: nodes }, () => ({ ...NODE, x: 0, y: 0 }));
  const lines = edges.map((edge) => ({ edge, points: [] as Point[] }));
  boxes.forEach((box, at) => graph.setNode(`${at}`, box));
  lines.forEach((line) => graph.setEdge(`${line.edge.from}`, `${line.edge.to}`, line));
  layout(graph);
  return {
    box: NODE,
    isDense: false,
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    places: boxes.map(({ x, y }) => ({ x: x - NODE.width / 2, y: y - NODE.height / 2 })),
    // Every second point lies level with a row of nodes; the others are in the gaps.
    edges: lines.map(({ edge, points }) => ({
      ...edge,
      bends: points.slice(1, -1).filter((_, at) => at % 2 === 1),
    })),
  };
}

/** Each depth is a block of rows that fit the window, which takes linear time. */
function inRows(depths: number[], edges: Edge[], width: number): Layout {
  const step = { x: TILE.width + TILE_GAP, y: TILE.height + TILE_GAP };
  const columns = Math.max(1, Math.floor((width - 2 * MARGIN + TILE_GAP) / step.x));
  const blocks: number[][] = [];
  depths.forEach((depth, node) => (blocks[depth] ??= []).push(node));
  const places: Point[] = [];
  let top = MARGIN;
  for (const block of blocks) {
    const left = MARGIN + (Math.max(0, columns - block.length) * step.x) / 2;
    block.forEach((node, at) => {
      places[node] = {
        x: left + (at % columns) * step.x,
        y: top + Math.floor(at / columns) * step.y,
      };
    });
    top += Math.ceil(block.length / columns) * step.y + MARGIN - TILE_GAP;
  }
  const isShort = ({ from, to }: Edge) =>
    (places[to]?.y ?? 0) - (places[from]?.y ?? 0) === TILE.height + MARGIN;
  const isOneRow = (node: number) => (blocks[depths[node] ?? 0]?.length ?? 0) <= columns;
  const isClear = (edge: Edge) => isShort(edge) && isOneRow(edge.from) && isOneRow(edge.to);
  return {
    box: TILE,
    isDense: true,
    width: columns * step.x - TILE_GAP + 2 * MARGIN,
    height: top,
    places,
    edges: edges.filter(isClear),
  };
}

/** An SVG path that leaves and arrives vertically, and is straight beside each row that it passes. */
export function curve(box: Layout["box"], from: Point, to: Point, bends: Point[] = []) {
  const [half, middle] = [box.height / 2, box.width / 2];
  let at = { x: from.x + middle, y: from.y + box.height };
  let path = `M${at.x} ${at.y}`;
  const bendTo = (x: number, y: number) => {
    const between = (at.y + y) / 2;
    path += `C${at.x} ${between} ${x} ${between} ${x} ${y}`;
  };
  for (const bend of bends) {
    bendTo(bend.x, bend.y - half);
    at = { x: bend.x, y: bend.y + half };
    path += `V${at.y}`;
  }
  bendTo(to.x + middle, to.y);
  return path;
}

/** The node that an arrow key leads to. Left and right stay in the row. */
export function neighbour(places: Point[], from: number, step: Point) {
  const start = places[from];
  let [best, least] = [from, Infinity];
  places.forEach(({ x, y }, node) => {
    const [across, down] = [x - (start?.x ?? 0), y - (start?.y ?? 0)];
    const isThatWay = step.y ? down * step.y > 0 : down === 0 && across * step.x > 0;
    const distance = Math.abs(down) * 1e6 + Math.abs(across);
    if (isThatWay && distance < least) [best, least] = [node, distance];
  });
  return best;
}
