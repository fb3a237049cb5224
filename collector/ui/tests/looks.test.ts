import assert from "node:assert/strict";
import { join } from "node:path";
import { env } from "node:process";
import type { Page } from "playwright-core";
import { VIEWS } from "../src/state/url";
import { button, open, settled, test, timesOf, visit, zoomTo } from "./harness";

const SCREENS = [
  [390, 844],
  [1280, 800],
  [1920, 1080],
];

/** What is cut off, or lies outside the window. It runs in the page. */
function faults() {
  const all = (selector: string) =>
    [...document.querySelectorAll<HTMLElement>(selector)].filter((one) => one.offsetWidth > 0);
  const overflowing = all("body, main, nav, .scroll, .panel, .number, .stat, button").filter(
    (one) => one.scrollWidth > one.clientWidth + 1,
  );
  const outside = all("a, button, input, select, .popover").filter((one) => {
    const { left, right } = one.getBoundingClientRect();
    return left < 0 || right > innerWidth;
  });
  const narrow = [
    ...all("a.name").filter((one) => one.offsetWidth < 150),
    ...all(".breadcrumb button span, .qualified > :last-child").filter(
      (one) => one.offsetWidth < Math.min(one.scrollWidth - 1, 100),
    ),
  ];
  return [...overflowing, ...outside, ...narrow].map(
    (one) => `${one.className}: ${one.innerText.slice(0, 60)}`,
  );
}

/** The page's faults on each screen. UI_SHOTS names a folder for pictures, in both themes. */
async function misfits(page: Page, name: string) {
  const found = [];
  for (const [width, height] of SCREENS) {
    await page.setViewportSize({ width, height });
    await settled(page);
    for (const colorScheme of env.UI_SHOTS ? (["dark", "light"] as const) : []) {
      await page.emulateMedia({ colorScheme });
      await settled(page);
      await page.screenshot({
        path: join(env.UI_SHOTS ?? "", `${name}-${width}-${colorScheme}.png`),
      });
    }
    found.push(...(await page.evaluate(faults)).map((fault) => `${name} at ${width}, ${fault}`));
  }
  return found;
}

test("every view fits a phone, a laptop and a large screen", async (page, { url, recordings }) => {
  const { healthy, regression, stall } = recordings;
  const states: Partial<Record<string, object>> = {
    overview: { from: Math.floor(regression.from), until: Math.ceil(stall.until) },
    heatmap: {
      query: '{workload="search"}',
      ...timesOf(stall),
      region: `${Math.ceil(stall.from) + 1}.4-${Math.ceil(stall.from) + 1}.6`,
    },
    compare: {
      query: '{workload="cart"}',
      ...timesOf(regression),
      base_from: healthy.from,
      base_until: healthy.until,
      rank: "share",
    },
  };
  const found = [];
  for (const view of VIEWS) {
    await visit(page, url, view, { from: "now-15m", ...states[view] });
    found.push(...(await misfits(page, view)));
  }
  assert.deepEqual(found, []);
});

test("long names, menus and bad news fit a phone too", async (page, world) => {
  const found: string[] = [];
  const check = async (name: string) => found.push(...(await misfits(page, name)));
  await visit(page, world.viewAllUrl, "compare", { from: "" });
  await open(page, "large.pb.gz", "After source");
  await open(page, "small.pb.gz", "Before source");
  await check("heaps");
  await visit(page, world.viewAllUrl, "table", { from: "" });
  await open(page, "inlined.data");
  await check("node-table");
  await page.getByRole("link", { name: "Explore" }).click();
  await zoomTo(page, "price (workloads/node/inlined.js)");
  await page.mouse.move(0, 0);
  await check("node-zoomed");

  await visit(page, world.troubled.url, "health");
  await check("troubled");
  await visit(page, world.url, "explore", { query: '{namespace="shop",pod="crat-r2"}' });
  await check("empty");
  await visit(page, world.troubled.url, "explore");
  for (const menu of ["Time range", "Filters", "Export"]) {
    await button(page, menu).click();
    await check(menu.replace(" ", "-").toLowerCase());
    await page.keyboard.press("Escape");
  }
  await visit(page, world.guarded.url, "");
  await check("sign-in");
  assert.deepEqual(found, []);
});
