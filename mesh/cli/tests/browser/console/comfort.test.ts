// Keyboards, phones, dark screens, and refreshes that disturb nothing.

import assert from "node:assert/strict";
import { describe, it } from "node:test";

import type { Locator, Page } from "playwright-core";

import { Mesh, until } from "./mesh.js";
import { button, openTab, panel, rows, sees, visit } from "./tab.js";

const [INTERNAL, DATA_LOSS] = [13, 15];
const LONG = "long".repeat(15);

const mesh = await Mesh.start({}, "--demo");
await mesh.untilEchoAnswers();
await mesh.echo({ failWith: INTERNAL });
for (let number = 10; number < 40; number++) await mesh.register({ service: "carts", id: `cart-${number}` });
await mesh.register({ service: LONG, id: LONG, version: LONG, metadata: { [LONG]: LONG.repeat(5) } });
await mesh.cli("services", "disable", LONG, LONG, "--reason", LONG);
await mesh.cli("breakers", "open", LONG);
await mesh.publish("orders.yml", "size: 1\n");
await mesh.publish("orders.yml", `${LONG}: ${LONG.repeat(9)}\n`, LONG);
await mesh.addDeadJobs(LONG, LONG, [{ id: LONG, content: { case: "body", value: LONG.repeat(9) } }]);

const VIEWS = [
  ...["", "map", "routes", "services", "instances", "config", "queue", "events", "processes"],
  ...["routes/demo.v1.EchoService", "services/echo", `services/${LONG}`, `queue/${LONG}`],
  ...["config/orders", "config/orders?tab=history", "config/orders?tab=watchers"],
];

const isFocused = (target: Locator) => target.evaluate((element) => element === document.activeElement);

async function tabTo(page: Page, target: Locator): Promise<void> {
  await target.waitFor();
  for (let presses = 0; !(await isFocused(target)); presses++) {
    assert.ok(presses < 50, `the tab key does not reach ${target.toString()}`);
    await page.keyboard.press("Tab");
  }
}

/** Runs in the page. Gives the texts whose contrast is under WCAG's 4.5 to 1, and how light the page is. */
function inspectColours(): { faint: string[]; lightness: number } {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })!;
  const luminance = (layers: string[]) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (value: number) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const behind = (element: Element | null): string[] =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const faint = [...document.querySelectorAll("#app *")].filter((element) => {
    if (![...element.childNodes].some((node) => node instanceof Text && node.data.trim())) return false;
    const pair = [luminance(behind(element)), luminance([getComputedStyle(element).color])];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05) < 4.5;
  });
  return { faint: faint.map((element) => element.outerHTML), lightness: luminance(behind(document.body)) };
}

describe("a refresh", { concurrency: true }, () => {
  it("keeps the focus, typed text, the scroll position and an open dialog", async (t) => {
    const page = await openTab(t, `${mesh.console}#/instances`);
    const search = page.getByRole("searchbox");
    await search.pressSequentially("cart-");
    await rows(page, "echo").first().waitFor({ state: "detached" });
    await page.keyboard.press("ArrowLeft");
    await page.evaluate(() => scrollTo(0, 200));
    await mesh.register({ service: "carts", id: "cart-99" });
    await rows(page, "cart-99").waitFor();
    const caret = await search.evaluate((input: HTMLInputElement) => [input.value, input.selectionStart, scrollY]);
    assert.deepEqual([await isFocused(search), ...caret], [true, "cart-", 4, 200]);

    const opener = button(page, "Take out cart-20 of carts");
    await opener.click();
    await page.keyboard.type("half a thou");
    await mesh.register({ service: "carts", id: "cart-00" });
    await rows(page, "cart-00").waitFor();
    await page.keyboard.type("ght");
    assert.equal(await page.getByLabel("Reason").inputValue(), "half a thought");
    await page.keyboard.press("Escape");
    assert.ok(await isFocused(opener));
  });

  it("leaves a selected request id alone, though a newer one has come", async (t) => {
    await mesh.echo({ failWith: DATA_LOSS });
    const page = await openTab(t, mesh.console);
    const failure = rows(panel(page, "Calls failing now"), "data_loss");
    await failure.locator(".id code").first().dblclick();
    const selected = () => page.evaluate(() => getSelection()?.toString());
    const before = await selected();
    assert.match(before!, /^\w{16,}$/);
    await mesh.echo({ failWith: DATA_LOSS });
    await sees(failure.locator("td.number"), /^2/);
    assert.equal(await selected(), before);
  });

  it("waits while the tab is hidden or the page is paused", async (t) => {
    const page = await openTab(t, `${mesh.console}#/events`);
    await page.clock.install();
    await page.reload();
    await sees(rows(page));
    // Counted in the page, where it is up to date as soon as the clock has run.
    const counter = await page.evaluateHandle(() => {
      const [counter, original] = [{ calls: 0 }, fetch];
      window.fetch = (...request) => (counter.calls++, original(...request));
      return counter;
    });
    const callsInTenSeconds = async () => {
      await counter.evaluate((counter) => (counter.calls = 0));
      await page.clock.runFor(10_000);
      return counter.evaluate(({ calls }) => calls);
    };
    const hide = (value: boolean) =>
      page.evaluate((value) => void Object.defineProperty(document, "hidden", { value, configurable: true }), value);

    await hide(true);
    assert.equal(await callsInTenSeconds(), 0);
    await button(page, "Pause").click();
    await hide(false);
    assert.equal(await callsInTenSeconds(), 0);
    await Promise.all([page.waitForResponse("**/ListEvents"), button(page, "Resume").click()]);
  });
});

describe("the keyboard alone", () => {
  it("finds an instance, takes it out and puts it back", async (t) => {
    const page = await openTab(t, mesh.console);
    await tabTo(page, page.getByRole("link", { name: "Instances", exact: true }));
    await page.keyboard.press("Enter");
    await sees(page.locator("h1"), "Instances");
    await page.keyboard.type("/cart-33");
    await until("one row is left", async () => (await rows(page).count()) === 1);

    await tabTo(page, button(page, "Take out cart-33 of carts"));
    await page.keyboard.press("Enter");
    await page.keyboard.type("by keys\n");
    await sees(rows(page), "Out of service");
    assert.match(await mesh.cli("services", "carts"), /cart-33.*by keys/);

    assert.ok(await isFocused(button(page, "Put back cart-33 of carts")));
    await page.keyboard.press("Space");
    await tabTo(page, button(page.getByRole("dialog"), "Put back"));
    await page.keyboard.press("Enter");
    await sees(rows(page), "Serving");
  });
});

describe("every page", () => {
  it("fits a phone, with no sideways scrolling and nothing cut off", async (t) => {
    const page = await openTab(t, mesh.console, { viewport: { width: 375, height: 700 } });
    await panel(page, "Traffic").locator("figure").first().waitFor();
    const tooWide = () =>
      page.evaluate(() =>
        [...document.querySelectorAll("html, .table, .panel > *, dialog")]
          .filter((element) => element.scrollWidth > element.clientWidth + 1)
          .map((element) => element.outerHTML.slice(0, 100)),
      );
    for (const view of VIEWS) {
      await visit(page, `#/${view}`);
      assert.deepEqual(await tooWide(), [], view);
    }
    await visit(page, `#/services/${LONG}`);
    await button(page, "Force a breaker").click();
    assert.deepEqual(await tooWide(), []);
  });

  for (const colorScheme of ["light", "dark"] as const) {
    it(`follows a ${colorScheme} screen, with enough contrast`, async (t) => {
      const page = await openTab(t, mesh.console, { colorScheme });
      for (const view of VIEWS) {
        await visit(page, `#/${view}`);
        const { faint, lightness } = await page.evaluate(inspectColours);
        assert.deepEqual(faint, [], view);
        assert.equal(lightness > 0.5 ? "light" : "dark", colorScheme);
      }
    });
  }
});
