import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { linkTo, panelOf, sees, visit } from "./browser.ts";

await visit(async (page) => {
  await linkTo(page, /^demo one Running/).click();
  await linkTo(page, "ship: Waiting").waitFor();
  await linkTo(page, "code: Running").click();
  const panel = panelOf(page, "code");
  await linkTo(panel, "Transcript").click();
  await sees(panel, "Reading the task");
  assert.equal(await panel.getByText("Wrote a line").count(), 0);

  mkdirSync(".piflow/demo/runs/one/go");
  await sees(panel, "Wrote a line");
  await linkTo(page, "ship: Passed").waitFor();
  await sees(page, "4 of 4 nodes done");
  assert.equal(await page.locator(".node").count(), 4, "the rounds are folded");
  await sees(linkTo(page, "test: Passed"), "2 rounds");

  await linkTo(panel, "Round 2: Passed").click();
  await sees(panel, "sent the work back");
  await linkTo(panel, "Prompt").click();
  await sees(panel, "only 1 lines");
  await linkTo(panel, "Changes").click();
  await sees(panel.locator(".added"), "+line");
  await linkTo(panel, "Summary").click();
  await sees(panel, "$0.002 · 240 tokens · 2 turns");

  await linkTo(page, "Timeline").click();
  await linkTo(page, /^code-r2: Passed, .*, on the critical path$/).waitFor();
  await linkTo(page, /^aside: Passed, [^,]*$/).waitFor();
});
