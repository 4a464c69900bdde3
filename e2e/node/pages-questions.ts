// Asks an operator's questions of a history. Arguments: the pages' URL, the push URL.
import assert from "node:assert/strict";
import { screenshot, withPage } from "./browser.ts";
import { historyRuns, pushHistory } from "./pages-push.ts";

const [site, push] = process.argv.slice(2) as [string, string];
await pushHistory(push);

await withPage(async (page) => {
  const listed = async (count: number) => {
    await page.locator("#total").getByText(`${count}`, { exact: true }).waitFor();
    await page.waitForLoadState();
    assert.equal(await page.locator("a.run").count(), count);
  };
  const goTo = async (name: string) => {
    await page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();
    await page.waitForLoadState();
  };
  const search = async (id: string) => {
    await page.waitForLoadState();
    await page.keyboard.press("/");
    await page.getByRole("searchbox").fill(id);
    await page.keyboard.press("Enter");
  };
  await page.goto(`${site}?state=completed,failed,budget_exhausted`);
  await page.locator("#total").getByText(`${historyRuns}`).waitFor();
  assert.equal(await page.locator("[aria-label=State] [aria-current]").count(), 3);

  // What did we spend, and what has no price?
  await goTo("Spending");
  assert.match(await page.locator("#groups tbody tr").first().innerText(), /^checkout\s+(at least\s+)?\$[\d.]+\s+at list price/);
  await page.locator("#unpriced tr", { hasText: "house-llama" }).locator("a.count").click();
  await listed(15);
  await page.goBack();
  await page.getByRole("link", { name: "User", exact: true }).click();
  await page.locator("#groups tr", { hasText: "chloe" }).locator("a.count").first().click();
  await listed(24);

  // Did version 42 make things worse?
  await goTo("Compare");
  await page.getByRole("link", { name: "Tag version" }).click();
  await page.locator("tr.worse", { hasText: "charge_card" }).locator("a.count").click();
  await listed(15);
  assert.equal(await page.locator("a.run", { hasText: "charge_card failed" }).count(), 15);

  // Which runs looped?
  await goTo("Overview");
  await page.getByRole("link", { name: "30 days" }).click();
  await page.waitForURL(/from=30d/);
  await page.locator(".sign", { hasText: "Looped" }).locator("a.count").click();
  await listed(6);

  // Where is this id, and what happened in this conversation?
  await search("chat-25");
  await page.getByRole("heading", { name: "Conversation chat-25" }).waitFor();
  await page.waitForLoadState();
  const order = await page.locator("a.run").evaluateAll((runs) => runs.map((run) => run.getAttribute("href")));
  assert.deepEqual(order, [100, 101, 102, 103].map((i) => `./runs/run-${i}`));
  await search("run-101");
  await page.locator("#failures").getByText("HTTP 502 Bad Gateway").waitFor();
  await search("chloe");
  await listed(24);

  // The filter form suggests names, shows an error in place, and is true to its page after Back.
  await page.goto(`${site}?agent=nobody`);
  await page.keyboard.press("f");
  await page.locator("#suggested-agent option[value=research]").waitFor({ state: "attached" });
  await page.getByLabel("Agent").fill("research");
  await page.getByLabel("Since (UTC)").fill("soon");
  await page.keyboard.press("Enter");
  await page.locator("#problem-from").getByText("must be a time").waitFor();
  await page.waitForLoadState();
  await screenshot(page, "filter-error");
  await page.getByLabel("Since (UTC)").fill("2W");
  await page.keyboard.press("Enter");
  await listed(30);
  await page.goBack();
  await page.waitForFunction(() => document.querySelector<HTMLInputElement>("#field-from")?.value === "soon");
  await page.goBack();
  await page.waitForFunction(() => document.querySelector<HTMLInputElement>("#field-agent")?.value === "nobody");

  const addresses = {
    runs: "?failed_calls=true&from=2d", overview: "overview?from=30d", spending: "spending", compare: "compare?by=tag.version", periods: "compare",
    limits: "limits", conversation: "conversation?id=chat-25", run: "runs/run-100",
  };
  for (const width of [1280, 360]) {
    await page.setViewportSize({ width, height: 720 });
    for (const [name, address] of Object.entries(addresses)) {
      await page.goto(site + address);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${address} scrolls sideways at ${width}`);
      if (name === "runs") assert.ok(((await page.locator("a.run").first().boundingBox())?.y ?? 720) < 400, "the results are on the first screen");
      if (width === 360) await screenshot(page, name);
    }
  }
});
