import assert from "node:assert/strict";
import { linkTo, panelOf, sees, visit } from "./browser.ts";

const phone = { viewport: { width: 375, height: 700 }, isMobile: true, hasTouch: true };

await visit(
  async (page) => {
    const fits = async () => {
      assert.equal(await page.evaluate(() => document.body.scrollWidth), phone.viewport.width);
    };
    await linkTo(page, /^demo one Failed/).tap();
    await sees(page, "999 of 1,000 nodes done");
    await page.waitForFunction(() => {
      const box = document.querySelector(".node.bad")?.getBoundingClientRect();
      return box && box.top > 0 && box.bottom < innerHeight;
    });
    assert.ok((await page.locator(".node").count()) < 100, "only what is in view is drawn");
    await fits();

    await page.getByLabel("Find a node").fill("n500");
    await page.keyboard.press("Enter");
    await linkTo(panelOf(page, "n500"), "Files").waitFor();
    await fits();
    await linkTo(page, "Close").tap();
    await linkTo(page, "n500: Passed").waitFor();

    const ground = () => page.evaluate(() => getComputedStyle(document.documentElement).background);
    const dark = await ground();
    await page.emulateMedia({ colorScheme: "light" });
    assert.notEqual(await ground(), dark);
  },
  { ...phone, colorScheme: "dark" },
);
