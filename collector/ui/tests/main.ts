// node main.js BROWSER WORLD: runs the test named on each line of input in one browser, and
// answers with a line of JSON: null, or what failed.
import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { argv, stdin, stdout } from "node:process";
import { createInterface } from "node:readline";
import type { Browser } from "playwright-core";
import { launch, PATIENCE, tests, type World } from "./harness";
import "./captures.test";
import "./compare.test";
import "./empty.test";
import "./engines.test";
import "./explore.test";
import "./export.test";
import "./files.test";
import "./fleet.test";
import "./heatmap.test";
import "./logic.test";
import "./looks.test";
import "./memory.test";
import "./shell.test";
import "./threads.test";

// Every test also shows that the page throws nothing, keeps to its policy, and asks no other host.
async function run(browser: Browser, name: string, world: World) {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
  });
  context.setDefaultTimeout(PATIENCE);
  const faults: string[] = [];
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    const text = message.text();
    if (message.type() === "error" && !text.startsWith("Failed to load")) faults.push(text);
  });
  page.on("request", (request) => {
    if (!/^(file:|data:|blob:|http:\/\/127\.)/.test(request.url())) faults.push(request.url());
  });
  try {
    const body = tests.get(name);
    assert.ok(body, `there is no test "${name}"`);
    await body(page, world);
    assert.deepEqual(faults, []);
    return null;
  } catch (error) {
    const text = await page.locator("body").innerText().catch(String);
    return [error instanceof Error ? error.stack : error, ...faults, page.url(), text].join("\n");
  } finally {
    await context.close();
  }
}

async function main() {
  const world = JSON.parse(argv[3]) as World;
  const browser = await launch(argv[2], mkdtempSync(join(world.folder, "downloads-")));
  for await (const name of createInterface({ input: stdin })) {
    stdout.write(`${JSON.stringify(await run(browser, name, world))}\n`);
  }
  await browser.close();
}

void main();
