// node first_sight.js BROWSER URL FUNCTION: opens `brazier view BEFORE AFTER` at 1280 by 800, with
// its defaults, and prints what a person sees. tests/e2e/test_own_code.py judges that.
import { argv, env, stdout } from "node:process";
import type { Page } from "playwright-core";
import { control, firstRow, launch, matched, panel, settled } from "./harness";

/** The labels that are drawn within the window. */
async function labels(page: Page): Promise<string[]> {
  await page.evaluate(() => {
    const canvas = document.querySelector<HTMLCanvasElement>("[aria-label='Flame graph'] canvas");
    const pen = canvas?.getContext("2d");
    if (!canvas || !pen) throw new Error("no graph");
    const drawn = new Set<string>();
    const fill = pen.fillText.bind(pen);
    pen.fillText = (text, x, y) => {
      const { top, bottom } = canvas.getBoundingClientRect();
      if (y > 0 && top + y < Math.min(bottom, innerHeight)) drawn.add(text);
      canvas.dataset.drawn = JSON.stringify([...drawn]);
      fill(text, x, y);
    };
  });
  // A search draws it again.
  for (const text of ["x", ""]) {
    await control(page, "Search frames").fill(text);
    await settled(page);
  }
  const canvas = control(page, "Flame graph").locator("canvas");
  return JSON.parse((await canvas.getAttribute("data-drawn")) ?? "[]") as string[];
}

async function main() {
  const [path, url, name] = argv.slice(2);
  const browser = await launch(path);
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const show = async (view: string, state: Record<string, string>) => {
    await page.goto(`${url}#/${view}?${new URLSearchParams(state).toString()}`);
    await settled(page);
    if (env.UI_SHOTS) await page.screenshot({ path: `${env.UI_SHOTS}/${name}-${view}.png` });
  };
  await show("explore", { capture: "1" });
  const graph = await labels(page);
  const share = await matched(page, name);
  await show("compare", { capture: "2", base_capture: "1" });
  const change = await firstRow(panel(page, "Changes")).innerText();
  await show("table", { capture: "1", frames: "own", match: name });
  await firstRow(panel(page, "Functions")).getByRole("link").click();
  await settled(page);
  if (env.UI_SHOTS) await page.screenshot({ path: `${env.UI_SHOTS}/${name}-lines.png` });
  const lines = await panel(page, "Hot lines").innerText();
  stdout.write(JSON.stringify({ graph, share, change, lines }));
  await browser.close();
}

void main();
