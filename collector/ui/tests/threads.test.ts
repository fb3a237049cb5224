import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import {
  boxOf,
  button,
  control,
  drag,
  link,
  matched,
  panel,
  settled,
  shows,
  stateOf,
  test,
  visit,
} from "./harness";

async function checkPool(page: Page, url: string) {
  await visit(page, url, "explore");
  await shows(control(page, "Time by reason"), /on lock \d[^]*Hidden: .* of waiting for work, 9\d/);
  assert.equal(await matched(page, "for work"), 0);
  for (const view of ["Table", "Heat map", "Threads"]) {
    await link(page, view).click();
    await shows(control(page, "Time by reason"), /Hidden/);
  }
  await shows(panel(page, "Threads"), /\d+ threads, and 9\d\d idle ones hidden/);

  // The names of the threads that are left give each one's stacks.
  const names = panel(page, "Threads").locator(".names button");
  await names.first().click();
  await shows(control(page, "Stretch"), /^1 thread, /);
  assert.equal(stateOf(page).get("tids"), (await names.first().innerText()).split(" ").at(-1));
  await settled(page);
  assert.ok((await matched(page, "post_entry|reconcile")) > 90);

  await button(page, "Hide idle").click();
  await shows(panel(page, "Threads"), /1,001 threads/);
  assert.ok((await names.count()) < 40);
  const rows = panel(page, "Threads").locator(".rows");
  await rows.evaluate((element) => element.scrollTo({ top: element.scrollHeight }));
  await drag(rows, [0.5, 0.8], [0.75, 0.95]);
  await shows(control(page, "Stretch"), /^[2-9] threads, /);
  assert.ok((await matched(page, "Pool::Run")) > 99);

  // A click takes one run of one thread.
  const { x, y, width, height } = await boxOf(rows);
  await page.mouse.click(x + width / 2, y + height * 0.9);
  await shows(control(page, "Stretch"), /^1 thread, /);
  await shows(page.getByRole("tooltip"), /Mostly (for work|on \w+) for \d/);
}

test("idle waits are hidden in every view, and Threads gives a stretch's stacks", (page, world) =>
  checkPool(page, world.poolUrl));

test("a page shows its threads without a server", (page, world) =>
  checkPool(page, pathToFileURL(world.pages.pool).href));

test("Captures asks for a dump, and shows it", async (page, world) => {
  await visit(page, world.url, "captures", { query: `{container_id="${world.containerId}"}` });
  await control(page, "Event").selectOption("dump");
  await button(page, "Dump threads").click();
  await page.getByRole("row").filter({ hasText: "dump" }).getByRole("link").first().click();
  await shows(panel(page, "Dump"), /Process \d+, shop: \d+ threads[^]*serve/);
  await button(page, "All frames").click();
  await shows(panel(page, "Dump"), "start_thread");
});
