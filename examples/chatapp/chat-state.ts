import type { ChatState, UIMessage } from "ai";

/** The state that `useChat` keeps in React, for a client with no framework. */
export function chatState<M extends UIMessage>(messages: M[], changed: () => void = () => {}): ChatState<M> {
  const state: ChatState<M> = new Proxy<ChatState<M>>(
    {
      status: "ready",
      error: undefined,
      messages,
      pushMessage: (message) => void (state.messages = [...state.messages, message]),
      popMessage: () => void (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => void (state.messages = state.messages.with(index, message)),
      snapshot: (thing) => structuredClone(thing),
    },
    {
      set(target, key, value) {
        queueMicrotask(changed);
        return Reflect.set(target, key, value);
      },
    },
  );
  return state;
}
