// usage: ai-agent.ts MAJOR
// A chat server on the real `ai` package. It logs "CHAT ran TOOL" for each execution and
// "CHAT aborted" when it gives up, and compresses its answer if the query has ?gzip.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { constants, createGzip } from "node:zlib";
import type { UIMessage } from "ai";
import { z } from "zod";
import { scriptedModel, type Step } from "../../examples/chatapp/scripted-model.ts";
import { loadSDK } from "./ai-sdk.ts";

const sdk = await loadSDK(process.argv[2]);

const model = scriptedModel((request, results): Step => {
  const call = (...tools: string[]): Step => ({ calls: tools.map((tool) => ({ tool, input: { page: results } })) });
  if (request === "loop") return call("search");
  if (request === "loop on failure") return call("fetch_logs");
  if (request === "repair" && results === 0) return call("search", "fetch_logs");
  if (request === "repair" && results === 2) return call("restart");
  return { text: `Answer to ${request}` };
});

function tools(chat: string) {
  const tool = (name: string, { fails = false, needsApproval = false } = {}) =>
    sdk.tool({
      inputSchema: z.object({ page: z.number() }),
      needsApproval,
      async execute(_input, { abortSignal }) {
        console.log(`${chat} ran ${name}`);
        await sleep(40, undefined, { signal: abortSignal });
        if (fails) throw new Error("no such pod");
        return { ok: true };
      },
    });
  return {
    search: tool("search"),
    fetch_logs: tool("fetch_logs", { fails: true }),
    restart: tool("restart", { needsApproval: true }),
  };
}

createServer(async (request, response) => {
  const { id, messages } = (await json(request)) as { id: string; messages: UIMessage[] };
  const abort = new AbortController();
  response.on("close", () => {
    if (response.writableFinished) return;
    abort.abort();
    console.log(`${id} aborted`);
  });
  const answer = sdk
    .streamText({
      model,
      tools: tools(id),
      messages: await sdk.convertToModelMessages(messages),
      stopWhen: () => false,
      abortSignal: abort.signal,
    })
    .toUIMessageStreamResponse({
      originalMessages: messages,
      generateMessageId: sdk.generateId,
      messageMetadata: ({ part }) => (part.type === "finish-step" ? { usage: part.usage } : undefined),
      // Keeps the agent going when nobody reads, so that only the abort signal ends its loop.
      consumeSseStream: sdk.consumeStream,
    });
  response.setHeaders(answer.headers);
  const body = answer.body as AsyncIterable<Uint8Array>;
  const gzip = request.url?.endsWith("?gzip");
  if (gzip) console.log(`${id} is compressed`);
  const sent = gzip
    ? pipeline(body, createGzip({ flush: constants.Z_SYNC_FLUSH }), response.setHeader("Content-Encoding", "gzip"))
    : pipeline(body, response);
  await sent.catch((error: unknown) => console.log(`${id} could not send: ${String(error)}`));
}).listen(Number(process.env.PORT), "127.0.0.1");
