// Who gets in, and what the console does when the mesh is not all there.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { describe, it } from "node:test";

import type { Page } from "playwright-core";

import { startSite } from "../servers.js";
import { ADMIN, Mesh } from "./mesh.js";
import { browser, button, confirm, openTab, panel, rows, sees, visit } from "./tab.js";

const mesh = await Mesh.start();
await mesh.register({ service: "carts", id: "cart-1" });

async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Admin token").fill(token);
  await page.keyboard.press("Enter");
}

describe("signing in", () => {
  it("is needed where tokens are, takes only an admin's, and lasts until signing out", async (t) => {
    const locked = await Mesh.start({ require_tokens: true });
    const reader = /\S{24,}/.exec(await locked.cli("tokens", "create", "rita", "--kind", "reader"))![0];
    const page = await openTab(t, `${locked.console}#/processes`, { token: "", failures: /40[13]/ });

    await signIn(page, "not-a-token-of-this-mesh");
    await sees(page.getByRole("alert"), /token/i);
    const unknown = await page.getByRole("alert").innerText();
    await signIn(page, reader);
    await page.getByRole("alert").filter({ hasNotText: unknown, hasText: /\w/ }).waitFor();
    assert.equal(await page.getByRole("navigation").count(), 0);
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);

    await signIn(page, ADMIN);
    await sees(rows(page), locked.name);
    await page.reload();
    await sees(page.getByRole("banner"), "olga");
    assert.deepEqual([await page.context().cookies(), await page.evaluate(() => localStorage.length)], [[], 0]);

    await button(page, "Sign out").click();
    await page.getByLabel("Admin token").waitFor();
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  });

  it("is offered on loopback, so that actions have a name, until the token is revoked", async (t) => {
    const token = /\S{24,}/.exec(await mesh.cli("tokens", "create", "nina", "--kind", "admin"))![0];
    const page = await openTab(t, `${mesh.console}#/services/carts`, { token: "", failures: /401/ });
    await sees(rows(page), "cart-1");
    await button(page, "Sign in").click();
    await signIn(page, token);
    await button(page, "Force a breaker").click();
    await confirm(page, "Force", "forced open");
    await visit(page, "#/events");
    await sees(rows(page), "carts", "nina");
    await mesh.cli("breakers", "auto", "carts");

    await mesh.cli("tokens", "revoke", "nina");
    await page.getByLabel("Admin token").waitFor();
    await button(page, "Sign out").click();
    await sees(page.locator("h1"), "Events");
  });
});

describe("a page of another origin", () => {
  it("cannot act, though loopback needs no token, nor frame the console", async (t) => {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(await startSite());
    const url = `${mesh.console}api/weft.discovery.v1.DiscoveryService/SetOutOfService`;
    const body = JSON.stringify({ service: "carts", id: "cart-1", outOfService: true, reason: "=" });

    const outcomes = await page.evaluate(
      async ({ url, body }) => {
        const json = { "content-type": "application/json" };
        const attempts: RequestInit[] = [{ headers: json }, { headers: json, mode: "no-cors" }];
        const settled = await Promise.allSettled(attempts.map((more) => fetch(url, { method: "POST", body, ...more })));
        return settled.map((outcome) => outcome.status === "fulfilled" && outcome.value.ok);
      },
      { url, body },
    );
    assert.deepEqual(outcomes, [false, false]);

    const [framed] = await Promise.all([
      page.waitForResponse(mesh.console),
      page.setContent(`<iframe src="${mesh.console}"></iframe>`),
    ]);
    assert.equal(framed.status(), 403);

    // A form of plain text sends NAME=VALUE, which here is the same JSON.
    const [name, value] = body.split("=");
    await page.setContent(
      `<form method=post enctype=text/plain action="${url}"><input name='${name}' value='${value}'><button>Go</form>`,
    );
    const [response] = await Promise.all([page.waitForResponse(url), page.getByRole("button").click()]);
    assert.equal(response.status(), 403);
    assert.match(await mesh.cli("services", "carts"), /cart-1.*serving/);
  });

  it("can link to it", async (t) => {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(await startSite());
    await page.setContent(`<a href="${mesh.console}#/services/carts">An alert</a>`);
    await page.getByRole("link").click();
    await sees(rows(page), "cart-1");
  });
});

// These mostly wait, and none changes a mesh that another uses.
describe("the console", { concurrency: true }, () => {
  it("works behind a path prefix", async (t) => {
    const proxy = http.createServer((request, response) => {
      const { method, headers, url = "" } = request;
      const onward = http.request(url.replace("/ops/weft/", mesh.console), { method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
      );
      request.pipe(onward.on("error", () => response.destroy()));
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    t.after(() => proxy.close());
    const page = await openTab(t, `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/ops/weft/`);
    await page.getByRole("link", { name: "Instances", exact: true }).click();
    await sees(rows(page), "cart-1");
  });

  it("shows an empty mesh how to add a service", async (t) => {
    const page = await openTab(t, (await Mesh.start()).console);
    await page.getByText("All is well").waitFor();
    for (const view of ["", "map", "services", "instances"]) {
      await visit(page, `#/${view}`);
      await sees(panel(page, "Add your first service"), "weft register orders 127.0.0.1:50051 --expose");
    }
  });

  it("keeps callers' mistakes apart from failures", async (t) => {
    const idle = await Mesh.start();
    assert.equal((await idle.echo()).status, 404);
    const page = await openTab(t, idle.console);
    await sees(rows(panel(page, "Callers' mistakes")), "No route", "C0111");
    await page.getByText("All is well").waitFor();
  });

  it("works without some roles, and does not call well what it cannot check", async (t) => {
    const partial = await Mesh.start({}, "--only", "discovery,admin");
    await partial.register({ service: "carts", id: "cart-1" });
    const page = await openTab(t, partial.console, { failures: /404/ });
    await sees(page.locator(".notice"), "Not checked", "config, the queue");
    await sees(page.locator(".tiles > div"), "Instances serving", "1 of 1");
    assert.equal(await page.getByText("All is well").count(), 0);
    await visit(page, "#/queue");
    await sees(page.locator("main"), "does not run");
  });

  it("says that its data is stale while the mesh hangs, and piles up no calls", async (t) => {
    const hanging = await Mesh.start();
    await hanging.register({ service: "carts", id: "cart-1" });
    const page = await openTab(t, `${hanging.console}#/events`, { failures: /net::/ });
    const open = new Set();
    let most = 0;
    page.on("request", (request) => {
      if (request.url().endsWith("/ListInstances")) most = Math.max(most, open.add(request).size);
    });
    page.on("response", (response) => open.delete(response.request()));
    page.on("requestfailed", (request) => open.delete(request));
    await visit(page, "#/instances");
    await sees(rows(page), "cart-1");

    hanging.process.kill("SIGSTOP");
    await sees(page.getByRole("alert"), "The mesh does not answer", /from \d\d:\d\d:\d\d/);
    assert.equal(await rows(page, "cart-1").count(), 1);
    assert.equal(most, 1);

    hanging.process.kill("SIGCONT");
    await page.getByText("The mesh does not answer").waitFor({ state: "detached" });
    await sees(page.getByRole("banner"), "Live");
  });
});
