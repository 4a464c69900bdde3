import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { pipeUIMessageStreamToResponse, type UIMessage, type UIMessageChunk } from "ai";
import { build } from "esbuild";
import { answer } from "./agent.ts";
import { auditJob } from "./job.ts";

const port = Number(process.env.PORT ?? 3000);
const recordsURL = process.env.RUNSTITCH_RECORDS ?? "http://127.0.0.1:4381";

const page = await readFile(`${import.meta.dirname}/index.html`);
const bundle = await build({ entryPoints: [`${import.meta.dirname}/browser.ts`], bundle: true, format: "esm", write: false });

interface Chat {
  messages: UIMessage[];
  /** An unread copy of the answer in flight, for a page that reloads. */
  live?: ReadableStream<UIMessageChunk>;
}
const chats = new Map<string, Chat>();

// A real app checks here that the signed-in user owns the chat.
function openChat(id: string): Chat {
  const chat = chats.get(id) ?? { messages: [] };
  chats.set(id, chat);
  return chat;
}

function sendLive(chat: Chat, response: ServerResponse) {
  if (!chat.live) return response.writeHead(204).end();
  const [stream, copy] = chat.live.tee();
  chat.live = copy;
  return pipeUIMessageStreamToResponse({ response, stream });
}

async function postMessage(request: IncomingMessage, response: ServerResponse) {
  const { id, messages } = (await json(request)) as { id: string; messages: UIMessage[] };
  const chat = openChat(id);
  chat.messages = messages;
  // With on_disconnect: follow, a reload leaves this connection open. It closes when a budget ends the run.
  const abort = new AbortController();
  response.on("close", () => abort.abort());
  const stream = await answer(messages, abort.signal, (all) => {
    chat.messages = all;
    chat.live = undefined;
  });
  // One copy is read to its end, so that the answer is saved even if nobody is listening.
  const [live, drained] = stream.tee();
  chat.live = live;
  await Promise.all([sendLive(chat, response), drained.pipeTo(new WritableStream())]);
}

function sendJSON(response: ServerResponse, value: unknown) {
  return response.writeHead(200, { "Content-Type": "application/json" }).end(JSON.stringify(value));
}

async function route(request: IncomingMessage, response: ServerResponse) {
  const { pathname } = new URL(request.url ?? "/", "http://app");
  const id = pathname.match(/^\/api\/chat\/([\w-]+)\//)?.[1] ?? "";
  switch (`${request.method} ${id ? pathname.replace(`/chat/${id}/`, "/chat/ID/") : pathname}`) {
    case "GET /":
      return response.writeHead(200, { "Content-Type": "text/html; charset=utf-8" }).end(page);
    case "GET /browser.js":
      return response.writeHead(200, { "Content-Type": "text/javascript" }).end(bundle.outputFiles[0]?.contents);
    case "POST /api/chat":
      return postMessage(request, response);
    case "GET /api/chat/ID/messages":
      return sendJSON(response, openChat(id).messages);
    case "GET /api/chat/ID/stream":
      return sendLive(openChat(id), response);
    case "GET /api/chat/ID/runs": {
      // The browser never reaches the records API, which would show it everyone's runs.
      const records = await fetch(`${recordsURL}/api/v1/runs?conversation=${id}`);
      if (!records.ok) throw new Error(`records: ${records.status} ${await records.text()}`);
      return sendJSON(response, await records.json());
    }
    case "POST /api/chat/ID/schedule":
      setTimeout(() => auditJob(id, (message) => openChat(id).messages.push(message)).catch(console.error), 1000);
      return response.writeHead(202).end();
    default:
      return response.writeHead(404).end();
  }
}

createServer((request, response) => {
  route(request, response).catch((error: unknown) => {
    console.error(error);
    if (response.headersSent) response.destroy();
    else response.writeHead(500).end();
  });
}).listen(port, "127.0.0.1", () => console.log(`The app is on port ${port}. Open it through Runstitch.`));
