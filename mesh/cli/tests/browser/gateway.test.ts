// Pages in Chromium call the gateway from other sites. `scripts/check browser` runs this.

import assert from "node:assert/strict";
import { once } from "node:events";
import { resolve } from "node:path";
import { after, afterEach, beforeEach, describe, it } from "node:test";

import type { JsonObject } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { chromium, type Page } from "playwright-core";

import type { Call, Form } from "./page.js";
import { Backend, startSite, startWeft } from "./servers.js";

// Generous, since it is only ever spent on a failure.
const PATIENCE = 60_000;
const OK = { code: 0, message: "" };
const PROBE = "/probe.v1.ProbeService";
const AWKWARD_TEXT = "100% grüße 🧵";

const listedSite = await startSite();
const unlistedSite = await startSite();
const backend = await new Backend().start();
const toBackend = { addresses: [backend.address], descriptors: resolve("gen/probe.binpb") };
const routes = [
  { name: "members", match: `${PROBE}/WhoAmI`, auth: "user", ...toBackend },
  { name: "open", match: `${PROBE}/**`, ...toBackend },
];
const gateway = await startWeft({ routes, defaults: { cors: { origins: [listedSite] } } });
const gatewayWithoutCors = await startWeft({ routes });

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--no-proxy-server"] });
after(() => browser.close());
const context = await browser.newContext();
context.setDefaultTimeout(PATIENCE);

let page: Page;
beforeEach(async () => {
  backend.reset();
  page = await context.newPage();
  await page.goto(listedSite);
});
afterEach(() => page.close());

/** The backend sends no more until the page has this one, so a gateway that buffers would never get on. */
async function feedOneByOne(texts: string[]): Promise<void> {
  for (const [index, text] of texts.entries()) {
    backend.feed.write(text);
    await page.waitForFunction((count) => window.caller.replies.length === count, index + 1);
  }
}

// Their lengths need each kind of base64 padding.
const STREAMED = ["a", "bb", "ccc"];
const STREAMED_REPLIES = STREAMED.map((text) => ({ text }));

for (const client of ["grpc-web as text", "grpc-web as binary", "connect-web"] as const) {
  const call = (method: Call["method"], request: Call["request"] = {}, more: Partial<Call> = {}) =>
    page.evaluate((call) => window.caller.call(call), { client, gateway, method, request, headers: {}, ...more });

  // As binary, that library hands over a stream's messages only at its end.
  const feed = (texts: string[]) =>
    client === "grpc-web as binary" ? texts.forEach((text) => backend.feed.write(text)) : feedOneByOne(texts);

  describe(client, () => {
    it("makes a unary call", async () => {
      assert.deepEqual(await call("echo", { text: AWKWARD_TEXT }), { ...OK, replies: [{ text: AWKWARD_TEXT }] });
      assert.deepEqual(backend.paths, [`${PROBE}/Echo`]);
    });

    it("sends and gets a message of many frames", async () => {
      const text = "0123456789".repeat(100_000);
      assert.deepEqual(await call("echo", { text }), { ...OK, replies: [{ text }] });
    });

    it("gets an error's status and message", async () => {
      const outcome = await call("echo", { text: AWKWARD_TEXT, fail: true });
      assert.deepEqual(outcome, { code: Code.FailedPrecondition, message: AWKWARD_TEXT, replies: [] });
    });

    it("follows a server stream", async () => {
      const outcome = call("follow");
      await feed(STREAMED);
      backend.feed.end();
      assert.deepEqual(await outcome, { ...OK, replies: STREAMED_REPLIES });
    });

    it("gets the error that ends a stream, after its messages", async () => {
      const outcome = call("follow");
      await feed(STREAMED);
      backend.feed.end(new ConnectError(AWKWARD_TEXT, Code.Aborted));
      assert.deepEqual(await outcome, { code: Code.Aborted, message: AWKWARD_TEXT, replies: STREAMED_REPLIES });
    });

    it("signs up, logs in, and passes `auth: user` only with the token", async () => {
      const account = { username: client.replaceAll(" ", "."), password: "correct horse" };
      assert.equal((await call("register", account)).code, OK.code);
      const [{ token }] = (await call("login", account)).replies as [{ token: string }];

      assert.equal((await call("whoAmI")).code, Code.Unauthenticated);
      assert.deepEqual(backend.paths, []);
      const outcome = await call("whoAmI", {}, { headers: { authorization: `Bearer ${token}` } });
      assert.deepEqual(outcome, { ...OK, replies: [{ user: account.username }] });
    });

    it("is blocked on a site that is not listed", async () => {
      await page.goto(unlistedSite);
      await assertBlockedByCors(async () => assert.notEqual((await call("echo")).code, OK.code));
    });

    it("is blocked where no origin is listed", async () => {
      const elsewhere = { gateway: gatewayWithoutCors };
      await assertBlockedByCors(async () => assert.notEqual((await call("echo", {}, elsewhere)).code, OK.code));
    });
  });
}

async function assertBlockedByCors(attempt: () => Promise<void>): Promise<void> {
  const complaint = page.waitForEvent("console", (line) => line.text().includes("blocked by CORS policy"));
  await Promise.all([attempt(), complaint]);
  assert.deepEqual(backend.paths, []);
}

describe("fetch with JSON", () => {
  const post = (path: string, request: object, more: Record<string, string> = {}) => {
    const headers = { "content-type": "application/json", ...more };
    const init = { method: "POST", headers, body: JSON.stringify(request) };
    return page.evaluate(({ url, init }) => window.caller.fetchLines(url, init), { url: gateway + path, init });
  };

  for (const path of [`${PROBE}/Echo`, "/v1/echo"]) {
    it(`makes a unary call at ${path}`, async () => {
      assert.deepEqual(await post(path, { text: AWKWARD_TEXT }), { status: 200, replies: [{ text: AWKWARD_TEXT }] });
    });
  }

  it("gets an error's status and message", async () => {
    const { status, replies } = await post(`${PROBE}/Echo`, { text: AWKWARD_TEXT, fail: true });
    assert.deepEqual([status, (replies[0] as JsonObject).message], [400, AWKWARD_TEXT]);
  });

  it("follows a server stream line by line", async () => {
    const outcome = post(`${PROBE}/Follow`, {});
    await feedOneByOne(STREAMED);
    backend.feed.end();
    assert.deepEqual(await outcome, { status: 200, replies: STREAMED_REPLIES });
  });

  it("ends the backend's call when the page is left", async () => {
    const outcome = assert.rejects(post(`${PROBE}/Follow`, {}));
    await feedOneByOne(["a"]);
    await Promise.all([once(backend.following!, "abort"), page.goto("about:blank"), outcome]);
  });

  it("logs in, and passes `auth: user` only with the token", async () => {
    const account = { username: "fetch", password: "correct horse" };
    assert.equal((await post("/weft.user.v1.UserService/Register", account)).status, 200);
    const [{ token }] = (await post("/weft.user.v1.UserService/Login", account)).replies as [{ token: string }];

    assert.equal((await post(`${PROBE}/WhoAmI`, {})).status, 401);
    const outcome = await post(`${PROBE}/WhoAmI`, {}, { authorization: `Bearer ${token}` });
    assert.deepEqual(outcome, { status: 200, replies: [{ user: "fetch" }] });
  });

  it("is blocked on a site that is not listed", async () => {
    await page.goto(unlistedSite);
    await assertBlockedByCors(() => assert.rejects(post(`${PROBE}/Echo`, {}), /Failed to fetch/));
  });

  // So the refusals below are not for want of these paths.
  it("calls a path that takes no body, by POST and by GET", async () => {
    assert.deepEqual(await post("/v1/touch", {}), { status: 200, replies: [{}] });
    const got = await page.evaluate((url) => window.caller.fetchLines(url, {}), `${gateway}/v1/touch`);
    assert.deepEqual(got, { status: 200, replies: [{}] });
    assert.deepEqual(backend.paths, [`${PROBE}/Touch`, `${PROBE}/Touch`]);
  });
});

// A browser sends these without asking the gateway first, so CORS does not stop them.
describe("another site makes no call", () => {
  async function assertRefused(url: string, send: () => Promise<unknown>): Promise<void> {
    await page.goto(unlistedSite);
    const [response] = await Promise.all([page.waitForResponse(url), send()]);
    assert.match(String(response.status()), /^4/);
    assert.deepEqual(backend.paths, []);
  }

  const forms: Record<string, Omit<Form, "action">> = {
    // A browser joins the name and the value with `=`.
    "a form whose text is JSON": { enctype: "text/plain", fields: { '{"text": "': '"}' } },
    "an urlencoded form": { enctype: "application/x-www-form-urlencoded", fields: { text: "hello" } },
    "a multipart form": { enctype: "multipart/form-data", fields: { text: "hello" } },
    "an empty form": { enctype: "application/x-www-form-urlencoded", fields: {} },
  };

  for (const path of [`${PROBE}/Echo`, "/v1/echo", "/v1/touch"]) {
    const action = gateway + path;
    for (const [name, form] of Object.entries(forms)) {
      it(`by ${name}, at ${path}`, () =>
        assertRefused(action, () => page.evaluate((form) => window.caller.submit(form), { action, ...form })));
    }

    it(`by a post with no body or type, at ${path}`, () =>
      assertRefused(action, () => page.evaluate((url) => navigator.sendBeacon(url), action)));
  }

  const link = `${gateway}/v1/touch`;
  it("by a link", () => assertRefused(link, () => page.evaluate((url) => location.assign(url), link)));

  it("by an image", async () => {
    await page.goto(unlistedSite);
    const [request] = await Promise.all([page.waitForEvent("requestfailed"), page.setContent(`<img src="${link}">`)]);
    // This says that the gateway has answered, with no image. The browser hides the status.
    assert.equal(request.failure()?.errorText, "net::ERR_BLOCKED_BY_ORB");
    assert.deepEqual(backend.paths, []);
  });
});
