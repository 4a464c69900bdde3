// usage: chatapp.ts URL [SCREENSHOT]
// Uses examples/chatapp in a browser as a person would, and prints what the page showed.
import { withPage } from "./browser.ts";

const [url = "", screenshot] = process.argv.slice(2);

const shown = await withPage(async (page) => {
  const answer = (index: number) => page.locator("article.assistant").nth(index);
  async function send(text: string, budget: string) {
    await page.getByLabel("Budget").selectOption({ label: budget });
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  }

  await page.setViewportSize({ width: 800, height: 600 });
  await page.goto(url);
  await send("hello", "5 tool calls");
  await answer(0).getByText("warehouse.").waitFor();
  await send("order paper", "5 tool calls");
  await answer(1).locator(".record").waitFor();

  // The notice is there only until the limit is reached, which polling could miss.
  const watcher = await page.evaluateHandle(() => {
    const seen = { notice: "" };
    const look = () => (seen.notice ||= document.querySelector(".notice")?.textContent ?? "");
    new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
    return seen;
  });
  await send("audit the warehouse", "5 tool calls");
  const error = await page.locator("#error:not(:empty)").innerText();
  const { notice } = await watcher.jsonValue();
  await answer(2).locator(".record").waitFor();
  if (screenshot) await page.screenshot({ path: screenshot, fullPage: true });

  await send("audit it again", "15 tool calls");
  await answer(3).locator(".call").nth(1).waitFor();
  await page.reload();
  await answer(3).locator(".record").waitFor();

  await page.getByRole("button", { name: "Schedule an audit" }).click();
  await answer(4).locator(".record").waitFor();

  await page.reload();
  await answer(4).locator(".record").waitFor();
  const records = await Promise.all([0, 1, 2, 3, 4].map(async (index) => (await answer(index).locator(".record").allInnerTexts()).join()));
  return { notice, error, records };
});
console.log(JSON.stringify(shown));
