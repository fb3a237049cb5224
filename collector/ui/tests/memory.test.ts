import assert from "node:assert/strict";
import { control, link, matched, panel, settled, shows, test, visit } from "./harness";

test("an OOM kill is marked under its limit, and leads to its request", async (page, world) => {
  await visit(page, world.killedUrl, "explore");
  const memory = panel(page, "Memory");
  await shows(memory, /The dashed line is the limit/);
  await memory.getByRole("link", { name: /OOM kill: spike/ }).click();
  await shows(page.getByRole("note"), /limit of 200.0 MiB. In use: [^]*What a spike was/);
  await settled(page);
  assert.ok((await matched(page, "export_all")) > 70);
  await shows(panel(page, "Findings"), /Out of memory: spike [^]* export_all.* took/);

  await link(page, "Table").click();
  await shows(page.getByRole("row").filter({ hasText: "export_all" }), /1\d\d MiB/);
  await control(page, "Event").selectOption("memory_used");
  await shows(page.getByRole("row").filter({ hasText: "[anonymous]" }), /(1\d\d|200) MiB/);

  await link(page, "Captures").click();
  await shows(panel(page, "Captures"), /OOM kill: spike \(PID \d+\) was killed/);
});

test("Overview flags a container that has a finding, and leads to its proof", async (page, world) => {
  await visit(page, world.killedUrl, "overview");
  await panel(page, "Usage").getByRole("link", { name: "oom-kill" }).click();
  await shows(page.getByRole("note"), /OOM kill: spike/);
  await settled(page);
  assert.ok((await matched(page, "export_all")) > 70);
});
