import assert from "node:assert/strict";
import type { Locator } from "playwright-core";
import { linkTo, panelOf, sees, visit } from "./browser.ts";

await visit(async (page) => {
  const focused = (target: Locator) => target.and(page.locator(":focus"));
  const tabTo = async (target: Locator) => {
    await target.waitFor();
    for (let presses = 0; !(await focused(target).count()); presses++) {
      assert.ok(presses < 30, `Tab does not reach ${target}`);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo(linkTo(page, /^demo one/));
  await page.keyboard.press("Enter");
  await tabTo(linkTo(page, "ask: Needs an answer"));
  await page.keyboard.press("ArrowUp");
  await focused(linkTo(page, "draft: Passed")).waitFor();
  await page.keyboard.press("Enter");
  await focused(panelOf(page, "draft")).waitFor();
  await page.keyboard.press("Escape");
  await focused(linkTo(page, "draft: Passed")).waitFor();

  await page.keyboard.press("/");
  await page.keyboard.type("needs an answer\n");
  await tabTo(page.getByLabel("Reason"));
  await page.keyboard.type("too long/short");
  await tabTo(page.getByRole("button", { name: "Reject" }));
  await page.keyboard.press("Enter");
  await sees(page, "Answered no by web: too long/short");
});
