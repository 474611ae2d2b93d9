// Numbers, times and other people's text, in the form that the page shows them.
// It does without `Intl`, whose first use takes longer than drawing a graph.

export function duration(ms: number) {
  const seconds = Math.round(ms / 1000);
  const pair = (large: number, unit: string, small: number, smallUnit: string) =>
    `${Math.floor(large)}${unit}${Math.floor(small) ? ` ${Math.floor(small)}${smallUnit}` : ""}`;
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86_400) return pair(seconds / 3600, "h", (seconds / 60) % 60, "m");
  return pair(seconds / 86_400, "d", (seconds / 3600) % 24, "h");
}

/** In the reader's time zone, and without the day if that is today. */
export function moment(time: number | string) {
  // A far deadline may lie past the last date that there is.
  if (!(new Date(time).getFullYear() <= 9999)) return "the far future";
  const local = (date: Date) =>
    new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().split("T");
  const [[day, clock = ""], [today]] = [local(new Date(time)), local(new Date())];
  return `${day === today ? "" : `${day} `}${clock.slice(0, 5)}`;
}

export function cost(dollars: number | null) {
  if (dollars === null) return "unpriced";
  if (dollars > 0 && dollars < 0.001) return "<$0.001";
  return `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 3 : 2)}`;
}

export function tokens(amount: number) {
  const [unit, letter] = amount < 1e3 ? [1, ""] : amount < 999_950 ? [1e3, "K"] : [1e6, "M"];
  return `${Number((amount / unit).toFixed(1))}${letter} tokens`;
}

export const grouped = (amount: number) => `${amount}`.replace(/\B(?=(\d{3})+$)/g, ",");

export function size(bytes: number) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export const count = (amount: number, noun: string) =>
  `${grouped(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** The id within a run's address, which is `workflow:id`, then `~step` for each child run. */
export const runId = (address: string) =>
  address.slice(address.lastIndexOf(":") + 1).replaceAll("~", " › ");

/** Spells out control characters and those that reorder or hide text, as a reviewer needs. */
export function visible(text: string) {
  const unseen = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;
  const escape = (character: string) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replaceAll("\r\n", "\n").replace(unseen, escape);
}

/** What a program printed for a terminal, without its colours. */
export function uncoloured(text: string) {
  return text.replace(/\p{Cc}\[[\d;]*[mK]/gu, (code) => (code.startsWith("\x1b") ? "" : code));
}

export function shellWord(word: string) {
  return /^[\w./:@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
