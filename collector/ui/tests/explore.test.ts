import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import {
  boxOf,
  breadcrumb,
  button,
  control,
  drag,
  eventually,
  fileOf,
  firstRow,
  ingest,
  link,
  matched,
  open,
  panel,
  pixel,
  secondsAgo,
  settled,
  shows,
  stateOf,
  test,
  timesOf,
  visit,
  type World,
  zoomTo,
} from "./harness";

const CART = '{workload="cart",revision="r2"}';

function explore(page: Page, { url, recordings }: World, state: object = {}) {
  return visit(page, url, "explore", { query: CART, ...timesOf(recordings.regression), ...state });
}

test("a click zooms, and Back and a reload keep the place", async (page, world) => {
  await explore(page, world);
  await shows(panel(page, "Graph"), /[\d,]+ samples, [\d.]+% whole stacks/);
  const y = await zoomTo(page, "price_cart");
  await shows(page.getByRole("tooltip"), /Native.*shop[^]*Cores[^]*Total[^]*Self/);

  // Of price_cart's two callees this has eight ninths, on the right.
  await control(page, "Flame graph").click({ position: { x: 900, y: y + 20 } });
  await shows(breadcrumb(page), /price_cart\s+validate_coupon$/);
  await page.reload();
  await shows(breadcrumb(page), /validate_coupon$/);
  await page.goBack();
  await shows(breadcrumb(page), /price_cart$/);
  await breadcrumb(page).getByText("all", { exact: true }).click();
  await shows(breadcrumb(page), /^all$/);
});

test("the keyboard walks and zooms the graph", async (page, world) => {
  await explore(page, world);
  await zoomTo(page, "handle_request");
  await page.mouse.move(0, 0);
  await page.keyboard.press("Escape");
  await page.keyboard.press("g");
  for (const [key, name] of [
    ["ArrowDown", "price_cart"],
    ["ArrowRight", "read_request"],
  ]) {
    await page.keyboard.press(key);
    await shows(page.getByRole("tooltip"), name);
  }
  for (const [key, place] of [
    ["Enter", /read_request$/],
    ["Backspace", /handle_request$/],
    ["Escape", /^all$/],
  ] as const) {
    await page.keyboard.press(key);
    await shows(breadcrumb(page), place);
  }
  await page.keyboard.press("3");
  await panel(page, "Functions").waitFor();
});

test("a search gives the matched share, also of what was pruned", async (page, { url }) => {
  for (const nodes of ["", "3"]) {
    await visit(page, url, "explore", { query: '{workload="mixed"}', nodes });
    assert.equal(await matched(page, "^vfs_|nothing"), 10);
    // A stack counts once, however many of its frames match.
    assert.equal(await matched(page, "main|encode"), 100);
  }
});

test("a pasted name is found as it stands", async (page, world) => {
  await ingest(world, fileOf(world, "odd.folded"), "odd", secondsAgo(60));
  const query = '{service_name="odd"}';
  const shares = {
    "operator[]": 10,
    "operator()": 20,
    "reloadConfig (gateway.js)": 30,
    "[unknown]": 40,
  };
  for (const nodes of ["", "2"]) {
    await visit(page, world.url, "explore", { query, nodes });
    for (const [name, share] of Object.entries(shares))
      assert.equal(await matched(page, name), share, name);
  }
  await link(page, "Table").click();
  for (const name of Object.keys(shares)) {
    await control(page, "Filter functions").fill(name);
    await settled(page);
    await shows(panel(page, "Functions"), /\b1 function\b/);
    await shows(firstRow(panel(page, "Functions")), name);
  }
});

test("a bare name is a pod's, a time of day is today's, and errors name the control", async (page, world) => {
  await visit(page, world.url, "explore");
  for (const [text, query] of [
    ["cart-r2", '{pod="cart-r2"}'],
    ["shop/cart-r1", '{namespace="shop",pod="cart-r1"}'],
  ]) {
    await control(page, "Selector").fill(text);
    await page.keyboard.press("Enter");
    await eventually(() => assert.equal(stateOf(page).get("query"), query));
  }
  await button(page, "Time range").click();
  await page.getByLabel("From").fill("2026-02-30");
  assert.ok(await button(page, "Apply").isDisabled());
  const from = 60 * Math.floor(secondsAgo(7200) / 60);
  await page.getByLabel("From").fill(new Date(from * 1000).toTimeString().slice(0, 5));
  await button(page, "Apply").click();
  assert.equal(stateOf(page).get("from"), String(from));

  for (const url of [world.url, pathToFileURL(world.pages.both).href]) {
    await visit(page, url, "explore", { ignore: "(" });
    await shows(
      panel(page, "Graph").getByRole("alert"),
      "Filters, “Leave out stacks through”: bad",
    );
  }
});

test("zooming fetches the detail that was pruned", async (page, { url }) => {
  await visit(page, url, "explore", { query: '{workload="mixed"}', nodes: "4" });
  // The four nodes are all, main and the two of json.
  await control(page, "Search frames").fill("^flush$");
  await control(page, "Search frames").press("Enter");
  await settled(page);
  await shows(breadcrumb(page), /^all$/);

  await zoomTo(page, "main");
  await page.mouse.move(0, 0);
  for (const key of ["ArrowDown", "ArrowLeft", "Enter"])
    await control(page, "Flame graph").press(key);
  await shows(breadcrumb(page), /flush$/);
  await eventually(async () => {
    await page.keyboard.press("ArrowDown");
    // The detail's arrival closes the tooltip, so this must press again rather than wait for it.
    assert.match((await page.getByRole("tooltip").allInnerTexts()).join(), /vfs_write/);
  });
});

test("frames are coloured by kind or by package, in an icicle or a flame", async (page, {
  url,
}) => {
  await visit(page, url, "explore", { query: '{workload="mixed"}' });
  await shows(control(page, "Legend"), /Native\s+Inlined\s+Kernel/);
  const canvas = control(page, "Flame graph").locator("canvas");
  const y = await zoomTo(page, "vfs_write");
  const [kernel, native] = [await pixel(canvas, 600, y), await pixel(canvas, 600, y - 38)];
  assert.ok(kernel[2] > kernel[0] && native[0] > native[2], "blue under orange");

  await control(page, "Colour by").selectOption("package");
  await shows(control(page, "Legend"), /json[^]*kernel/);

  const { height } = await boxOf(canvas);
  assert.equal((await pixel(canvas, 600, height - 10))[3], 0);
  await button(page, "Flame").click();
  await eventually(async () => assert.ok((await pixel(canvas, 600, height - 10))[3] > 0));
  assert.equal((await pixel(canvas, 600, 10))[3], 0);
});

test("the graph can be grouped, inverted and filtered", async (page, world) => {
  await explore(page, world);
  const widestUnderRoot = async (name: string) => {
    await settled(page);
    await control(page, "Flame graph").focus();
    await page.keyboard.press("ArrowDown");
    await shows(page.getByRole("tooltip"), name);
    await control(page, "Flame graph").blur();
  };
  await control(page, "Group by").selectOption("thread");
  await widestUnderRoot("worker");
  await control(page, "Group by").selectOption("pod");
  await widestUnderRoot("cart-r2");
  await control(page, "Group by").selectOption("");
  await button(page, "Invert").click();
  await widestUnderRoot("validate_coupon");
  await button(page, "Invert").click();

  await zoomTo(page, "price_cart");
  await link(page, "Hide frame").click();
  assert.equal(await matched(page, "price_cart"), 0);
  assert.ok((await matched(page, "validate_coupon")) > 30);
  await button(page, "Filters").click();
  await page.getByLabel("Only stacks through").fill("parse_json");
  await page.keyboard.press("Enter");
  assert.equal(await matched(page, "read_request"), 100);
});

test("the selector completes names and values", async (page, { url }) => {
  await visit(page, url, "explore");
  await page.keyboard.press("s");
  await page.keyboard.type("workl");
  await shows(page.getByRole("listbox"), /^workload$/);
  await page.keyboard.press("Tab");
  await shows(page.getByRole("listbox"), /cart\s+mixed\s+search/);
  await page.getByRole("option", { name: "cart" }).click();
  await eventually(() => assert.equal(stateOf(page).get("query"), '{workload="cart"}'));

  // The matchers before it narrow the choices.
  await page.keyboard.type(',pod="');
  await shows(page.getByRole("listbox"), /^cart-r1\s+cart-r2$/);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  assert.equal(stateOf(page).get("query"), '{workload="cart",pod="cart-r1"}');
});

test("a bad selector shows its error in place", async (page, world) => {
  await explore(page, world);
  await control(page, "Selector").fill('{pod=~"("}');
  await page.keyboard.press("Enter");
  await shows(page.locator(".refusal"), /regular expression/);
  assert.equal(await control(page, "Selector").getAttribute("aria-invalid"), "true");
  assert.equal(await page.getByRole("alert").count(), 1);
  await page.goBack();
  await control(page, "Flame graph").waitFor();
  assert.equal(await control(page, "Selector").inputValue(), CART);
});

test("dragging over the timeline picks a range", async (page, world) => {
  const { from } = timesOf(world.recordings.regression);
  await explore(page, world, { from: from - 40, until: from + 40 });
  await drag(page.locator(".over"), [0.25, 0.5], [0.375, 0.5]);
  await shows(panel(page, "Graph"), "No samples");
  assert.deepEqual(
    [stateOf(page).get("from"), stateOf(page).get("until")],
    [from - 20, from - 10].map(String),
  );

  await button(page, "Time range").click();
  await button(page, "Last hour").click();
  await control(page, "Flame graph").waitFor();
  assert.equal(stateOf(page).get("from"), "now-1h");
});

test("a refresh during a drag over the timeline changes neither it nor later clicks", async (page, {
  url,
}) => {
  await visit(page, url, "explore", { query: '{node="node-a"}', from: "now-1m", live: "1" });
  const { x, y, width, height } = await boxOf(page.locator(".over"));
  const timeAt = async (part: number) => {
    await page.mouse.move(x + part * width, y + height / 2, { steps: 2 });
    await settled(page);
    return Date.parse(await page.getByRole("tooltip").locator(".muted").innerText()) / 1000;
  };
  await timeAt(0.21);
  await page.mouse.down();
  const from = await timeAt(0.21);
  await page.waitForResponse(/\/timeline\?/);
  await page.waitForResponse(/\/timeline\?/);
  assert.equal(await timeAt(0.21), from);
  await timeAt(0.71);
  await page.mouse.up();
  await settled(page);
  // The tooltip gives the start of a step, and the range its nearest second.
  const picked = ["from", "until"].map((end) => Number(stateOf(page).get(end)));
  assert.deepEqual(picked, [from + 1, from + 31]);

  await button(page, "Time range").click();
  await button(page, "Last hour").click();
  await page.locator("h1").click();
  await page.locator(".over").click();
  assert.equal(stateOf(page).get("from"), "now-1h");
});

test("an event that was not collected says how to turn it on", async (page, world) => {
  await explore(page, world);
  await control(page, "Event").selectOption("page-faults");
  await shows(
    page.locator("main"),
    /page-faults was not collected[^]*brazier record -e page-faults/,
  );
  await link(page, "Show cpu").click();
  await control(page, "Flame graph").waitFor();
});

test("a graph gives the reasons for its incomplete stacks", async (page, { url }) => {
  await visit(page, url, "explore", { query: '{workload="mixed"}' });
  await button(page, "1,000 samples, 80.0% whole stacks").click();
  await shows(page.locator(".popover"), /no frame information\s+15.0%\s+too deep\s+5.0%/);
});

test("the table sorts, and shows a function's callers, callees and trend", async (page, world) => {
  await visit(page, world.url, "table", { query: CART });
  const [functions, details] = [panel(page, "Functions"), panel(page, "Function")];
  await shows(firstRow(functions), "validate_coupon");
  await button(page, "Total").click();
  await shows(functions.locator("tbody"), /handle_request[^]*price_cart[^]*validate_coupon/);

  await control(page, "Filter functions").fill("^price");
  await shows(functions, /\b1 function\b/);
  await link(page, "price_cart").click();
  await shows(details, /^price_cart[^]*Trend[^]*Where it runs\s+cart\s+100%/);
  await settled(page);
  for (const [side, key, name] of [
    ["Callers", "ArrowUp", "handle_request"],
    ["Callees", "ArrowDown", "validate_coupon"],
  ]) {
    await control(page, side).press(key);
    await shows(page.getByRole("tooltip"), name);
    await control(page, side).blur();
  }
});

test("a function's hot line is listed, and its file is in the tooltip", async (page, { url }) => {
  const source = readFileSync("tests/workloads/shop.c", "utf8").split("\n");
  const line = source.findIndex((text) => text.includes("regression ? ")) + 1;
  await visit(page, url, "table", { query: CART, function: "validate_coupon" });
  await shows(firstRow(panel(page, "Hot lines")), `shop.c:${line}`);
  await link(page, "Show in the flame graph").click();
  await zoomTo(page, "validate_coupon");
  await shows(page.getByRole("tooltip"), /workloads\/shop\.c:\d+/);
});

test("the callers that a deep graph shares are folded", async (page, { url }) => {
  await visit(page, url, "explore", { query: '{service_name="deep"}' });
  const graph = control(page, "Flame graph");
  const overflows = () => graph.evaluate((element) => element.scrollHeight > element.clientHeight);
  assert.equal(await overflows(), false);
  await button(page, "Unfold 57 shared frames").click();
  await eventually(async () => assert.ok(await overflows()));
  await zoomTo(page, "left");
});

test("what was asked for is never folded", async (page, { url, viewAllUrl }) => {
  const query = '{service_name="deep"}';
  const rowHeight = async (graph: string, key: string) => {
    await control(page, graph).press(key);
    return (await boxOf(control(page, graph).locator(".outline"))).height;
  };
  await visit(page, url, "table", { query, function: "left" });
  assert.equal(await rowHeight("Callers", "ArrowUp"), 18);
  await shows(page.getByRole("tooltip"), "caller59");

  await visit(page, url, "explore", { query });
  await zoomTo(page, "caller20");
  await page.mouse.move(0, 0);
  assert.equal(await rowHeight("Flame graph", "ArrowDown"), 18);
  await shows(page.getByRole("tooltip"), "caller21");

  // Node runs a script under some thirty frames of its own.
  await visit(page, viewAllUrl, "table", { from: "", frames: "all" });
  await open(page, "called.data");
  await control(page, "Filter functions").fill("price (inlined.js)");
  await shows(panel(page, "Function"), /^price \(workloads\/node\/inlined.js\)/);
  await settled(page);
  assert.equal(await rowHeight("Callers", "ArrowUp"), 18);
  await shows(page.getByRole("tooltip"), "total (workloads/node/inlined.js)");
});

test("the table's columns mean the same in any order, and Tab leaves it", async (page, world) => {
  await visit(page, world.url, "table", { query: CART, ...timesOf(world.recordings.regression) });
  const rows = async () => (await panel(page, "Functions").locator("tr").allInnerTexts()).sort();
  const bySelf = await rows();
  await button(page, "Total").click();
  await settled(page);
  assert.deepEqual(await rows(), bySelf);

  const focused = page.locator(":focus");
  const names = await panel(page, "Functions").locator("a.name").allInnerTexts();
  await button(page, "Total").focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("ArrowDown");
  await shows(focused, names[1]);
  await page.keyboard.press("Tab");
  await shows(focused, "whole stacks");
});
