// A tab with the console in it. Every test fails if its tab logs an error, breaks the content security
// policy or asks another origin for anything.

import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";

import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

import { ADMIN, PATIENCE } from "./mesh.js";

export const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--no-proxy-server"] });
after(() => browser.close());

interface Options extends BrowserContextOptions {
  /** Empty for none. */
  token?: string;
  /** Chromium logs each failed request as an error. These are the ones that the test provokes. */
  failures?: RegExp;
}

export async function openTab(test: TestContext, url: string, options: Options = {}): Promise<Page> {
  const { token = ADMIN, failures, ...rest } = options;
  const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, ...rest });
  context.setDefaultTimeout(PATIENCE);
  if (token) await context.addInitScript((token) => sessionStorage.setItem("weft.token", token), token);

  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (message) => {
    const expected = message.text().startsWith("Failed to load resource") && failures?.test(message.text());
    if (message.type() === "error" && !expected) faults.push(`${message.text()} ${message.location().url}`);
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(url.split("#")[0])) faults.push(`a request for ${request.url()}`);
  });
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** Goes to a view of the console, and waits until all its parts have their data. */
export async function visit(page: Page, hash: string): Promise<void> {
  await page.evaluate(async (hash) => {
    const changed = new Promise((done) => addEventListener("hashchange", done, { once: true }));
    if (location.hash === hash) return;
    location.hash = hash;
    await changed;
    await new Promise(requestAnimationFrame);
  }, hash);
  await page.locator("main:not(:has([aria-busy])) h1").waitFor();
}

export const panel = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole("button", { name, exact: true });

function having(elements: Locator, texts: (string | RegExp)[]): Locator {
  return texts.reduce((found, hasText) => found.filter({ hasText }), elements);
}

/** The rows that have all these texts. */
export const rows = (within: Page | Locator, ...texts: (string | RegExp)[]) =>
  having(within.locator("tbody tr"), texts);

/** Waits for one of the elements to have all these texts. */
export const sees = (elements: Locator, ...texts: (string | RegExp)[]) => having(elements, texts).first().waitFor();

/** Confirms the open dialog, and waits for this result. */
export async function confirm(page: Page, verb: string, result: string | RegExp): Promise<void> {
  await button(page.getByRole("dialog"), verb).click();
  await sees(page.getByRole("status"), result);
}
