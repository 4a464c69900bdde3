// A chat bot's view of an agent run: a table from event to message, and no state.
//
//   node examples/chatbot/bot.ts http://127.0.0.1:4380 "Restart the crashing pod"
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

type Respond = { method: string; path: string; approve: unknown; deny: unknown };
type RunEvent = { type: string; line: string; task_id?: string; text?: string; steps?: string[]; arguments?: unknown; respond?: Respond };

const [proxy, question] = process.argv.slice(2);
const json = { "Content-Type": "application/json" };
const line = (event: RunEvent) => event.line;
const inTask = (event: RunEvent) => (event.task_id ? `  [${event.task_id}] ` : "") + event.line;

const messages: Record<string, (event: RunEvent) => string> = {
  "plan.created": (event) => [event.line, ...(event.steps ?? []).map((step) => `  - ${step}`)].join("\n"),
  "task.started": (event) => `[${event.task_id}] ${event.line}`,
  "task.finished": (event) => `[${event.task_id}] ${event.line}`,
  "tool.started": inTask,
  "tool.finished": inTask,
  "approval.requested": (event) => `${inTask(event)} with ${JSON.stringify(event.arguments)}. Approve? (y/n)`,
  "approval.decided": inTask,
  reply: (event) => event.text ?? "",
  retry: line,
  "budget.approaching": line,
  "budget.exhausted": line,
  "run.waiting": line,
  "run.finished": line,
};

// In a real chat this is a pair of buttons that carry `respond`.
const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
async function decide({ method, path, approve, deny }: Respond): Promise<void> {
  const answer = await answers.next();
  if (!answer.done) await fetch(proxy + path, { method, headers: json, body: JSON.stringify(answer.value === "y" ? approve : deny) });
}

const response = await fetch(`${proxy}/v1/chat/completions`, {
  method: "POST",
  headers: { ...json, "Runstitch-Events": "unified, hold" },
  body: JSON.stringify({ stream: true, messages: [{ role: "user", content: question }] }),
});
if (!response.ok || !response.body) throw new Error(`${response.status}: ${await response.text()}`);

for await (const field of createInterface({ input: Readable.from(response.body) })) {
  if (!field.startsWith("data: ")) continue;
  const event: RunEvent = JSON.parse(field.slice("data: ".length));
  const message = messages[event.type]?.(event);
  // What the agent wrote must not steer the terminal.
  if (message) console.log(message.replace(/[^\P{Cc}\n]/gu, " "));
  if (event.respond) void decide(event.respond);
}
process.stdin.destroy();
