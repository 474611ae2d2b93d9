import { linkTo, panelOf, sees, visit } from "./browser.ts";

await visit(async (page) => {
  await linkTo(page, /^demo one Failed/).click();
  await linkTo(page, /^test .* See why$/).click();
  const panel = panelOf(page, "test");
  await sees(panel.locator("pre"), "wanted 42, got 41");
  await sees(panel, "Ran again:");
  await linkTo(panel, /^Attempt 1: /).click();
  await sees(panel.locator("pre"), "wanted 43, got 41");

  await linkTo(page, "build: Reused").click();
  await sees(panelOf(page, "build"), "nothing that it depends on has changed");
  await linkTo(page, "ship: Not run").click();
  await page.reload();
  await sees(panelOf(page, "ship"), /depends on failed|stopped before its turn/);
});
