// Folds the rounds of a loop: the engine clones nodes for each round, and people think of one node.

import type { NodeStatus, Vertex } from "../api/types.ts";

export interface Group {
  /** The authored node, whose name the group has. */
  first: Vertex;
  /** It and its clones, in the order in which they may run. */
  members: Vertex[];
  /** The latest that has had its turn. */
  shown: Vertex;
  /** Positions of earlier groups. */
  needs: number[];
}

const UNTOUCHED: NodeStatus[] = ["pending", "unneeded", "not-run", "dry"];

/** The nodes come sorted by stage, so everything that one refers to comes before it. */
export function foldRounds(nodes: Vertex[]) {
  const groups: Group[] = [];
  const homes: number[] = [];
  for (const node of nodes) {
    const home = (node.replaces === undefined ? undefined : homes[node.replaces]) ?? groups.length;
    const group = groups[home];
    if (group) {
      group.members.push(node);
      if (!UNTOUCHED.includes(node.status)) group.shown = node;
    } else {
      const needs = new Set(node.needs.flatMap((need) => homes[need] ?? []));
      groups.push({ first: node, members: [node], shown: node, needs: [...needs] });
    }
    homes.push(home);
  }
  return groups;
}

/** Those that the latest pass has reached, and those that an earlier one ran. */
export function roundsRun(group: Group) {
  return group.members.filter((it) => it.spans.length > 0 || !UNTOUCHED.includes(it.status));
}

export function hasMember(group: Group, id?: string) {
  return group.members.some((member) => member.id === id);
}
