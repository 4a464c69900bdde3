import { generateId, JsonToSseTransformStream, type UIMessage } from "ai";
import { answer } from "./agent.ts";

const pushURL = process.env.RUNSTITCH_PUSH ?? "http://127.0.0.1:4382";

/** A job has no client to proxy, so it pipes its stream to Runstitch, and aborts when the answer says stop. */
export async function auditJob(chatId: string, post: (message: UIMessage) => void): Promise<void> {
  const request: UIMessage = { id: generateId(), role: "user", parts: [{ type: "text", text: "Audit the warehouse" }] };
  const abort = new AbortController();
  const stream = await answer([request], abort.signal, (messages) => messages.slice(1).forEach(post));
  const init: RequestInit & { duplex: "half" } = {
    method: "POST",
    headers: {
      "Content-Type": "text/event-stream",
      "Runstitch-Conversation": chatId,
      "Runstitch-Trigger": "scheduled",
      "Runstitch-Budget": "tool_calls=3, duration=1m",
    },
    body: stream.pipeThrough(new JsonToSseTransformStream()).pipeThrough(new TextEncoderStream()),
    duplex: "half",
  };
  try {
    // The answer comes when the stream ends, or earlier if a budget runs out.
    const response = await fetch(`${pushURL}/v1/streams`, init);
    if (!response.ok) throw new Error(`push: ${response.status} ${await response.text()}`);
    const verdict = (await response.json()) as { run_id: string; stop: boolean };
    console.log(`job ${verdict.run_id} ${verdict.stop ? "was told to stop" : "finished"}`);
  } finally {
    // Also when the push failed: the job does not go on without its budget.
    abort.abort();
  }
}
