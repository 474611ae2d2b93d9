import { tone } from "../parts/status.tsx";
import type { Group } from "./rounds.ts";

/** The whole run in one line, from its first node to its last. */
export function Strip({ groups }: { groups: Group[] }) {
  const stretches: { colour: string; nodes: number }[] = [];
  for (const { shown } of groups) {
    const [colour, last] = [tone(shown.status), stretches.at(-1)];
    if (last?.colour === colour) last.nodes++;
    else stretches.push({ colour, nodes: 1 });
  }
  return (
    <div class="strip" aria-hidden="true">
      {stretches.map(({ colour, nodes }, at) => (
        <i key={at} class={colour} style={{ flexGrow: nodes }} />
      ))}
    </div>
  );
}
