import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import {
  button,
  changeOf,
  control,
  drop,
  eventually,
  fileOf,
  firstRow,
  ingest,
  link,
  open,
  panel,
  secondsAgo,
  settled,
  shows,
  stateOf,
  test,
  timesOf,
  visit,
  type World,
} from "./harness";

/** Runs `check` on the two files, in `brazier view` and in a self-contained page. */
async function compareFiles(page: Page, world: World, files: string[], check: () => Promise<void>) {
  for (const url of [world.viewAllUrl, pathToFileURL(world.pages.all).href]) {
    await visit(page, url, "compare", { from: "" });
    await open(page, files[1], "After source");
    await open(page, files[0], "Before source");
    await check();
  }
}

test("Compare finds the planted CPU regression in three clicks", async (page, { url }) => {
  await visit(page, url, "overview");
  await panel(page, "Usage").getByRole("link", { name: "cart" }).click();
  await page.getByRole("link", { name: "Compare" }).click();
  await button(page, "Previous revision").click();
  await shows(firstRow(panel(page, "Changes")), /^validate_coupon[^]*\+0\.\d+$/);
  assert.match(stateOf(page).get("base_query") ?? "", /revision="r1"/);
  assert.match(stateOf(page).get("query") ?? "", /revision="r2"/);

  assert.equal(await changeOf(page, "validate_coupon"), "orange");
  await shows(page.getByRole("tooltip"), /Total before[^]*Total after/);

  await button(page, "Swap the sides").click();
  await shows(firstRow(panel(page, "Changes")), /^validate_coupon[^]*−0\.\d+$/);
  assert.equal(await changeOf(page, "validate_coupon"), "blue");
});

test("Compare takes two ranges, and ranks by cores", async (page, { url, recordings }) => {
  const { healthy, regression } = recordings;
  await visit(page, url, "compare", {
    query: '{workload="cart"}',
    ...timesOf(regression),
    base_from: healthy.from,
    base_until: healthy.until,
  });
  await button(page, "Cores").click();
  await shows(firstRow(panel(page, "Changes")), /^validate_coupon[^]*\+0\.\d+$/);
  await firstRow(panel(page, "Changes")).getByRole("link").click();
  await shows(control(page, "Matched"), /^[4-7]\d\.\d% matched/);
});

test("Compare finds no change between equal sides", async (page, { url }) => {
  const query = '{workload="cart"}';
  await visit(page, url, "compare", { query, base_query: query });
  await shows(panel(page, "Changes"), "Nothing changed beyond sampling noise");
  await button(page, "The day before").click();
  await shows(panel(page, "Changes"), "The Before side has no samples");
});

test("Compare finds the planted lock wait", async (page, { url }) => {
  await visit(page, url, "compare", { query: '{workload="stock"}', event: "off-cpu" });
  await button(page, "Previous revision").click();
  await shows(firstRow(panel(page, "Changes")), /./);
  await button(page, "Share").click();
  await shows(panel(page, "Changes"), /lock_wait[^\n]*\s[^]*\+[\d.]+ pt/);

  assert.equal(await changeOf(page, "reserve_stock"), "orange");

  // Both sides say what their time was spent on.
  await shows(control(page, "Time by reason").last(), /on lock \d/);
});

test("with few samples the graph and the list agree, and say what could be missed", async (page, world) => {
  const { healthy, regression } = world.recordings;
  const start = secondsAgo(7200);
  await ingest(world, fileOf(world, "healthy.data"), "few", start);
  await ingest(world, fileOf(world, "regression.data"), "few", start + 600);
  const base = { base_from: start, base_until: start + Math.ceil(healthy.until - healthy.from) };
  const verdicts = new Set();
  // From a handful of the regression's samples to all of them.
  for (const share of [0.005, 0.01, 0.02, 0.04, 1]) {
    const [from, length] = [start + 600, share * (regression.until - regression.from)];
    const until = from + Math.max(length, 0.02);
    await visit(page, world.url, "compare", {
      query: '{service_name="few"}',
      ...base,
      from,
      until,
      rank: "share",
    });
    if ((await panel(page, "Changes").innerText()).includes("has no samples")) continue;
    const listed = (await link(page, "validate_coupon").count()) > 0;
    assert.equal(await changeOf(page, "validate_coupon"), listed ? "orange" : "grey");
    verdicts.add(listed);
  }
  assert.ok(verdicts.has(true));

  const until = start + 1;
  await visit(page, world.url, "compare", {
    query: '{service_name="few"}',
    ...base,
    from: start,
    until,
    rank: "share",
  });
  await shows(
    panel(page, "Changes"),
    /Nothing changed[^]*a change of up to about [\d.]+ pt can go unseen/,
  );
  await link(page, "Capture more samples").click();
  assert.equal(await control(page, "Selector").inputValue(), '{service_name="few"}');
});

test("a heap that grew is ranked by bytes", async (page, world) => {
  await compareFiles(page, world, ["small.pb.gz", "large.pb.gz"], async () => {
    await shows(
      firstRow(panel(page, "Changes")),
      /^main\.openSessions\s+0 B\s+193 MiB\s+\+193 MiB/,
    );
    await shows(control(page, "Before total"), /^6(\.\d+)? MiB/);
    await shows(control(page, "After total"), /^(199|200) MiB/);
    assert.doesNotMatch(await page.locator("main").innerText(), /noise|\d samples/);
    assert.equal(await changeOf(page, "main.openSessions"), "orange");
    assert.equal(await changeOf(page, "main.fillCache"), "grey");
  });
});

test("Previous revision keeps to the pod's own workload, and can be left", async (page, {
  url,
}) => {
  await visit(page, url, "compare", { query: '{pod="search-r1"}' });
  await button(page, "Previous revision").click();
  await shows(page.locator(".toast"), "Nothing selected had two revisions");
  assert.equal(stateOf(page).get("query"), '{pod="search-r1"}');

  await visit(page, url, "compare", { query: '{pod="cart-r2"}' });
  await button(page, "Previous revision").click();
  await shows(firstRow(panel(page, "Changes")), /^validate_coupon/);
  await button(page, "Previous period").click();
  await settled(page);
  assert.equal(
    await control(page, "Before selector").inputValue(),
    '{namespace="shop",workload="cart"}',
  );
  await shows(panel(page, "Before"), /\d samples, /);
});

test("after a rollback, the current revision starts where the other ended", async (page, world) => {
  const start = secondsAgo(3 * 3600);
  for (let minute = 0; minute < 30; minute++) {
    const labels = `namespace=undo,workload=undo,revision=${minute >= 10 && minute < 20 ? "b" : "a"}`;
    await ingest(world, Buffer.from("main;charge 6000\n"), `undo{${labels}}`, start + 60 * minute);
  }
  await visit(page, world.url, "compare", { query: '{workload="undo"}' });
  await button(page, "Previous revision").click();
  await eventually(() => {
    assert.match(stateOf(page).get("query") ?? "", /revision="a"/);
    assert.ok(Number(stateOf(page).get("from")) > start + 19 * 60);
  });

  // Its one second has all of a minute's samples, and a part of that second cannot have more.
  const part = { from: String(start), until: String(start + 0.2), query: '{workload="undo"}' };
  await visit(page, world.url, "overview", part);
  await shows(page.locator("main"), /Average\s+60\b/);
});

test("of two files that are dropped, the first is set against the second", async (page, world) => {
  for (let pair = 0; pair < 4; pair++) {
    await visit(page, world.url, "explore");
    await drop(page, { [`old${pair}`]: "main;a 5\n", [`new${pair}`]: "main;b 5\n" });
    await shows(panel(page, "Graph"), "5 samples");
    await link(page, "Compare").click();
    await shows(control(page, "Before source").locator(":checked"), `old${pair}`);
    await shows(control(page, "After source").locator(":checked"), `new${pair}`);
  }
});

test("a function that became inlined is still one function", async (page, world) => {
  await compareFiles(page, world, ["called.data", "inlined.data"], async () => {
    await changeOf(page, "price (workloads/node/inlined.js)");
    // Most of each side's time is under it, in this one frame.
    await shows(
      page.getByRole("tooltip"),
      /Total before\s+[3-9]\d\.\d%[^]*Total after\s+[3-9]\d\.\d%/,
    );
  });
});

test("when use doubles, what is unchanged stays grey, on one scale", async (page, world) => {
  const start = secondsAgo(3 * 3600);
  await ingest(world, fileOf(world, "healthy.data"), "doubled", start);
  await ingest(world, fileOf(world, "regression.data"), "doubled", start + 300);
  await visit(page, world.url, "compare", {
    query: '{service_name="doubled"}',
    from: start + 150,
    until: start + 450,
  });
  assert.equal(await button(page, "Cores").getAttribute("aria-pressed"), "true");
  assert.equal(await changeOf(page, "validate_coupon"), "orange");
  assert.equal(await changeOf(page, "read_request"), "grey");
  await shows(control(page, "Before total"), "0.001 cores");
  await shows(control(page, "After total"), "0.003 cores");

  // With one scale, the two axes are the same picture.
  const axis = (side: string) =>
    panel(page, side)
      .locator("canvas")
      .evaluate((canvas: HTMLCanvasElement) =>
        canvas.getContext("2d")?.getImageData(0, 0, 50, 20).data.join(),
      );
  assert.equal(await axis("Before"), await axis("After"));

  await shows(panel(page, "Before").getByRole("status").last(), /Samples cover only.*too low/);
  await panel(page, "Before").getByRole("button", { name: "Trim the range" }).click();
  await eventually(() => assert.ok(Math.abs(Number(stateOf(page).get("base_from")) - start) <= 2));
});

test("Compare sets the first of two files against the second", async (page, world) => {
  for (const url of [world.viewUrl, pathToFileURL(world.pages.both).href]) {
    await visit(page, url, "");
    await link(page, "Compare").click();
    await shows(firstRow(panel(page, "Changes")), /^validate_coupon[^]*\+[\d.]+ pt/);
    await shows(control(page, "Before source").locator(":checked"), "healthy.data");
  }
});

test("files compare whatever they call CPU time, and others say why not", async (page, world) => {
  for (const before of ["perf.txt", "healthy.folded"]) {
    await compareFiles(page, world, [before, "regression.data"], () =>
      shows(panel(page, "Changes"), /validate_coupon\s+[\d.]+%\s+[\d.]+%\s+\+[\d.]+ pt/),
    );
  }
  await compareFiles(page, world, ["small.pb.gz", "regression.data"], () =>
    shows(page.locator("main"), /The Before side has no cpu\s+It has only alloc_objects/),
  );
});
