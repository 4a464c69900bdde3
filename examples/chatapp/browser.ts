import { AbstractChat, getToolName, isToolUIPart, type UIMessage } from "ai";
import { chatState } from "./chat-state.ts";

/** A data-runstitch part holds one unified event. */
type Message = UIMessage<unknown, { runstitch: { type: string; run_id: string; line: string } }>;

/** The fields of a record that this page shows. */
interface Run {
  message_id: string | null;
  state: string;
  trigger: string;
  quiet: boolean;
  summary: string;
  warnings: string[];
}

// The chat's id is in the address, so that it survives a reload.
location.hash ||= crypto.randomUUID();
const api = `/api/chat/${location.hash.slice(1)}`;

async function load<T>(what: "messages" | "runs"): Promise<T> {
  const response = await fetch(`${api}/${what}`);
  if (!response.ok) throw new Error(`could not load the ${what}: ${response.status}`);
  return response.json();
}

class Chat extends AbstractChat<Message> {}
const chat = new Chat({ id: location.hash.slice(1), state: chatState(await load<Message[]>("messages"), render) });
let runs: Run[] = [];

function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function partView(part: Message["parts"][number]): HTMLElement[] {
  if (part.type === "text") return [element("p", "text", part.text)];
  if (isToolUIPart(part)) return [element("p", "call", `${getToolName(part)} ${JSON.stringify(part.input ?? {})}`)];
  if (part.type === "data-runstitch" && part.data.type === "budget.approaching") return [element("p", "notice", part.data.line)];
  return [];
}

function recordView(message: Message): HTMLElement[] {
  const run = runs.find((run) => run.message_id === message.id);
  if (!run || run.quiet || run.state === "running") return [];
  const title = element("strong", "", run.trigger === "scheduled" ? "Scheduled run: " : "What happened: ");
  const warnings = run.warnings.map((warning) => element("p", "warning", warning));
  return [element("aside", "record", element("p", "", title, run.summary), ...warnings)];
}

function render() {
  const views = chat.messages.map((message) => element("article", message.role, ...message.parts.flatMap(partView), ...recordView(message)));
  document.querySelector("#messages")!.replaceChildren(...views);
  document.querySelector("#error")!.textContent = chat.error?.message ?? "";
  document.querySelector<HTMLButtonElement>("#send")!.disabled = chat.status === "submitted" || chat.status === "streaming";
}

/** Picks up records, and messages that a scheduled job has posted. */
async function refresh() {
  const [saved, page] = await Promise.all([load<Message[]>("messages"), load<{ runs: Run[] }>("runs")]);
  runs = page.runs;
  const known = new Set(chat.messages.map((message) => message.id));
  const idle = chat.status === "ready" || chat.status === "error";
  if (idle) chat.messages = [...chat.messages, ...saved.filter((message) => !known.has(message.id))];
}

const form = document.querySelector("form")!;
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const input = form.querySelector("input")!;
  void chat.sendMessage({ text: input.value }, { headers: { "Runstitch-Budget": form.querySelector("select")!.value } });
  input.value = "";
});
document.querySelector("#schedule")!.addEventListener("click", () => void fetch(`${api}/schedule`, { method: "POST" }));

render();
void chat.resumeStream();
setInterval(() => refresh().catch(console.warn), 1000);
