import { chromium, type Page } from "playwright-core";

/** Runs `use` on a page of headless Chromium. An uncaught error in the page fails it. */
export async function withPage<T>(use: (page: Page) => Promise<T>): Promise<T> {
  const executablePath = process.env.CHROMIUM;
  if (!executablePath) throw new Error("install chromium, or set CHROMIUM to the browser's path");
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    page.setDefaultTimeout(60_000);
    const errors: Error[] = [];
    page.on("pageerror", (error) => errors.push(error));
    const result = await use(page);
    if (errors.length > 0) throw new AggregateError(errors, "the page threw");
    return result;
  } finally {
    await browser.close();
  }
}
