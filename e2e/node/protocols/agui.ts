// A scripted AG-UI agent behind the real encoder, and the real client.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { HttpAgent } from "@ag-ui/client";
import { type BaseEvent, EventType, type RunAgentInput } from "@ag-ui/core";
import { EventEncoder } from "@ag-ui/encoder";
import { Router } from "express";
import type { Connect } from "./talk.ts";

export const aguiRoutes = () =>
  Router().post("/agui", async (request, response) => {
    const { threadId, runId, messages, resume } = request.body as RunAgentInput;
    const encoder = new EventEncoder();
    const send = (type: EventType, fields: object) => response.write(encoder.encodeSSE({ type, ...fields } as BaseEvent));
    const call = (toolCallId: string) => {
      send(EventType.TOOL_CALL_START, { toolCallId, toolCallName: "search" });
      send(EventType.TOOL_CALL_ARGS, { toolCallId, delta: "{}" });
      send(EventType.TOOL_CALL_END, { toolCallId });
    };
    const answer = (toolCallId: string) => send(EventType.TOOL_CALL_RESULT, { messageId: randomUUID(), toolCallId, content: "3 hits" });
    const finish = (outcome: object) => send(EventType.RUN_FINISHED, { threadId, runId, outcome, usage: [{ inputTokens: 10, outputTokens: 2 }] });

    response.type("text/event-stream");
    send(EventType.RUN_STARTED, { threadId, runId });
    const last = messages.at(-1);
    if (resume?.length) {
      answer("gated");
      call("frontend");
      finish({ type: "success" });
    } else if (last?.content === "work") {
      call("gated");
      finish({ type: "interrupt", interrupts: [{ id: "ask", reason: "tool_call", toolCallId: "gated" }] });
    } else if (last?.content === "loop") {
      send(EventType.STEP_STARTED, { stepName: "dig" });
      for (let n = 0; !response.closed; n++) {
        call(`call_${n}`);
        answer(`call_${n}`);
        await sleep(20);
      }
    } else {
      send(EventType.TEXT_MESSAGE_CHUNK, { messageId: randomUUID(), role: "assistant", delta: "Done." });
      finish({ type: "success" });
    }
    response.end();
  });

export const aguiClient: Connect = (url, fetch) => {
  const agent = new HttpAgent({ url: `${url}/agui`, fetch });
  return async (content, seen) => {
    const run = (parameters: Parameters<HttpAgent["runAgent"]>[0]) =>
      agent.runAgent(parameters, {
        onTextMessageContentEvent: ({ event }) => void (seen.text += event.delta),
        onRunErrorEvent: ({ event }) => void (seen.error = event.message),
      });
    agent.addMessage({ id: randomUUID(), role: "user", content });
    await run({});
    if (content !== "work") return;
    await run({ resume: [{ interruptId: "ask", status: "resolved", payload: { approved: true } }] });
    agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: "frontend", content: "Oslo" });
    await run({});
  };
};
