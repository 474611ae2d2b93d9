// Chromium for the scripts beside this file. Each is started in a project, with the page's link as
// its argument, by a test in tests/e2e/monitor or by the benchmark.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

export const link = process.argv[2] ?? "";

/** It only ends a hung test. */
const PATIENCE_MS = 120_000;

export function launch() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}

/** Fails also if the page throws, breaks its own policy, opens a dialog or asks another host. */
export async function visit(use: (page: Page) => Promise<void>, options?: BrowserContextOptions) {
  const browser = await launch();
  const page = await (await browser.newContext(options)).newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(link).origin) faults.push(request.url());
  });
  try {
    await page.goto(link);
    await use(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, await page.locator("body").ariaSnapshot());
    throw error;
  } finally {
    await browser.close();
  }
}

export const sees = (within: Page | Locator, text: string | RegExp) =>
  within.getByText(text).first().waitFor();

/** A string has to be the whole name. */
export const linkTo = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole("link", { name, exact: true });

export const press = (within: Page | Locator, name: string) =>
  within.getByRole("button", { name, exact: true }).click();

export const panelOf = (page: Page, node: string) =>
  page.getByRole("complementary", { name: `Node ${node}`, exact: true });
