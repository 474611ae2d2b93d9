import { linkTo, panelOf, press, sees, visit } from "./browser.ts";

const token = process.argv[3] ?? "";

await visit(async (page) => {
  await page.getByLabel("Token").fill("not the token");
  await press(page, "Sign in");
  await sees(page, "The server refused the last token.");
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");

  // The question and its file are those of a workflow that a step has started.
  await linkTo(page, "Inbox 1").click();
  await sees(page.locator("pre"), "the text under review");
  await press(page, "Approve");
  await sees(page.getByRole("blockquote"), "Hello <b>Ann</b>");
  await press(page, "Approve");
  await sees(page, "Nothing waits for an answer.");

  await linkTo(page, "Runs").click();
  await linkTo(page, /^main \S+ Completed/).click();
  await sees(page, "name: Ann");
  await linkTo(page, "send: Passed").click();
  await sees(panelOf(page, "send"), '"status": "approved"');
  await sees(panelOf(page, "send").locator("summary"), "Passed");
  await linkTo(page, "write: Passed").click();
  await linkTo(page, "Open the run of write").click();
  await linkTo(page, /^post: Passed/).waitFor();
  await linkTo(page, /^A step of/).click();
  await linkTo(page, "send: Passed").waitFor();
});
