// usage: ai-chat.ts MAJOR CHATS_JSON
// Holds each chat with the real chat client, approving what it is asked to, and prints
// what the client showed after each message, by chat id.
import { setTimeout as sleep } from "node:timers/promises";
import type { UIMessage } from "ai";
import { chatState } from "../../examples/chatapp/chat-state.ts";
import { loadSDK } from "./ai-sdk.ts";

interface Script {
  id: string;
  url: string;
  messages: { text: string; budget?: string }[];
}

const sdk = await loadSDK(process.argv[2]);
class Chat extends sdk.AbstractChat<UIMessage> {}

async function hold({ id, url, messages }: Script) {
  let responses: Headers[] = [];
  const chat = new Chat({
    id,
    state: chatState<UIMessage>([]),
    transport: new sdk.DefaultChatTransport({
      api: url,
      async fetch(input, init) {
        const response = await fetch(input, init);
        responses.push(response.headers);
        return response;
      },
    }),
    // As eager to send again as an app can make it, which a budget's ending must not set off.
    sendAutomaticallyWhen: (options) =>
      sdk.lastAssistantMessageIsCompleteWithApprovalResponses(options) || sdk.lastAssistantMessageIsCompleteWithToolCalls(options),
  });
  const shown = [];
  for (const { text, budget } of messages) {
    responses = [];
    await chat.sendMessage({ text }, { headers: budget ? { "Runstitch-Budget": budget } : {} });
    for (const part of chat.lastMessage?.parts.filter(sdk.isToolUIPart) ?? []) {
      if (part.state !== "approval-requested") continue;
      const before = responses.length;
      await chat.addToolApprovalResponse({ id: part.approval.id, approved: true });
      while (chat.status !== "error" && (responses.length === before || chat.status !== "ready")) await sleep(10);
    }
    const parts = chat.lastMessage?.parts ?? [];
    shown.push({
      status: chat.status,
      error: chat.error?.message,
      text: parts.map((part) => (part.type === "text" ? part.text : "")).join(""),
      calls: parts.filter(sdk.isToolUIPart).map((part) => `${sdk.getToolName(part)} ${part.state}`),
      runIds: responses.map((headers) => headers.get("Runstitch-Run-Id")),
    });
  }
  return [id, shown] as const;
}

const scripts = JSON.parse(process.argv[3] ?? "[]") as Script[];
console.log(JSON.stringify(Object.fromEntries(await Promise.all(scripts.map(hold)))));
