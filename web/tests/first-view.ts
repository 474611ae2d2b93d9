// Prints the seconds from the start of a navigation to the frame that shows a run's graph. The
// browser and its tab are open already, and nothing is cached.

import { launch, link, sees } from "./browser.ts";

const browser = await launch();
const page = await browser.newPage();
// Chromium goes on starting for a while, and makes a process for each new site.
await page.goto(new URL("monitor/licenses.txt", link).href);
await page.waitForTimeout(1500);
await page.addInitScript(() => {
  const watcher = new MutationObserver(() => {
    if (!document.querySelector(".node")) return;
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => console.log(performance.now() / 1000)));
  });
  watcher.observe(document, { childList: true, subtree: true });
});
const painted = page.waitForEvent("console");
await page.goto(link);
const seconds = (await painted).text();
await sees(page, "1,000 of 1,000 nodes done");
console.log(seconds);
await browser.close();
