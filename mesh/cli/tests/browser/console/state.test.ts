// What the console shows of instances, config, jobs and events, and what it can do to them.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";

import { ConfigService } from "../gen/weft/config/v1/config_pb.js";
import { Mesh, run, scratchFolder, until } from "./mesh.js";
import { button, confirm, openTab, panel, rows, sees, visit } from "./tab.js";

const [repository, directory] = [scratchFolder(), scratchFolder()];

async function commit(subject: string, content: string): Promise<void> {
  const git = (...words: string[]) =>
    run("git", ["-c", "user.name=Gita", "-c", "user.email=gita@example.com", ...words], { cwd: repository });
  writeFileSync(join(repository, "billing.yml"), content);
  await git("init", "--initial-branch=main");
  await git("add", "billing.yml");
  await git("commit", "--no-gpg-sign", "--message", subject);
}
await commit("Start billing", "vat: 19\ndb.password: first-in-git\n");
await commit("Raise the tax", "vat: 21\ndb.password: second-in-git\n");
writeFileSync(join(directory, "stock.yml"), "shelves: 4\n");

const mesh = await Mesh.start({ config: { directory, git: { uri: repository } } });

describe("an instance", () => {
  it("is taken out of service with a reason, and put back", async (t) => {
    await mesh.register({ service: "carts", id: "cart-1", version: "v7", zone: "north", metadata: { rack: "r12" } });
    await mesh.register({ service: "carts", id: "cart-2" });
    const page = await openTab(t, `${mesh.console}#/services`);
    await rows(page, "2 of 2 serving", "v7").getByRole("link", { name: "carts" }).click();
    await sees(rows(page), "cart-1", "Serving", "north", "rack=r12");

    await button(page, "Take out cart-1 of carts").click();
    await button(page, "Cancel").click();
    await button(page, "Take out cart-2 of carts").click();
    await page.getByLabel("Reason").fill("a bad disk");
    await mesh.logsOperator(/cart-2/, () => confirm(page, "Take out", "cart-2 is out of service"));
    const listed = await mesh.cli("services", "carts");
    assert.match(listed, /cart-2.*a bad disk/);
    assert.match(listed, /cart-1.*serving/);

    await visit(page, "#/instances");
    await page.getByLabel("Only troubled").check();
    await rows(page, "cart-1").waitFor({ state: "detached" });
    await sees(rows(page), "cart-2", "Out of service", "a bad disk");

    await visit(page, "#/");
    await button(panel(page, "Needs attention"), "Put back cart-2 of carts").click();
    await mesh.logsOperator(/cart-2/, () => confirm(page, "Put back", "cart-2 is back in service"));
    assert.match(await mesh.cli("services", "carts"), /cart-2.*serving/);

    await visit(page, "#/events?search=cart-2");
    await sees(rows(page), "cart-2", "olga");
  });
});

describe("config", () => {
  it("shows each value's origin, by profile, and who watches", async (t) => {
    await mesh.publish("search.yml", "depth: 3\nhits: 20\n");
    await mesh.publish("search-prod.yml", "hits: 50\n");
    const stop = new AbortController();
    const watch = mesh
      .client(ConfigService)
      .watch({ application: "search", instance: "finder-1" }, { signal: stop.signal });
    await watch[Symbol.asyncIterator]().next();
    t.after(() => stop.abort());

    const page = await openTab(t, `${mesh.console}#/config`);
    await sees(rows(panel(page, "Sources")), "git", "Readable", "main");
    await rows(page, "prod").getByRole("link", { name: "search" }).click();
    await sees(rows(page), "hits", "20", "search.yml:2", "published");
    await page.getByLabel("Profile").selectOption("prod");
    await sees(rows(page), "hits", "50", "search-prod.yml:1");
    await page.getByRole("link", { name: "Watchers" }).click();
    await sees(rows(page), "finder-1", "Up to date");
  });

  it("rolls a document back, unless somebody has published meanwhile", async (t) => {
    await mesh.publish("orders.yml", "page_size: 20\n");
    await mesh.publish("orders.yml", "page_size: 500\n", "larger pages");
    const page = await openTab(t, `${mesh.console}#/config/orders?tab=history`, { failures: /409/ });
    await sees(rows(page), "Version 2", "larger pages", "Current");
    await sees(panel(page, "Changes in version 2").locator("del"), "page_size: 20");
    await page.getByRole("link", { name: "Version 1" }).click();
    await sees(panel(page, "Changes in version 1").locator("ins"), "page_size: 20");

    await button(page, "Roll back to version 1").click();
    const dialog = page.getByRole("dialog");
    await sees(dialog.locator("del"), "page_size: 500");
    await mesh.publish("orders.yml", "page_size: 30\n");
    await button(dialog, "Roll back").click();
    await sees(dialog.getByRole("alert"), "A0007");
    assert.match(await mesh.cli("config", "get", "orders"), /page_size\W+30/);
    await button(dialog, "Cancel").click();

    await sees(rows(page), "Version 3", "Current");
    await button(page, "Roll back to version 1").click();
    await page.getByLabel("Comment").fill("too slow");
    await mesh.logsOperator(/orders\.yml/, () => confirm(page, "Roll back", "as version 4"));
    assert.match(await mesh.cli("config", "get", "orders"), /page_size\W+20/);
    await sees(rows(page), "Version 4", "too slow", "olga");
  });

  it("compares commits, and rolls back to one by a pin", async (t) => {
    const page = await openTab(t, `${mesh.console}#/config/billing?tab=history`);
    await sees(page.locator("del"), "vat: 19");
    await sees(page.locator("ins"), "vat: 21");

    await button(rows(page, "Start billing", "Gita"), /^Roll back/).click();
    await mesh.logsOperator(/billing/, () => confirm(page, "Roll back", "billing is pinned"));
    assert.match(await mesh.cli("config", "get", "billing"), /vat\W+19/);

    await page.reload();
    await sees(rows(page), "Raise the tax", "Latest");
    await button(page, "Unpin billing").click();
    await mesh.logsOperator(/billing/, () => confirm(page, "Unpin", "follows main again"));
    assert.match(await mesh.cli("config", "get", "billing"), /vat\W+21/);
  });

  it("reports a file that breaks, with its cause", async (t) => {
    const page = await openTab(t, mesh.console);
    writeFileSync(join(directory, "stock.yml"), "shelves: [4\n");
    await sees(rows(panel(page, "Needs attention")), "Config file broken", "stock.yml");
    await visit(page, "#/config");
    await sees(rows(panel(page, "Broken files")), "stock.yml", "Last good version served");

    await visit(page, "#/events");
    await sees(rows(page), "Info");
    await page.getByLabel("Level").selectOption("warning");
    await page
      .locator("td", { hasText: /^Info$/ })
      .first()
      .waitFor({ state: "detached" });
    await sees(rows(page), "stock.yml");
  });

  it("has no secret in any reply or page", async (t) => {
    const cipher = (await mesh.cli("config", "encrypt", "vault", "under-a-cipher")).trim();
    const content = (password: string) =>
      `motto: "${cipher}"\ndb:\n  password: ${password}\n  url: postgres://app:in-a-url@db/shop\ncopy: \${db.password}\n`;
    await mesh.publish("vault.yml", content("first-plain"));
    await mesh.publish("vault.yml", content("second-plain"));
    assert.match(await mesh.cli("config", "get", "vault"), /second-plain/);

    const page = await openTab(t, `${mesh.console}#/config`);
    const seen: string[] = [];
    // A reply that the page has left behind may be gone.
    page.on(
      "response",
      (response) =>
        void response.text().then(
          (text) => seen.push(text),
          () => undefined,
        ),
    );
    await visit(page, "#/config/vault");
    for (const key of ["motto", "db.password", "db.url"]) await sees(rows(page), key, "(hidden)");
    seen.push(await page.content());
    for (const application of ["vault", "billing"]) {
      await visit(page, `#/config/${application}?tab=history`);
      await button(page, /^Roll back to/)
        .last()
        .click();
      await page.getByRole("dialog").locator(".diff").waitFor();
      seen.push(await page.content());
      await button(page, "Cancel").click();
    }
    await visit(page, "#/events");

    await until("the replies are read", () => seen.some((text) => text.startsWith('{"diff"')));
    for (const secret of ["under-a-cipher", cipher.slice(8), "-plain", "in-a-url", "-in-git"]) {
      assert.equal(
        seen.find((text) => text.includes(secret)),
        undefined,
      );
    }
  });
});

describe("the queue", { concurrency: true }, () => {
  it("shows depth and lateness", async (t) => {
    await mesh.cli("queue", "push", "mail.send", "now");
    await mesh.cli("queue", "push", "mail.send", "later", "--delay", "1h");
    const page = await openTab(t, `${mesh.console}#/queue`);
    await sees(rows(page), "mail.send");
    const [delayed, ready, reserved, dead, lateness] = await rows(page, "mail.send").locator(".number").allInnerTexts();
    assert.deepEqual([delayed, ready, reserved, dead], ["1", "1", "0", "0"]);
    assert.match(lateness, /^\d+ s$/);
  });

  it("shows dead jobs, and requeues one and then all", async (t) => {
    await mesh.addDeadJobs("pay.out", "the bank is closed", [
      { id: "text", content: { case: "body", value: '{"order": 42}' } },
      { id: "bytes", content: { case: "data", value: new Uint8Array([0, 27, 255, 60]) } },
      { id: "huge", content: { case: "body", value: "x".repeat(500_000) } },
    ]);
    const page = await openTab(t, mesh.console);
    await rows(page, "Dead jobs", "3 jobs").getByRole("link", { name: "pay.out" }).click();
    await sees(rows(page), '{"order": 42}', "the bank is closed");
    await sees(rows(page), "00 1b ff 3c", "4 bytes");
    assert.ok((await rows(page, "huge").innerText()).length < 500);

    await button(page, "Requeue text").click();
    await mesh.logsOperator(/pay\.out/, () => confirm(page, "Requeue", "1 job is ready again"));
    const left = await mesh.cli("queue", "dead", "pay.out");
    assert.deepEqual([/^text/m.test(left), /^huge/m.test(left)], [false, true]);

    await button(page, "Requeue all").click();
    await mesh.logsOperator(/pay\.out/, () => confirm(page, "Requeue all", "2 jobs are ready again"));
    await sees(panel(page, "Dead jobs"), "No job is dead");
    assert.equal((await mesh.cli("queue", "pop", "pay.out", "--count", "9")).trim().split("\n").length, 3);
  });
});

describe("events", () => {
  it("are searched and paged", async (t) => {
    await Promise.all(Array.from({ length: 55 }, (_, number) => mesh.publish(`many${number}.yml`, "a: 1\n")));
    const page = await openTab(t, `${mesh.console}#/events?search=many`);
    await button(page, "Next").click();
    await until("the second page has the rest", async () => (await rows(page, "many").count()) === 5);
    await page.goBack();
    await until("the first page is back", async () => (await rows(page, "many").count()) === 50);
  });
});

describe("hostile text", () => {
  it("stays text wherever it shows", async (t) => {
    const hostile = `"'><img src=x onerror=alert(1)><u>#?/%`;
    await mesh.register({ service: "odd", id: "odd-1", metadata: { [hostile]: hostile, turned: "a\u202eb" } });
    await mesh.cli("services", "disable", "odd", "odd-1", "--reason", hostile);
    await mesh.publish("odd.json", JSON.stringify({ [hostile]: hostile }), hostile);
    await mesh.addDeadJobs("odd.jobs", hostile, [{ id: hostile, content: { case: "body", value: hostile } }]);

    const page = await openTab(t, mesh.console);
    const name = encodeURIComponent(hostile);
    const views = ["", "instances", "services/odd", "config/odd", "config/odd?tab=history", "queue/odd.jobs"];
    for (const view of [...views, `routes/${name}`, `processes/${name}`]) {
      await visit(page, `#/${view}`);
      await sees(page.locator("main"), hostile);
      assert.equal(await page.locator("main :is(img, u)").count(), 0, view);
    }
    await visit(page, "#/services/odd");
    await sees(rows(page), "turned=a\\u202eb");

    await visit(page, "#/queue/odd.jobs");
    await button(page, `Requeue ${hostile}`).click();
    await sees(page.getByRole("dialog"), hostile);
    await confirm(page, "Requeue", "1 job is ready again");
  });
});
