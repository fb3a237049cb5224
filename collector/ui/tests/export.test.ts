import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import type { Page } from "playwright-core";
import {
  breadcrumb,
  button,
  control,
  exported,
  link,
  open,
  panel,
  settled,
  shows,
  test,
  visit,
  type World,
  zoomTo,
} from "./harness";

async function show(page: Page, { folder }: World, name: string, content: Buffer) {
  writeFileSync(join(folder, name), content);
  await page.goto(pathToFileURL(join(folder, name)).href);
}

test("the selected samples export in every format", async (page, { url }) => {
  await visit(page, url, "explore", { query: '{workload="mixed"}', focus: "flush" });
  assert.equal((await exported(page, "Folded")).toString(), "main;flush;write;vfs_write_[k] 100\n");
  assert.match((await exported(page, "SVG")).toString(), /<svg[^]*vfs_write/);
  assert.match(gunzipSync(await exported(page, "pprof")).toString(), /vfs_write/);
  assert.match((await exported(page, "speedscope")).toString(), /speedscope[^]*vfs_write/);
  assert.match((await exported(page, "Firefox")).toString(), /stringArray[^]*vfs_write/);
  assert.match((await exported(page, "Self-contained")).toString(), /id="profiles">H4sI/);
});

test("an export keeps the zoom, search, grouping and filters, and names them", async (page, world) => {
  await visit(page, world.url, "explore", {
    query: '{pod="cart-r2"}',
    group: "pod",
    ignore: "lookup_price",
  });
  await zoomTo(page, "price_cart");
  await control(page, "Search frames").fill("coupon");
  await button(page, "Export").click();
  await shows(control(page, "Applied"), "Leave out stacks through: lookup_price\nThe zoom");
  await page.keyboard.press("Escape");
  const lines = (await exported(page, "Folded")).toString().trim().split("\n");
  for (const line of lines) assert.match(line, /^cart-r2;.*;price_cart(;(?!lookup_price)| )/);
  const [svg, html] = [await exported(page, "SVG"), await exported(page, "Self-contained")];

  await show(page, world, "exported.html", html);
  await shows(breadcrumb(page), /price_cart$/);
  await shows(page.locator(".notice"), "no stacks through lookup_price");
  assert.equal(await control(page, "Search frames").inputValue(), "coupon");
  assert.equal(await control(page, "Group by").inputValue(), "pod");

  await show(page, world, "exported.svg", svg);
  assert.match((await page.locator("#matched").textContent()) ?? "", /^Matched: (9\d|100)\.\d%/);
  assert.match(svg.toString(), /filters: no stacks through lookup_price; zoomed to price_cart/);
  assert.doesNotMatch(svg.toString(), /read_request/);
});

test("a page exported from a file invents no times", async (page, world) => {
  for (const [name, dated] of [
    ["healthy.pb.gz", true],
    ["healthy.folded", false],
  ] as const) {
    await visit(page, world.viewAllUrl, "explore", { from: "" });
    await open(page, name);
    await show(page, world, `${name}.html`, await exported(page, "Self-contained"));
    await control(page, "Flame graph").waitFor();
    assert.equal(await page.locator(".timeline").count(), 0);
    await link(page, "Files").click();
    await settled(page);
    assert.equal(/\d:\d\d/.test(await panel(page, "Files").innerText()), dated);
  }
});
