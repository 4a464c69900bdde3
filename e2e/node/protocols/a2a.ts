// The real A2A servers and clients of 0.3 and 1.0, over JSON-RPC and REST, with a scripted executor.
import { randomUUID } from "node:crypto";
import { AgentCard, SendMessageRequest, Task, TaskState, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import * as client1 from "@a2a-js/sdk/client";
import * as server1 from "@a2a-js/sdk/server";
import * as express1 from "@a2a-js/sdk/server/express";
import type * as v03 from "a2a-sdk-v03";
import * as client03 from "a2a-sdk-v03/client";
import * as server03 from "a2a-sdk-v03/server";
import * as express03 from "a2a-sdk-v03/server/express";
import { Router } from "express";
import type { Connect } from "./talk.ts";

type Publish = (state: v03.TaskState, text: string) => void;

/** The agent of both versions. A loop works until it is cancelled. */
function script(onCancel: () => void) {
  const loops = new Map<string, () => void>();
  return {
    async execute(taskId: string, message: unknown, publish: Publish) {
      publish("working", "");
      if (message === "work") return publish("input-required", "Which account?");
      if (message !== "loop") return publish("completed", "Done.");
      await new Promise<void>((resolve) => loops.set(taskId, resolve));
      publish("canceled", "");
      onCancel();
    },
    cancelTask: async (taskId: string) => loops.get(taskId)?.(),
  };
}

const about = { name: "agent", description: "", version: "1", capabilities: { streaming: true }, defaultInputModes: [], defaultOutputModes: [], skills: [] };
const card03 = (url: string, preferredTransport: string): v03.AgentCard => ({ ...about, protocolVersion: "0.3.0", url, preferredTransport });
const card1 = (url: string, protocolBinding: string) => AgentCard.fromJSON({ ...about, supportedInterfaces: [{ url, protocolBinding, protocolVersion: "1.0" }] });

function handler03(binding: string, onCancel: () => void) {
  const { execute, cancelTask } = script(onCancel);
  return new server03.DefaultRequestHandler(card03("", binding), new server03.InMemoryTaskStore(), {
    cancelTask,
    async execute({ taskId, contextId, task, userMessage }, bus) {
      if (!task) bus.publish({ kind: "task", id: taskId, contextId, status: { state: "submitted" } });
      await execute(taskId, (userMessage.parts[0] as v03.TextPart).text, (state, text) => {
        const message: v03.Message = { kind: "message", messageId: randomUUID(), role: "agent", parts: [{ kind: "text", text }] };
        bus.publish({ kind: "status-update", taskId, contextId, status: { state, message }, final: state !== "working" });
      });
      bus.finished();
    },
  });
}

function handler1(binding: string, onCancel: () => void) {
  const { execute, cancelTask } = script(onCancel);
  return new server1.DefaultRequestHandler(card1("", binding), new server1.InMemoryTaskStore(), {
    cancelTask,
    async execute({ taskId, contextId, task, userMessage }, bus) {
      bus.publish(server1.AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } })));
      await execute(taskId, userMessage.parts[0]?.content?.value, (name, text) => {
        const state = `TASK_STATE_${name.toUpperCase().replace("-", "_")}`;
        const message = { messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] };
        bus.publish(server1.AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state, message } })));
      });
      bus.finished();
    },
  });
}

export function a2aRoutes(onCancel: (name: string) => void) {
  const options03 = (name: string, binding: string) => ({ requestHandler: handler03(binding, () => onCancel(name)), userBuilder: express03.UserBuilder.noAuthentication });
  const options1 = (name: string, binding: string) => ({ requestHandler: handler1(binding, () => onCancel(name)), userBuilder: express1.UserBuilder.noAuthentication });
  return Router()
    .use("/a2a03-rpc", express03.jsonRpcHandler(options03("a2a03-rpc", "JSONRPC")))
    .use("/a2a03-rest", express03.restHandler(options03("a2a03-rest", "HTTP+JSON")))
    .use("/a2a1-rpc", express1.jsonRpcHandler(options1("a2a1-rpc", "JSONRPC")))
    .use("/a2a1-rest", express1.restHandler(options1("a2a1-rest", "HTTP+JSON")));
}

const connect03 =
  (name: string, binding: string): Connect =>
  async (url, fetchImpl) => {
    const transports = [new client03.JsonRpcTransportFactory({ fetchImpl }), new client03.RestTransportFactory({ fetchImpl })];
    const client = await new client03.ClientFactory({ transports }).createFromAgentCard(card03(`${url}/${name}`, binding));
    let contextId: string | undefined;
    return async function talk(text, seen, taskId?: string): Promise<void> {
      let waiting: string | undefined;
      const message: v03.Message = { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }], contextId, taskId };
      for await (const event of client.sendMessageStream({ message })) {
        if (event.kind !== "status-update") continue;
        contextId = event.contextId;
        seen[event.status.state === "failed" ? "error" : "text"] = (event.status.message?.parts[0] as v03.TextPart | undefined)?.text ?? "";
        if (event.status.state === "input-required") waiting = event.taskId;
      }
      if (waiting) await talk("Savings.", seen, waiting);
    };
  };

const connect1 =
  (name: string, binding: string): Connect =>
  async (url, fetchImpl) => {
    const transports = [new client1.JsonRpcTransportFactory({ fetchImpl }), new client1.RestTransportFactory({ fetchImpl })];
    const client = await new client1.ClientFactory({ transports }).createFromAgentCard(card1(`${url}/${name}`, binding));
    // It answers by the task's id alone, as 1.0 allows.
    return async function talk(text, seen, taskId?: string): Promise<void> {
      let waiting: string | undefined;
      const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId };
      for await (const { payload } of client.sendMessageStream(SendMessageRequest.fromJSON({ message }))) {
        if (payload?.$case !== "statusUpdate") continue;
        const { status } = payload.value;
        seen[status?.state === TaskState.TASK_STATE_FAILED ? "error" : "text"] = String(status?.message?.parts[0]?.content?.value);
        if (status?.state === TaskState.TASK_STATE_INPUT_REQUIRED) waiting = payload.value.taskId;
      }
      if (waiting) await talk("Savings.", seen, waiting);
    };
  };

export const a2aClients = {
  "a2a03-rpc": connect03("a2a03-rpc", "JSONRPC"),
  "a2a03-rest": connect03("a2a03-rest", "HTTP+JSON"),
  "a2a1-rpc": connect1("a2a1-rpc", "JSONRPC"),
  "a2a1-rest": connect1("a2a1-rest", "HTTP+JSON"),
};
