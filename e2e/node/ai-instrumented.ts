// usage: ai-instrumented.ts 6|7|7-legacy OTLP_URL
// A chat server on the real `ai` package, which sends its own spans through the real
// OpenTelemetry SDK. It logs "CHAT ran TOOL" for each execution, "CHAT used N" for each
// step's input tokens, and "CHAT exported" once its spans are out.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { context, propagation, SpanKind, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import type { Telemetry, UIMessage } from "ai";
import { z } from "zod";
import { scriptedModel, type Step } from "../../examples/chatapp/scripted-model.ts";
import { loadSDK } from "./ai-sdk.ts";

const [major, legacy] = (process.argv[2] ?? "").split("-");
const sdk = await loadSDK(major);

// A short delay spreads one run over several batches, children first.
const exporter = new OTLPTraceExporter({ url: `${process.argv[3]}/v1/traces` });
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter, { scheduledDelayMillis: 20 })] });
provider.register();
// The integration is typed against a copy of `ai` of its own.
if (major === "7") sdk.registerTelemetry((legacy ? new LegacyOpenTelemetry() : new OpenTelemetry()) as unknown as Telemetry);

const model = scriptedModel((request, results): Step => {
  const call = (...tools: string[]): Step => ({ calls: tools.map((tool) => ({ tool, input: { page: results } })) });
  if (request === "stall") return call("stall");
  if (request === "repair" && results === 0) return call("search", "fetch_logs");
  if (request === "repair" && results === 2) return call("fetch_logs", "delegate");
  if (request === "look it up" && results === 0) return call("search");
  return { text: `Answer to ${request}` };
});

function settings(chat: string, functionId: string, abort: AbortController) {
  const tool = (name: string, work: () => PromiseLike<unknown>) =>
    sdk.tool({
      inputSchema: z.object({ page: z.number() }),
      async execute() {
        console.log(`${chat} ran ${name}`);
        await work();
        return { ok: true };
      },
    });
  return {
    model,
    stopWhen: () => false,
    abortSignal: abort.signal,
    experimental_telemetry: { isEnabled: true, functionId },
    onStepFinish: ({ usage }: { usage: { inputTokens?: number | undefined } }) => console.log(`${chat} used ${usage.inputTokens}`),
    tools: {
      search: tool("search", () => sleep(30)),
      fetch_logs: tool("fetch_logs", () => sleep(30).then(() => Promise.reject(new Error("no such pod")))),
      delegate: tool("delegate", (): PromiseLike<string> => sdk.streamText({ ...settings(chat, "researcher", abort), prompt: "look it up" }).text),
      stall: tool("stall", () => sleep(30).then(() => abort.abort()).then(() => sleep(30))),
    },
  };
}

createServer((request, response) => {
  const caller = propagation.extract(context.active(), request.headers);
  void trace.getTracer("http").startActiveSpan("POST /api/chat", { kind: SpanKind.SERVER }, caller, async (span) => {
    const { id, messages } = (await json(request)) as { id: string; messages: UIMessage[] };
    const answer = sdk
      .streamText({ ...settings(id, "assistant", new AbortController()), messages: await sdk.convertToModelMessages(messages) })
      .toUIMessageStreamResponse();
    await pipeline(answer.body as AsyncIterable<Uint8Array>, response.setHeaders(answer.headers).setHeader("Trace-Id", span.spanContext().traceId));
    span.end();
    await sleep(100);
    await provider.forceFlush();
    console.log(`${id} exported`);
  });
}).listen(Number(process.env.PORT), "127.0.0.1");
