// node look.js BROWSER URL SIGHTS: SIGHTS is a list of [view, state, element], in JSON. Prints the
// list of what those elements say. tests/e2e/test_requests.py judges that.
import { argv, env, stdout } from "node:process";
import { launch, visit } from "./harness";

async function main() {
  const [path, url, sights] = argv.slice(2);
  const browser = await launch(path);
  const texts: string[] = [];
  for (const [view, state, element] of JSON.parse(sights) as [string, object, string][]) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    await visit(page, url, view, state);
    texts.push(await page.locator(element).first().innerText());
    if (env.UI_SHOTS)
      await page.screenshot({ path: `${env.UI_SHOTS}/${texts.length}-${view}.png` });
    await page.close();
  }
  stdout.write(JSON.stringify(texts));
  await browser.close();
}

void main();
