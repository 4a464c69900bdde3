// Pushes runs and checks that open pages follow them. Arguments: the pages' URL, the push URL.
import assert from "node:assert/strict";
import { withPage } from "./browser.ts";

const [site, push] = process.argv.slice(2) as [string, string];
const hostile = `<img src=x onerror="document.title='owned'"><b>bold</b>`;

let seq = 0;
async function send(run: string, ...events: Record<string, unknown>[]): Promise<void> {
  const body = events.map((event) => JSON.stringify({ run_id: run, seq: ++seq, ...event })).join("\n");
  const answer = await fetch(`${push}/v1/streams`, { method: "POST", body, headers: { "Runstitch-Run-Id": run } });
  assert.ok(answer.ok, await answer.text());
}

await withPage(async (page) => {
  const complaints: string[] = [];
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => request.url().startsWith(site) || complaints.push(`asked for ${request.url()}`));

  await page.goto(site);
  await page.getByText("No runs yet").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("half typed");

  const search = { call_id: "c1", tool_name: hostile };
  await send("live", { type: "run.started", agent: "watcher" }, { type: "tool.started", ...search, arguments: hostile });
  await page.getByRole("heading", { name: "Running" }).waitFor();
  assert.equal(await page.locator(":focus").inputValue(), "half typed", "an update must leave the form alone");

  await page.locator("h1").click();
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.locator("#open").getByText(hostile).waitFor();
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");

  const remove = { call_id: "c2", tool_name: "delete_all", approval_id: "a1" };
  await send("live", { type: "tool.finished", ...search, outcome: "failed", error: hostile }, { type: "approval.requested", ...remove });
  await page.locator("#open").getByText("approval for delete_all").waitFor();
  await page.locator("details[open] > summary:focus").getByText("failed").waitFor();

  await send(
    "live",
    { type: "approval.decided", ...remove, decision: "denied" },
    { type: "tool.finished", ...remove, outcome: "denied" },
    { type: "reply", text: hostile },
    { type: "run.finished", state: "completed" },
  );
  await page.locator("#verdict.is-completed").waitFor();
  assert.equal(await page.locator("#open").count(), 0);
  assert.equal(await page.locator(".claimed blockquote").innerText(), hostile);
  assert.equal(await page.locator("main img, .line b").count(), 0);
  assert.match((await page.getByRole("link", { name: "Open the trace" }).getAttribute("href")) ?? "", /\/trace\/[0-9a-f]{32}$/);
  const record = await page.request.get(await page.getByRole("link", { name: "JSON" }).evaluate((a: HTMLAnchorElement) => a.href));
  assert.equal((await record.json()).id, "live");

  await page.keyboard.press("o");
  await page.locator("#failing").getByText(hostile).click();
  await page.locator("a.run").getByText("watcher").waitFor();
  await page.getByLabel("Tool", { exact: true }).fill("other");
  await page.keyboard.press("Enter");
  await page.getByText("No run matches").waitFor();
  assert.equal(page.url(), `${site}?tool=other&from=24h`);
  assert.deepEqual(complaints, []);
});
