import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { linkTo, panelOf, sees, visit } from "./browser.ts";

const markup = readFileSync("markup", "utf8");

await visit(async (page) => {
  const isInert = async () => {
    const made = page.locator(
      "main :is(script, iframe, img, a[href^=javascript], [onerror], [onload])",
    );
    assert.equal(await made.count(), 0);
    assert.equal(await page.evaluate("window.taken"), undefined);
  };
  await linkTo(page, "Inbox 1").click();
  for (const name of ["page.html", "drawing.svg"]) {
    await sees(page.locator("details", { hasText: name }).locator("pre"), markup);
  }
  await sees(page.locator("pre"), String.raw`\u{202e}desrever`);
  await isInert();

  await linkTo(page, "demo one").click();
  await linkTo(page, "write: Passed").click();
  const panel = panelOf(page, "write");
  for (const tab of ["Transcript", "Prompt", "Output", "Files"]) {
    await linkTo(panel, tab).click();
    await linkTo(panel, tab).and(page.locator("[aria-current]")).waitFor();
    await sees(panel, markup);
    await isInert();
  }
  await sees(panel, "<img src=x onerror=window.taken=1>.txt");

  // The policy is the second line of defence: it holds even if the page had such a fault.
  const other = await page.context().newPage();
  await other.goto(page.url());
  await assert.rejects(
    other.evaluate((text) => void (document.body.innerHTML = text), markup),
    /TrustedHTML/,
  );
});
