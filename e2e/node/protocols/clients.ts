// usage: clients.ts URL BUDGETS_JSON
// Has each named client send "work", "loop" under its budget, and "hello", and prints what it saw.
import { a2aClients } from "./a2a.ts";
import { aguiClient } from "./agui.ts";
import { langGraphClients } from "./langgraph.ts";
import { modelClients } from "./model-clients.ts";
import type { Connect, Seen } from "./talk.ts";

const [url = "", budgets = "{}"] = process.argv.slice(2);
const clients: Record<string, Connect> = { agui: aguiClient, ...langGraphClients, ...a2aClients, ...modelClients };

async function converse(name: string, budget: string) {
  let runIds: string[] = [];
  let limit = "";
  const talk = await clients[name.replace(/ .*/, "")]!(url, async (input, init) => {
    const headers = new Headers(init?.headers);
    if (limit) headers.set("Runstitch-Budget", limit);
    const response = await fetch(input, { ...init, headers });
    runIds.push(response.headers.get("Runstitch-Run-Id") ?? "");
    return response;
  });
  const shown: Record<string, Seen & { runIds: string[] }> = {};
  for (const message of ["work", "loop", "hello"]) {
    [runIds, limit] = [[], message === "loop" ? budget : ""];
    const seen: Seen = { text: "", error: "", toolsRun: 0 };
    await talk(message, seen).catch((error: Error) => (seen.error = error.message));
    shown[message] = { ...seen, runIds };
  }
  return [name, shown] as const;
}

const wanted = Object.entries(JSON.parse(budgets) as Record<string, string>);
console.log(JSON.stringify(Object.fromEntries(await Promise.all(wanted.map(([name, budget]) => converse(name, budget))))));
