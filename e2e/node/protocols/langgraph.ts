// A real graph behind the two routes of the hosted server that a run needs, and the real client.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Command, MemorySaver, MessagesAnnotation, START, StateGraph, type StreamMode, interrupt } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { Client } from "@langchain/langgraph-sdk";
import { Router } from "express";
import { z } from "zod";
import type { Connect } from "./talk.ts";

const search = tool(() => sleep(20, "3 hits"), { name: "search", description: "", schema: z.object({}) });
const remove = tool((_input, config) => JSON.stringify(interrupt({ toolCallId: config.toolCall?.id })), { name: "remove", description: "", schema: z.object({}) });

const graph = new StateGraph(MessagesAnnotation)
  .addNode("agent", ({ messages }) => {
    const asked = messages.findLastIndex((message) => message.type === "human");
    const plan = messages[asked]?.content === "work" ? ["search", "remove"] : [];
    const name = messages[asked]?.content === "loop" ? "search" : plan[(messages.length - asked - 1) / 2];
    const tool_calls = name ? [{ id: randomUUID(), name, args: {} }] : [];
    const usage_metadata = { input_tokens: 10, output_tokens: 2, total_tokens: 12 };
    return { messages: [new AIMessage({ id: randomUUID(), content: name ? "" : "Done.", tool_calls, usage_metadata })] };
  })
  .addNode("tools", new ToolNode([search, remove]))
  .addEdge(START, "agent")
  .addConditionalEdges("agent", toolsCondition)
  .addEdge("tools", "agent")
  .compile({ checkpointer: new MemorySaver() });

interface RunRequest {
  input: typeof MessagesAnnotation.Update;
  command?: { resume: unknown };
  stream_mode: string[];
}

export function langGraphRoutes(onCancel: (name: string) => void) {
  const runs = new Map<string, AbortController>();
  return Router()
    .post("/threads/:thread/runs/stream", async (request, response) => {
      const { input, command, stream_mode } = request.body as RunRequest;
      const [id, controller] = [randomUUID(), new AbortController()];
      runs.set(id, controller);
      // The Location invites the client to reconnect. As on the hosted server, a disconnect stops nothing.
      response.type("text/event-stream").location(`/threads/${request.params.thread}/runs/${id}/stream`);
      response.write(`event: metadata\ndata: ${JSON.stringify({ run_id: id, attempt: 1 })}\n\n`);
      const stream = await graph.stream(command ? new Command(command) : input, {
        configurable: { thread_id: request.params.thread },
        streamMode: stream_mode.map((mode) => mode.replace("-tuple", "") as StreamMode),
        encoding: "text/event-stream",
        recursionLimit: 10_000,
        signal: controller.signal,
      });
      for await (const bytes of stream) response.write(bytes);
      response.end("event: end\ndata: null\n\n");
    })
    .post("/threads/:thread/runs/:run/cancel", (request, response) => {
      const run = runs.get(request.params.run);
      run?.abort();
      if (run) onCancel("langgraph");
      response.sendStatus(run ? 202 : 404);
    });
}

type Modes = ("values" | "updates" | "tasks" | "tools" | "messages-tuple")[];

const connect =
  (streamMode: Modes): Connect =>
  (apiUrl, fetch) => {
    const [client, thread] = [new Client({ apiUrl, apiKey: null, callerOptions: { fetch } }), randomUUID()];
    return async (content, seen) => {
      const run = async (payload: object) => {
        for await (const { event, data } of client.runs.stream(thread, "agent", { ...payload, streamMode })) {
          if (event === "error") seen.error = data.message;
          if (event === "values") seen.text = (data as { messages?: { content: string }[] }).messages?.at(-1)?.content ?? "";
        }
      };
      await run({ input: { messages: [{ type: "human", content }] } });
      if (content === "work") await run({ command: { resume: { approved: true } } });
    };
  };

export const langGraphClients = {
  langgraph: connect(["values", "updates", "tasks", "tools", "messages-tuple"]),
  "langgraph-values": connect(["values"]),
};
