import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import {
  boxOf,
  control,
  drop,
  exported,
  fileOf,
  firstRow,
  link,
  matched,
  open,
  panel,
  settled,
  shows,
  stateOf,
  test,
  visit,
} from "./harness";

const titled = (page: Page, text: string | RegExp) =>
  shows(control(page, "Source").locator(":checked"), text);

test("dropped files are shown, and a bad one is refused by name", async (page, world) => {
  await visit(page, world.url, "overview");
  await drop(page, {
    "notes.txt": "These are not stacks.\n",
    "stall.data": fileOf(world, "stall.data"),
  });
  await shows(page.locator(".toast"), "notes.txt: ");
  await control(page, "Source").waitFor();
  assert.ok((await matched(page, "compact_index")) > 0);

  const buffer = Buffer.from("main;a 3\nmain;b 1\n");
  await page.locator("[type=file]").setInputFiles({ name: "two.folded", mimeType: "", buffer });
  await shows(panel(page, "Graph"), "4 samples");
  assert.equal(await matched(page, "^a$"), 75);
});

test("a new file starts without the old one's filters and errors", async (page, { url }) => {
  await visit(page, url, "explore", { focus: "nothing", thread: "none", search: "x" });
  await drop(page, { "notes.txt": "These are not stacks.\n" });
  await shows(page.locator(".toast"), "notes.txt: ");
  await drop(page, { "two.folded": "main;a 3\nmain;b 1\n" });
  await titled(page, "two.folded");
  await shows(panel(page, "Graph"), "4 samples");
  assert.deepEqual([...stateOf(page).keys()], ["capture"]);
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("decimal counts keep their values", async (page, { url }) => {
  await visit(page, url, "explore");
  for (const [b, total] of [
    ["2", "3.5"],
    ["2.5", "4"],
    ["0.125", "1.625"],
  ]) {
    await drop(page, { [`${b}.folded`]: `main;a 1.5\nmain;b ${b}\n` });
    await titled(page, `${b}.folded`);
    await shows(page.locator(".zoom"), new RegExp(`^all\\s+${total}$`));
    assert.equal((await exported(page, "Folded")).toString(), `main;a 1.5\nmain;b ${b}\n`);
  }
});

test("perf's text is read despite a warning, and is given no date", async (page, world) => {
  await visit(page, world.url, "explore");
  await drop(page, { "perf.txt": fileOf(world, "perf.txt") });
  await titled(page, /^perf.txt · cpu-clock$/);
  await shows(page.locator(".notice"), /skipped 1 line.*Warning: Processed/);
  assert.ok((await matched(page, "validate_coupon")) > 0);
  for (const url of [world.viewAllUrl, pathToFileURL(world.pages.all).href]) {
    await visit(page, url, "heatmap", { from: "" });
    await open(page, "perf.txt");
    await shows(page.locator(".across"), /^0 s/);
    await link(page, "Files").click();
    await shows(panel(page, "Files").locator("tr", { hasText: "regression.data" }), /\d\d:\d\d/);
    for (const hasText of ["perf.txt", "mixed.folded"]) {
      assert.doesNotMatch(
        await panel(page, "Files").locator("tr", { hasText }).innerText(),
        /\d:\d\d/,
      );
    }
  }
});

test("Go's heap over some seconds shows what grew and what shrank", async (page, world) => {
  await visit(page, world.url, "table");
  await drop(page, { "delta.pb.gz": fileOf(world, "delta.pb.gz") });
  await shows(page.locator(".notice"), /what shrank is under the event .*inuse_space_decrease/);
  await link(page, "Table").click();
  await shows(firstRow(panel(page, "Functions")), /main\.fillCache[^]*\s8 MiB/);
  await control(page, "Event").selectOption("inuse_space_decrease");
  await shows(firstRow(panel(page, "Functions")), /main\.openSessions[^]*\s193 MiB/);
});

test("a file's timeline averages to the file's own cores", async (page, world) => {
  for (const url of [world.viewAllUrl, pathToFileURL(world.pages.all).href]) {
    await visit(page, url, "explore", { from: "" });
    await open(page, "inlined.data");
    const cores = parseFloat((await page.locator(".zoom").innerText()).split("·")[1]);
    const { x, y, width, height } = await boxOf(page.locator(".over"));
    const places = 20;
    let sum = 0;
    for (let i = 0.5; i < places; i++) {
      await page.mouse.move(x + (i * width) / places, y + height / 2);
      sum += parseFloat(await page.getByRole("tooltip").innerText());
    }
    assert.ok(Math.abs(sum / places / cores - 1) < 0.15, `${sum / places} against ${cores}`);
  }
});

test("a page shows microseconds as time", async (page, { pages }) => {
  await visit(page, pathToFileURL(pages.all).href, "explore");
  await open(page, "micros.pb");
  await shows(page.locator(".zoom"), /^all\s+4 ms$/);
});

/** What the views say of two files, with the second compared against the first. */
async function readViews(page: Page, url: string) {
  const texts = [];
  await visit(page, url, "");
  await open(page, "regression.data");
  texts.push(await matched(page, "price_cart"), await page.locator(".quality").innerText());

  await link(page, "Table").click();
  await shows(firstRow(panel(page, "Functions")), "validate_coupon");
  await settled(page);
  texts.push(await panel(page, "Functions").locator("tbody tr").allInnerTexts());

  await link(page, "Compare").click();
  await shows(firstRow(panel(page, "Changes")), /^validate_coupon[^]*\+/);
  texts.push(await firstRow(panel(page, "Changes")).innerText());
  return texts;
}

test("brazier view and a self-contained page show the same numbers", async (page, world) => {
  const served = await readViews(page, world.viewUrl);
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  assert.deepEqual(await readViews(page, pathToFileURL(world.pages.both).href), served);
  assert.deepEqual(
    requests.filter((url) => url.startsWith("http")),
    [],
  );

  await link(page, "Explore").click();
  assert.match((await exported(page, "Folded")).toString(), /;price_cart;validate_coupon \d+$/m);
  await control(page, "Selector").fill("{pod=");
  await page.keyboard.press("Enter");
  await shows(page.locator(".refusal"), "bad selector");
});

test("hostile names and labels stay text", async (page, { url, pages, hostileName }) => {
  for (const [where, query] of [
    [url, '{service_name="hostile"}'],
    [pathToFileURL(pages.hostile).href, ""],
  ]) {
    await visit(page, where, "explore", { query });
    await control(page, "Flame graph").press("ArrowDown");
    await shows(page.getByRole("tooltip"), hostileName);
    await page.keyboard.press("Enter");
    await link(page, "Callers and callees").click();
    await shows(panel(page, "Function"), hostileName);
    assert.equal(await page.locator("main img, main script").count(), 0);
  }
  await visit(page, url, "overview", { query: '{service_name="hostile"}', by: "pod" });
  await panel(page, "Usage").getByRole("link", { name: hostileName }).click();
  assert.equal(await matched(page, "onerror"), 100);
  assert.equal(await page.locator("main img, main script").count(), 0);
});
