import { simulateReadableStream } from "ai";
import { MockLanguageModelV3 } from "ai/test";

type StreamResult = Awaited<ReturnType<MockLanguageModelV3["doStream"]>>;
type Part = StreamResult["stream"] extends ReadableStream<infer P> ? P : never;

/** What the model does in one step: it calls tools, all at once, or it answers. */
export type Step = { calls: { tool: string; input: object }[] } | { text: string };

/**
 * A stand-in for a provider's model, so that no key is needed. `script` gets the
 * user's last message and the number of tool results since. Each step reports
 * 100 input and 20 output tokens.
 */
export function scriptedModel(script: (request: string, results: number) => Step): MockLanguageModelV3 {
  return new MockLanguageModelV3({
    modelId: "scripted",
    async doStream({ prompt }) {
      let request = "";
      let results = 0;
      for (const message of prompt) {
        if (message.role === "user") {
          request = message.content.map((part) => (part.type === "text" ? part.text : "")).join("");
          results = 0;
        } else if (message.role === "tool") {
          results += message.content.filter((part) => part.type === "tool-result").length;
        }
      }
      return { stream: simulateReadableStream({ chunks: parts(script(request, results)), chunkDelayInMs: 5 }) };
    },
  });
}

function parts(step: Step): Part[] {
  const finish = (reason: "stop" | "tool-calls"): Part => ({
    type: "finish",
    finishReason: { unified: reason, raw: reason },
    usage: {
      inputTokens: { total: 100, noCache: 100, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 20, text: 20, reasoning: 0 },
    },
  });
  if ("text" in step) {
    const deltas = step.text.split(/(?= )/).map((delta): Part => ({ type: "text-delta", id: "text", delta }));
    return [{ type: "text-start", id: "text" }, ...deltas, { type: "text-end", id: "text" }, finish("stop")];
  }
  const calls = step.calls.flatMap(({ tool: toolName, input }): Part[] => {
    const id = `call_${crypto.randomUUID().slice(0, 8)}`;
    return [
      { type: "tool-input-start", id, toolName },
      { type: "tool-input-end", id },
      { type: "tool-call", toolCallId: id, toolName, input: JSON.stringify(input) },
    ];
  });
  return [...calls, finish("tool-calls")];
}
