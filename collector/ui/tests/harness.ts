// What the browser tests share. tests/e2e/test_ui.py starts the servers and runs each test by name.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, firefox, type Locator, type Page } from "playwright-core";
import { exactly } from "../src/data/selector";

export interface Times {
  from: number;
  until: number;
}

/** What test_ui.py has set up. */
export interface World {
  /** A collector with the recordings below, and an agent that samples one container. */
  url: string;
  /** An empty collector that wants tokens, and its gRPC port. */
  guarded: { url: string; port: number; token: string; agentToken: string };
  /** A collector whose agents are `fine`, `shaky`, `lossy` and `gone`. */
  troubled: { url: string; pid: number };
  /** A collector whose one container has been killed for memory. */
  killedUrl: string;
  /** Holds the files of tests/rigs/ui_files.py. */
  folder: string;
  /** `brazier view` on ALL_FILES, which are also in the page `all`. */
  viewAllUrl: string;
  /** `brazier view` on the files `healthy` and `regression`. */
  viewUrl: string;
  /** Of 1,000 threads, most of which wait for work. */
  poolUrl: string;
  /** The same two in a self-contained page, and others with the stall and with `hostileName`. */
  pages: Record<"pool" | "both" | "all" | "stall" | "hostile", string>;
  /** Recordings of tests/workloads/shop.c, by fault. */
  recordings: Record<"healthy" | "regression" | "stall", Times & { path: string }>;
  containerId: string;
  hostileName: string;
}

export type Test = (page: Page, world: World) => Promise<void> | void;

export const tests = new Map<string, Test>();
export const test = (name: string, body: Test) => void tests.set(name, body);

/** Only ends a failing test. */
export const PATIENCE = 12_000;

/** Where the browser saves files. */
let downloadsPath = "";

export function launch(executablePath: string, downloads?: string) {
  downloadsPath = downloads ?? "";
  const paths = { executablePath, downloadsPath: downloads };
  if (executablePath.includes("firefox")) {
    // This channel drives an unpatched Firefox. All but loopback goes to a proxy that is not there.
    const firefoxUserPrefs = {
      "network.proxy.type": 1,
      "network.proxy.http": "127.0.0.1",
      "network.proxy.http_port": 1,
      "network.proxy.ssl": "127.0.0.1",
      "network.proxy.ssl_port": 1,
    };
    return firefox.launch({ ...paths, channel: "moz-firefox", firefoxUserPrefs });
  }
  return chromium.launch({ ...paths, args: ["--disable-gpu", "--disable-quic"] });
}

export async function eventually(check: () => Promise<void> | void) {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}

/** Waits until the element's text matches. */
export async function shows(element: Locator, expected: RegExp | string) {
  await eventually(async () => {
    const text = await element.innerText();
    const found = typeof expected === "string" ? text.includes(expected) : expected.test(text);
    assert.ok(found, `${JSON.stringify(text)} lacks ${String(expected)}`);
  });
}

/** Waits until nothing is loading, and that has been drawn. */
export async function settled(page: Page) {
  const isQuiet = async () => {
    // An answer may lead to the next question, a frame later.
    for (let frame = 0; frame < 3; frame++) {
      await new Promise(requestAnimationFrame);
      if (!document.querySelector("main") || document.querySelector("[aria-busy=true]"))
        return false;
    }
    return true;
  };
  await eventually(async () => assert.ok(await page.evaluate(isQuiet), "still loading"));
}

export async function visit(page: Page, url: string, view: string, state: object = {}) {
  // On a slow machine, the recordings could leave a collector's usual 15 minutes.
  const recent: object = url.startsWith("http") && view ? { from: "now-1h" } : {};
  await page.goto(`${url}#/${view}?${new URLSearchParams({ ...recent, ...state }).toString()}`);
  await settled(page);
}

/** Opens one of several files, by name. */
export async function open(page: Page, name: string, label = "Source") {
  const option = control(page, label).locator("option", { hasText: new RegExp(`^${name} `) });
  await control(page, label).selectOption(await option.getAttribute("value"));
  await settled(page);
}

export const fileOf = ({ folder }: World, name: string) => readFileSync(join(folder, name));

/** Adds a file to the continuous profile, as if it had been taken at `from`. */
export async function ingest({ url }: World, body: Buffer, name: string, from: number) {
  const query = new URLSearchParams({ name, from: String(from) }).toString();
  const answer = await fetch(`${url}ingest?${query}`, {
    method: "POST",
    body: new Uint8Array(body),
  });
  assert.ok(answer.ok, await answer.text());
}

export const secondsAgo = (seconds: number) => Math.floor(Date.now() / 1000) - seconds;

export const stateOf = (page: Page) => new URLSearchParams(page.url().replace(/^[^#]*#[^?]*/, ""));

export const timesOf = ({ from, until }: Times) => ({
  from: Math.floor(from),
  until: Math.ceil(until),
});

export const panel = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const link = (page: Page, name: string) => page.getByRole("link", { name, exact: true });
export const control = (page: Page, name: string) => page.getByLabel(name, { exact: true });
export const firstRow = (within: Locator) => within.locator("tbody tr").first();
export const breadcrumb = (page: Page) => page.getByRole("navigation", { name: "Zoom" });

export async function boxOf(element: Locator) {
  const box = await element.boundingBox();
  assert.ok(box);
  return box;
}

/** Drags between two places, given as fractions of the element's width and height. */
export async function drag(element: Locator, from: [number, number], to: [number, number]) {
  const { x, y, width, height } = await boxOf(element);
  const { mouse } = element.page();
  await mouse.move(x + from[0] * width, y + from[1] * height);
  await mouse.down();
  await mouse.move(x + to[0] * width, y + to[1] * height, { steps: 4 });
  await mouse.up();
}

/** The percentage of the graph that a search matches. */
export async function matched(page: Page, pattern: string): Promise<number> {
  await control(page, "Search frames").fill(pattern);
  await settled(page);
  await shows(control(page, "Matched"), /^<?[\d.]+% matched$/);
  return parseFloat((await control(page, "Matched").innerText()).replace("<", ""));
}

/** Red, green, blue and alpha at a place in CSS pixels. */
export function pixel(canvas: Locator, x: number, y: number) {
  return canvas.evaluate(
    (element: HTMLCanvasElement, [x, y]) => [
      ...(element.getContext("2d")?.getImageData(x, y, 1, 1).data ?? []),
    ],
    [x, y],
  );
}

/** Zooms to the heaviest match, and gives the y of its row on the canvas. The pointer stays on it. */
export async function zoomTo(page: Page, name: string): Promise<number> {
  await control(page, "Search frames").fill(exactly(name));
  await settled(page);
  await control(page, "Search frames").press("Enter");
  const zoomed = breadcrumb(page).locator("[aria-current]");
  await eventually(async () => assert.equal(await zoomed.getAttribute("title"), name));
  await control(page, "Search frames").fill("");
  await settled(page);
  const graph = control(page, "Flame graph");
  // The zoomed frame has no neighbour, so this only outlines it.
  await graph.press("ArrowLeft");
  const y = (await boxOf(graph.locator(".outline"))).y - (await boxOf(graph)).y + 9;
  await graph.blur();
  // Firefox sends no event for a move to where the pointer already is.
  await page.mouse.move(0, 0);
  await graph.hover({ position: { x: 300, y } });
  await shows(page.getByRole("tooltip"), name);
  return y;
}

/** The colour of the heaviest frame of a name in a differential graph. */
export async function changeOf(page: Page, name: string) {
  const canvas = control(page, "Flame graph").locator("canvas");
  const [red, , blue] = await pixel(canvas, 300, await zoomTo(page, name));
  return red > blue + 50
    ? "orange"
    : blue > red + 50
      ? "blue"
      : Math.abs(red - blue) < 12
        ? "grey"
        : "faint";
}

/** Drops files on the page, all at once. */
export async function drop(page: Page, files: Record<string, Buffer | string>) {
  const contents = Object.entries(files).map(([name, body]) => [
    name,
    Buffer.from(body).toString("base64"),
  ]);
  await page.evaluate((contents) => {
    const dataTransfer = new DataTransfer();
    for (const [name, base64] of contents) {
      dataTransfer.items.add(
        new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], name),
      );
    }
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
  }, contents);
}

/** Watches the folder, since Playwright does not tell of what Firefox saves from a blob. */
export async function exported(page: Page, format: string) {
  const earlier = readdirSync(downloadsPath);
  await button(page, "Export").click();
  await page.getByRole("button", { name: format }).click();
  let content = Buffer.alloc(0);
  await eventually(() => {
    const names = readdirSync(downloadsPath).filter((name) => !earlier.includes(name));
    assert.ok(names.length === 1 && !/\.(part|crdownload)$/.test(names[0]), "nothing was saved");
    content = readFileSync(join(downloadsPath, names[0]));
    assert.ok(content.length > 0, "the saved file is empty");
  });
  return content;
}
