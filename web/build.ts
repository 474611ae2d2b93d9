// Builds web/dist, which the binary embeds. With --check, only says whether it is up to date.

import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { buildSync } from "esbuild";

const here = import.meta.dirname;
const read = (...path: string[]) => readFileSync(join(here, ...path), "utf8");

const built = buildSync({
  absWorkingDir: here,
  entryPoints: ["src/main.tsx", "src/styles/index.css"],
  entryNames: "app",
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2023", "chrome120", "firefox120", "safari17"],
  legalComments: "none",
  banner: { js: "/*! The licences of the bundled libraries are in licenses.txt. */" },
  metafile: true,
  write: false,
});

const bundled = Object.keys(built.metafile.inputs).flatMap(
  (path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
);
// dagre comes with graphlib already inside it.
const libraries = [...new Set([...bundled, "@dagrejs/graphlib"])].toSorted();
const notice = (name: string) => `${name}\n\n${read("../node_modules", name, "LICENSE").trim()}\n`;

const files = {
  ...Object.fromEntries(built.outputFiles.map((file) => [basename(file.path), file.text])),
  "index.html": read("index.html"),
  "icon.svg": read("icon.svg"),
  "licenses.txt": libraries.map(notice).join("\n\n"),
};

for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(join(here, "dist", name), text);
  } else if (read("dist", name) !== text) {
    console.error(`web/dist/${name} is out of date; run \`npm run build\` and commit it`);
    process.exitCode = 1;
  }
}
