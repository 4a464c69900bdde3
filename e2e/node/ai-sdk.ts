/**
 * The real `ai` package of a major version. What the scripts use is the same in
 * 6 and 7, so both are checked against the types of 7.
 */
export async function loadSDK(major: string | undefined): Promise<typeof import("ai")> {
  if (major === "7") return import("ai");
  if (major === "6") return (await import("ai6")) as unknown as typeof import("ai");
  throw new Error(`no ai package of major version ${major}`);
}
