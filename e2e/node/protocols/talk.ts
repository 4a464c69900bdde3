/** What a user saw of one message. */
export interface Seen {
  text: string;
  error: string;
  /** How many tools the client ran itself. */
  toolsRun: number;
}

/** Sends a message, and all the requests that follow from it, in one conversation. */
export type Talk = (message: string, seen: Seen) => Promise<void>;

/** Makes a real client that talks to the base URL through the given fetch. */
export type Connect = (url: string, fetch: typeof globalThis.fetch) => Talk | Promise<Talk>;
