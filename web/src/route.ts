// Where the reader is, kept in the fragment so that any view can be linked to and gone back from.

import { useEffect, useState } from "preact/hooks";
import { adoptToken } from "./api/client.ts";

const KEYS = ["page", "status", "run", "view", "node", "attempt", "tab"] as const;

export type Route = Partial<Record<(typeof KEYS)[number], string>>;

export function href(route: Route) {
  const pairs = KEYS.flatMap((key) => (route[key] ? [[key, route[key]]] : []));
  return `#/${new URLSearchParams(pairs).toString().replaceAll("%3A", ":")}`;
}

export function go(route: Route) {
  location.hash = href(route);
}

/** The same view of the run, with this node open, or none. */
export function atNode({ run, view }: Route, node?: string): Route {
  return { run, view, node };
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = () => (adoptToken() ? location.reload() : setRoute(current()));
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

function current(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(2)));
}
