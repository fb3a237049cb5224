// The collector and the self-contained page each have a query engine. One table drives both.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Capture, Frame, Graph, Params, Routes, Sandwich, Summary } from "../src/data/api";
import { unpack } from "../src/data/local/profile";
import { LocalSource } from "../src/data/local/source";
import { test, type World } from "./harness";

type Route = keyof Routes | "folded";

/** For every file. `from` and `until` count from the second in which it starts. */
const CASES: [Route, Params][] = [
  ["events", {}],
  ["labels", {}],
  ["values", { name: "process" }],
  ...[
    {},
    { invert: "true" },
    { group_by: "thread" },
    { group_by: "process,thread", invert: "true" },
    { group_by: "absent" },
    { focus: "price|flush|main\\.", ignore: "lookup" },
    { hide: "incomplete|^_|encode" },
    { hide: "." },
    { frames: "language" },
    { frames: "own", hide: "lookup", focus: "_start|v8::" },
    { thread: "^work" },
    { query: '{process="shop"}' },
  ].flatMap((params): [Route, Params][] => [
    ["tree", params],
    ["folded", { group_by: "none", ...params }],
  ]),
  ["functions", {}],
  ["functions", { sort: "total", match: "(?i)^[A-P]", limit: "5", group_by: "process" }],
  ["sandwich", { function: "price_cart" }],
  ["sandwich", { function: "price (inlined.js)" }],
  ["sandwich", { function: "json::encode" }],
];

const TIMED_CASES: [Route, Params][] = [
  ["timeline", {}],
  ["timeline", { focus: "price", subsecond: "200-700" }],
  ["heatmap", {}],
  ["waits", {}],
  ["tree", { idle: "hide", from: "0.25", until: "1.75" }],
  ["heatmap", { from: "0.5", until: "1.5", thread: "worker" }],
  ["tree", { from: "0.5", until: "1.25" }],
  ["tree", { from: "0.5", until: "2.25", subsecond: "200-700" }],
];

const DIFFS: [before: string, after: string, Params][] = [
  ["healthy.data", "regression.data", { sort: "share" }],
  ["healthy.data", "regression.data", { sort: "rate", invert: "true" }],
  ["regression.data", "healthy.data", { sort: "weight", focus: "price_cart" }],
  ["waits-healthy.data", "waits-contention.data", { sort: "share" }],
  [
    "waits-healthy.data",
    "waits-contention.data",
    { sort: "rate", of: "groups", group_by: "thread" },
  ],
  ["called.data", "inlined.data", { sort: "share" }],
  ["healthy.data", "regression.data", { sort: "share", frames: "language" }],
  ["called.data", "inlined.data", { sort: "rate", frames: "own" }],
  ["perf.txt", "regression.data", { sort: "share", base_event: "cpu-clock" }],
  ["small.pb.gz", "large.pb.gz", { sort: "weight" }],
];

async function enginesOf({ viewAllUrl, pages }: World) {
  const packed = /id="profiles">([^<]*)</.exec(readFileSync(pages.all, "utf8"))?.[1] ?? "";
  const local = new LocalSource(await Promise.all(packed.split(" ").map(unpack)));
  const page = async (route: Route, params: Params): Promise<unknown> =>
    route === "folded" ? (await local.export(route, params)).text() : local.get(route, params);
  const collector = async (route: Route, params: Params): Promise<unknown> => {
    const paths: Params = { folded: "profile", values: `labels/${params.name ?? ""}/values` };
    const fixed = { format: "folded", max_nodes: "200000", paths: "true" };
    const query = new URLSearchParams({ ...params, ...fixed });
    const answer = await fetch(`${viewAllUrl}api/v1/${paths[route] ?? route}?${query.toString()}`);
    return route === "folded" ? answer.text() : answer.json();
  };
  return Promise.all(
    [collector, page].map(async (ask) => ({
      ask,
      files: (await ask("captures", {})) as Capture[],
    })),
  );
}

/**
 * Leaves out what the engines are free in: which of a function's frames lends its place and its
 * owner, whether a false value is spelt, the unit of no samples, and the id of a label or function
 * that the file lacks.
 */
function comparable(answer: unknown, origin: number): unknown {
  const text = JSON.stringify(answer, (key, value: unknown) => {
    if (["module", "level", "tally"].includes(key) && value !== true) return undefined;
    if (value === false || value === "") return undefined;
    if (key === "from" || key === "until") return Math.round(1000 * (Number(value) - origin));
    if (typeof value !== "object" || value === null) return value;
    if ((value as Summary).samples === 0) return { ...value, unit: undefined, tally: undefined };
    if (!("kind" in value)) return value;
    const { name } = value as Frame;
    const lacking = name === "(none)" || (answer as Partial<Sandwich>).total === 0;
    return {
      ...value,
      ...(lacking && { id: undefined }),
      own: undefined,
      file: undefined,
      line: undefined,
    };
  });
  return text && JSON.parse(text);
}

/** Each place at which two answers differ. */
function differences(page: unknown, collector: unknown, place: string): string[] {
  if (page && collector && typeof page === "object" && typeof collector === "object") {
    return [...new Set([...Object.keys(page), ...Object.keys(collector)])].flatMap((key) =>
      differences(Reflect.get(page, key), Reflect.get(collector, key), `${place}.${key}`),
    );
  }
  // The store sums stacks that differ only in their addresses, which moves the noise of waits a little.
  const tolerance = /^waits.*\.(z|resolution)$/.test(place) ? 0.02 : 1e-6;
  const rounded =
    typeof page === "number" &&
    typeof collector === "number" &&
    !(Number.isInteger(page) && Number.isInteger(collector)) &&
    Math.abs(page - collector) <= tolerance * (1 + Math.abs(collector));
  return rounded || page === collector ? [] : [`${place}: ${JSON.stringify([page, collector])}`];
}

test("the page's engine answers as the collector does", async (_, world) => {
  const engines = await enginesOf(world);
  const faults: string[] = [];
  const check = async (name: string, route: Route, params: Params, before?: string) => {
    const [expected, actual] = await Promise.all(
      engines.map(async ({ ask, files }) => {
        const [file, base] = [name, before].map((one) =>
          files.find(({ reason }) => reason === one),
        );
        assert.ok(file);
        const origin = Math.floor(file.from);
        const times = params.from && {
          from: String(origin + +params.from),
          until: String(origin + Number(params.until)),
        };
        const answer = await ask(route, {
          ...params,
          ...times,
          capture: file.id,
          base_capture: base?.id ?? "",
        });
        return comparable(route === "diff" ? comparableDiff(answer) : answer, origin);
      }),
    );
    const place = `${name} ${route} ${JSON.stringify(params)}`;
    faults.push(...differences(actual, expected, place).slice(0, 2));
  };

  for (const { id, reason = "", timed } of engines[0].files) {
    for (const [route, params] of [...CASES, ...(timed ? TIMED_CASES : [])]) {
      await check(reason, route, params);
    }
    // The same ids zoom an export in both.
    if (reason.startsWith("waits")) await check(reason, "threads", { columns: "50" });
    const shape = { group_by: "thread", invert: "true", frames: "language" };
    const { tree } = (await engines[0].ask("tree", { ...shape, capture: id })) as Graph;
    const path = [1, 2].map((node) => tree.frames[tree.frame[node]].id).join(".");
    await check(reason, "folded", { ...shape, path, frames: "all", path_frames: "language" });
  }
  for (const [before, after, params] of DIFFS) {
    await check(after, "diff", { ...params, limit: "1000" }, before);
  }
  assert.equal(faults.length, 0, faults.join("\n"));
});

/** Equal changes may come in any order, and a file without dates may be stored at any time. */
function comparableDiff(answer: unknown) {
  const diff = answer as Routes["diff"];
  const changes = Object.fromEntries(diff.changes.map((change) => [change.frame.id, change]));
  return { ...diff, changes, base: { ...diff.base, from: false, until: false } };
}
