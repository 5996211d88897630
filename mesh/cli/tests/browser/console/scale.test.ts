// With 10,000 instances, a page stays as small as with a hundred.

import assert from "node:assert/strict";
import { it } from "node:test";

import { Mesh, until } from "./mesh.js";
import { button, openTab, rows, sees, visit } from "./tab.js";

const [INSTANCES, AT_ONCE] = [10_000, 200];

const mesh = await Mesh.start();
const padded = (number: number) => String(number).padStart(4, "0");
// Half are in one service, and the rest in a hundred.
const serviceOf = (number: number) => (number < INSTANCES / 2 ? "big" : `small-${padded(number % 100)}`);
for (let first = 0; first < INSTANCES; first += AT_ONCE) {
  const numbers = Array.from({ length: AT_ONCE }, (_, index) => first + index);
  await Promise.all(
    numbers.map((number) =>
      mesh.register({ service: serviceOf(number), id: `i-${padded(number)}`, metadata: { rack: `r${number}x` } }),
    ),
  );
}
await mesh.cli("services", "disable", "big", "i-4321");

it("keeps every page's elements, requests and replies few", async (t) => {
  const page = await openTab(t, `${mesh.console}#/queue`);
  await visit(page, "#/queue");
  const views = {
    "": "of 10,000",
    map: "4,997 more",
    services: "4,999 of 5,000 serving",
    "services/big": "i-0019",
    instances: "i-0049",
  };
  for (const [view, text] of Object.entries(views)) {
    await page.evaluate(() => performance.clearResourceTimings());
    const start = performance.now();
    await visit(page, `#/${view}`);
    await sees(page.locator("main"), text);
    const time = Math.round(performance.now() - start);
    const { elements, questions, largest } = await page.evaluate(() => {
      const replies = performance.getEntriesByType("resource") as PerformanceResourceTiming[];
      const largest = Math.max(...replies.map(({ decodedBodySize }) => decodedBodySize));
      return { elements: document.querySelectorAll("*").length, questions: replies.length, largest };
    });
    const figures = `#/${view}: ${time} ms, ${elements} elements, ${questions} requests, up to ${largest} bytes`;
    t.diagnostic(figures);
    assert.ok(elements < 2000 && questions < 60 && largest < 50_000, figures);
  }
});

it("pages through instances and searches all of them", async (t) => {
  const page = await openTab(t, `${mesh.console}#/instances`);
  await sees(rows(page), "i-0000");
  await button(page, "Next").click();
  await sees(rows(page), "i-0050");
  await button(page, "Next").click();
  await sees(rows(page), "i-0100");
  await button(page, "Previous").click();
  await sees(rows(page), "i-0050");
  await page.reload();
  await sees(rows(page), "i-0050");
  assert.equal(await rows(page).count(), 50);

  const start = performance.now();
  await page.getByRole("searchbox").fill("R9876X");
  await sees(rows(page), "i-9876", "small-0076");
  t.diagnostic(`a search: ${Math.round(performance.now() - start)} ms`);
  assert.equal(await rows(page).count(), 1);

  await page.getByRole("searchbox").clear();
  await page.getByLabel("Only troubled").check();
  await sees(rows(page), "i-4321", "Out of service");
  assert.equal(await rows(page).count(), 1);
});

it("pages and searches the map, which shows the troubled among thousands", async (t) => {
  const page = await openTab(t, `${mesh.console}#/map`);
  await sees(page.locator(".node.instance"), "i-4321", "Out of service");
  await button(page, "Next").click();
  await sees(page.locator(".node.service"), "small-0009");
  await page.getByRole("searchbox").fill("small-0077");
  await sees(page.locator(".node.instance"), "i-5077");
  await until("one service is left", async () => (await page.locator(".node.service").count()) === 1);
});
