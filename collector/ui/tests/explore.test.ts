import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import {
  boxOf,
  breadcrumb,
  button,
  control,
  drag,
  eventually,
  firstRow,
  link,
  matched,
  panel,
  pixel,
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
  await control(page, "Search frames").fill("(");
  await shows(panel(page, "Graph"), "Not a regular expression");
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
  await drag(page.locator(".u-over"), [0.25, 0.5], [0.375, 0.5]);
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
