// What the console shows of calls, and of the gateways that they pass.

import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { ECHO, Mesh, until } from "./mesh.js";
import { button, confirm, openTab, panel, rows, sees, visit } from "./tab.js";

const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
const [INTERNAL, UNAVAILABLE] = [13, 14];

const echoRoute = (name: string, more: object) => ({
  name,
  match: ECHO,
  headers: { "x-route": name },
  to: "echo",
  ...more,
});
const routes = [
  echoRoute("rationed", { quotas: [{ limit: 1, per: "1h" }] }),
  echoRoute("fragile", { breaker: { min_calls: 2, open_for: "1h" }, retry: { attempts: 1 } }),
  echoRoute("narrow", { bulkhead: { max_concurrent: 1 } }),
  { name: "plain", match: "/demo.v1.EchoService/**", to: "echo" },
  { name: "orphan", match: "/orphan/**", to: "nobody" },
];
const mesh = await Mesh.start({ gateway: { routes } }, "--demo");
await mesh.untilEchoAnswers();
const via = (route: string) => ({ "x-route": route });

describe("the overview", () => {
  it("names the route, the service, the instance, the request and the trace of a failed call", async (t) => {
    const reply = await mesh.echo({ failWith: INTERNAL }, { traceparent: `00-${TRACE}-00f067aa0ba902b7-01` });
    const page = await openTab(t, mesh.console);
    const failure = rows(panel(page, "Calls failing now"), "plain", "internal");
    await sees(failure, "echo", ECHO, TRACE, reply.headers.get("x-request-id")!);
    assert.equal(await page.getByText("All is well").count(), 0);

    const instance = failure.getByRole("link", { name: /^127\.0\.0\.1:\d+$/ });
    const address = await instance.innerText();
    await instance.click();
    await sees(rows(panel(page, "Instances")), address, "Serving");
    assert.equal(await rows(panel(page, "Instances")).count(), 1);
    await sees(rows(panel(page, "Failed calls")), TRACE);
  });

  it("names the quota, the breaker and the bulkhead that refuse calls", async (t) => {
    const page = await openTab(t, mesh.console);
    await until("the quota refuses", async () => (await mesh.echo({}, via("rationed"))).status === 429);
    for (let call = 0; call < 4; call++) await mesh.echo({ failWith: UNAVAILABLE }, via("fragile"));
    // One takes the only place and outlasts the test; the other is refused.
    const slow = () => mesh.echo({ delay: "60s" }, via("narrow")).catch(() => undefined);
    await Promise.race([slow(), slow()]);

    const failing = rows(panel(page, "Calls failing now"));
    await sees(failing, "Over quota", "B0210", "rationed");
    await sees(failing, "Breaker open", "B0220", "fragile");
    await sees(failing, "Out of capacity", "B0310", "narrow");
    const problems = rows(panel(page, "Needs attention"));
    await sees(problems, "Breaker open", "echo", ECHO, mesh.name);
    await sees(problems, "Bulkhead full", "1 of 1 in use");

    await visit(page, "#/routes/fragile");
    await sees(rows(panel(page, "Breakers and bulkheads")), ECHO, "Open", mesh.name);
    await visit(page, "#/services/echo");
    await sees(page.locator("figure"), "Bulkhead", /in use 100%/);
    // Of quotas, breakers and bulkheads.
    await page.locator("figure", { hasText: "Refusals" }).locator(".plot .line:not([data-flat])").nth(2).waitFor();
  });
});

describe("charts", () => {
  it("show each version, and read out the moment that the pointer or the keys choose", async (t) => {
    const page = await openTab(t, `${mesh.console}#/services/echo`);
    const calls = page.locator("figure", { hasText: /^Calls/ });
    await until("both versions have a rate", async () => {
      await Promise.all([mesh.echo(), mesh.echo()]);
      return (await calls.filter({ hasText: /v1 [\d.]*[1-9].*v2 [\d.]*[1-9]/ }).count()) === 1;
    });
    await sees(page.locator("figure"), "Latency, p99", /v1 [\d.]+ m?s/);
    await sees(rows(panel(page, "Versions")), "v2");

    const plot = calls.getByRole("slider");
    const moment = async () => Number(await plot.getAttribute("aria-valuenow"));
    await plot.focus();
    await calls.locator("figcaption time").waitFor();
    const last = await moment();
    await page.keyboard.press("ArrowLeft");
    await until("the reading moves back one point", async () => Math.abs((await moment()) - (last - 2000)) < 1000);
    await plot.hover({ position: { x: 5, y: 20 } });
    await until("the reading follows the pointer", async () => (await moment()) < last - 30_000);
  });
});

describe("routes and the map", () => {
  it("lists and searches routes, and the back button returns to the search", async (t) => {
    const page = await openTab(t, `${mesh.console}#/routes`);
    await sees(rows(page), "orphan", "/orphan/**", "nobody");
    await page.getByRole("searchbox").fill("RATION");
    await rows(page, "orphan").waitFor({ state: "detached" });
    await page.getByRole("link", { name: "rationed" }).click();
    await sees(page.locator("h1"), "rationed");
    await sees(page.locator(".facts"), ECHO, "Written");

    await page.goBack();
    await sees(rows(page), "rationed");
    assert.equal(await page.getByRole("searchbox").inputValue(), "RATION");
  });

  it("links routes to services and services to instances, and shows a route that leads nowhere", async (t) => {
    const page = await openTab(t, `${mesh.console}#/map`);
    await sees(page.locator(".node.service"), "echo", "2 of 2 serving");
    await sees(page.locator(".node.service"), "nobody", "No instances");
    await sees(page.locator(".node.instance"), "v2");
    // One more route is learned.
    assert.equal(await page.locator(".links.first path").count(), routes.length + 1);
    assert.equal(await page.locator(".links.last path").count(), 2);

    await page.getByRole("searchbox").fill("orphan");
    await page.locator(".node.instance").first().waitFor({ state: "detached" });
    await page.locator(".node.route", { hasText: "orphan" }).click();
    await sees(page.locator("h1"), "orphan");
  });
});

describe("a forced breaker", () => {
  it("refuses calls until it is released", async (t) => {
    const page = await openTab(t, `${mesh.console}#/services/echo`);
    await button(page, "Force a breaker").click();
    await mesh.logsOperator(/breaker/, () => confirm(page, "Force", "forced open for all methods"));
    assert.match(await mesh.cli("breakers"), /echo.*open/);
    await until("calls are refused", async () => (await mesh.echo()).status === 503);

    await visit(page, "#/");
    await button(rows(page, "Forced open", "until released"), /^Release/).click();
    await mesh.logsOperator(/breaker/, () => confirm(page, "Release", "is released"));
    assert.doesNotMatch(await mesh.cli("breakers"), /echo/);
    await mesh.untilEchoAnswers();
  });

  it("can be closed, for one method and for a time", async (t) => {
    const page = await openTab(t, `${mesh.console}#/routes/plain`);
    await button(page, "Force a breaker").click();
    const dialog = page.getByRole("dialog");
    await dialog.getByRole("combobox", { name: "State" }).selectOption("closed");
    await dialog.getByRole("combobox", { name: "Method" }).fill(ECHO);
    await dialog.getByRole("combobox", { name: "For" }).selectOption("10 minutes");
    await confirm(page, "Force", "forced closed");
    assert.match(await mesh.cli("breakers"), /echo.*EchoService\/Echo.*closed.*\d\d:\d\d/);
    await sees(panel(page, "Breakers and bulkheads").getByRole("listitem"), "Forced closed", "for 9 min more");
    await mesh.cli("breakers", "auto", "echo", "--method", ECHO);
  });
});

describe("a second gateway", () => {
  it("shows with its own traffic and routes, and is missed when it dies", async (t) => {
    const settings = { gateway: { routes: routes.filter(({ name }) => name !== "orphan") } };
    const second = await Mesh.start(settings, "--only", "gateway", "--mesh", mesh.addresses.mesh);
    await second.untilEchoAnswers();

    const page = await openTab(t, `${mesh.console}#/processes`);
    await sees(rows(page), mesh.name, "Ready", "discovery");
    await sees(rows(panel(page, "Routes that differ")), "orphan");
    await rows(page, "Ready").getByRole("link", { name: second.name }).click();
    await sees(page.locator("h1"), second.name);
    await sees(page.locator("figure"), "Calls");

    await second.kill();
    await visit(page, "#/");
    await sees(rows(panel(page, "Needs attention")), "Process silent", second.name);
  });
});
