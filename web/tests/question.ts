import { linkTo, press, sees, visit } from "./browser.ts";

await visit(async (page) => {
  await linkTo(page, "Inbox 1").click();
  const question = page.getByRole("article", { name: "Question from ask" });
  await sees(question, "Ship it?");
  await sees(question.locator("pre"), "the text under review");
  await question.getByLabel("Reason").fill("reads well");
  await press(question, "Approve");
  await sees(page, "Nothing waits for an answer.");

  await linkTo(page, "Runs").click();
  await linkTo(page, /^demo one Completed/).click();
  await linkTo(page, /^ask: /).click();
  await sees(page, "Answered yes by web: reads well");
});
