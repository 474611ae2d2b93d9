import { useEffect, useRef, useState } from "preact/hooks";
import type { Vertex } from "../api/types.ts";
import { word } from "../parts/status.tsx";
import { atNode, go, type Route } from "../route.ts";

const MOST_OFFERED = 20;

/** Opens a node by part of its name or status. The key `/` leads here. */
export function Finder({ nodes, route }: { nodes: Vertex[]; route: Route }) {
  const input = useRef<HTMLInputElement>(null);
  const [text, setText] = useState("");
  useEffect(() => {
    const listen = (event: KeyboardEvent) => {
      if (event.key !== "/" || isTyping(event)) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, []);

  const wanted = text.trim().toLowerCase();
  const matches = (node: Vertex) =>
    `${node.id} ${word(node.status)}`.toLowerCase().includes(wanted);
  const found = wanted ? nodes.filter(matches) : [];
  const open = (event: Event) => {
    event.preventDefault();
    const node = found.find((it) => it.id.toLowerCase() === wanted) ?? found[0];
    if (!node) return;
    setText("");
    go(atNode(route, node.id));
  };
  return (
    <form class="finder" onSubmit={open}>
      <input
        ref={input}
        type="search"
        list="found-nodes"
        placeholder="Find a node  /"
        aria-label="Find a node"
        aria-invalid={wanted !== "" && found.length === 0}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <datalist id="found-nodes">
        {found.slice(0, MOST_OFFERED).map((node) => (
          <option key={node.id} value={node.id}>
            {word(node.status)}
          </option>
        ))}
      </datalist>
    </form>
  );
}

export function isTyping({ target }: KeyboardEvent) {
  return target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement;
}
