import { chromium, type Page } from "playwright-core";

/** Runs `use` on a page of headless Chromium. An uncaught error in any of its pages fails it. */
export async function withPage<T>(use: (page: Page) => Promise<T>): Promise<T> {
  const executablePath = process.env.CHROMIUM;
  if (!executablePath) throw new Error("install chromium, or set CHROMIUM to the browser's path");
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: "en-US" });
    // Tests wait for what they expect and never for a time, so only a failure pays for this.
    context.setDefaultTimeout(60_000);
    const errors: Error[] = [];
    context.on("weberror", (error) => errors.push(error.error()));
    const result = await use(await context.newPage());
    if (errors.length > 0) throw new AggregateError(errors, "the page threw");
    return result;
  } finally {
    await browser.close();
  }
}

/** Saves the page wide and narrow, light and dark, in the folder that SCREENSHOTS names, if that is set. */
export async function screenshot(page: Page, name: string): Promise<void> {
  const [folder, before] = [process.env.SCREENSHOTS, page.viewportSize()];
  if (!folder || !before) return;
  for (const [width, size] of [[1280, "wide"], [360, "narrow"]] as const) {
    await page.setViewportSize({ width, height: 720 });
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${folder}/${name}-${size}-${colorScheme}.png`, fullPage: true });
    }
  }
  await page.setViewportSize(before);
}
