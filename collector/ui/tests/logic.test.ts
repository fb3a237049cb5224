// The parts that need no page.
import assert from "node:assert/strict";
import type { Tree } from "../src/data/api";
import { compileSelector, parseSelector, slotAt, withLabels } from "../src/data/selector";
import { traceSelector } from "../src/data/traces";
import { Layout } from "../src/flame/layout";
import { qualifierOf, shortName } from "../src/text/names";
import { parseTime } from "../src/text/time";
import { formatShare } from "../src/text/units";
import { test } from "./harness";

test("boxes keep their shares, and small or pruned nodes become a strip", () => {
  const names = ["all", "a", "deep", "b", "tiny"];
  const tree: Tree = {
    frames: names.map((name) => ({ id: name, name, kind: "native" })),
    frame: [0, 1, 2, 3, 4],
    depth: [0, 1, 2, 1, 1],
    total: [1000, 500, 100, 299, 1],
    self: [100, 400, 100, 299, 1],
    pruned: true,
  };
  const layout = new Layout(tree);
  const spans = (root: number) =>
    layout
      .boxes(root, 100)
      .map((row) => row.map((box) => [box.node, Math.round(box.x), Math.round(box.width)].join()));
  assert.deepEqual(spans(0), [["0,0,100"], ["1,0,50", "3,50,30", "-1,80,10"], ["2,0,10"]]);
  assert.deepEqual(spans(1), [["0,0,100"], ["1,0,100"], ["2,0,20"]]);
  assert.equal(layout.find(layout.pathOf(2)), 2);
  assert.equal(layout.find("a.gone.deep"), 1);
});

test("a trace is known by its id or a traceparent, and by nothing else", () => {
  const id = "4bf92f3577b34da6a3ce929d0e0e4736";
  const parent = `00-${id}-00f067aa0ba902b7-01`;
  for (const text of [id, ` ${id.toUpperCase()}\n`, parent, `Traceparent: ${parent}`])
    assert.equal(traceSelector(text), `{trace_id="${id}"}`);
  for (const text of ["", id.slice(1), id + id, `cart-${id}`, parent.slice(0, -3)])
    assert.equal(traceSelector(text), "");
});

test("selectors survive any value, and complete in the middle", () => {
  for (const value of ['"', "\\", "\\n", "a\nb", "},{", "é", ""]) {
    const selector = withLabels('{pod=~"x",node!="n"}', { pod: value });
    assert.deepEqual(parseSelector(selector).at(-1), { name: "pod", operator: "=", value });
    assert.ok(compileSelector(selector)({ pod: value }));
    assert.ok(!compileSelector(selector)({ pod: value, node: "n" }));
  }
  assert.ok(!compileSelector('pod=~"a|b"')({ pod: "ab" }));
  assert.deepEqual(slotAt('{a="xy",b="z"}', 5)?.fill("w"), ['{a="w",b="z"}', 6]);
  assert.deepEqual(slotAt('a=~"', 4)?.fill("1.5"), ['{a=~"1\\\\.5"}', 11]);
});

test("times and shares are read and written exactly", () => {
  assert.equal(parseTime("now-1h30m", 10_000), 4600);
  assert.equal(parseTime("1970-01-01T01:00:10+01:00", 0), 10);
  for (const text of [
    "",
    "now+1h",
    "5m",
    "2026-13-45",
    "2026-02-30",
    "2026-04-31 06:50",
    "25:00",
  ]) {
    assert.ok(Number.isNaN(parseTime(text, 0)), text);
  }
  const midnight = parseTime("2028-02-29", 0);
  assert.equal(parseTime("6:50", midnight + 7 * 3600), midnight + 6 * 3600 + 50 * 60);
  assert.equal(parseTime("23:50:30", midnight + 600), midnight - 570);
  assert.deepEqual(
    [0, 1, 999_999, 1e6].map((n) => formatShare(n, 1e6)),
    ["0%", "<0.01%", "99.9%", "100%"],
  );
});

test("a shortened name keeps its method", () => {
  for (const [name, short, kept] of [
    ["v8::Parser<char>::Scan<a::b>", "Parser<…>::Scan<…>", "Scan<a::b>"],
    ["std::map<a::b, c<d>>::operator<<", "map<…>::operator<<", "operator<<"],
    ["a::Ptr<b>::operator->", "Ptr<…>::operator->", "operator->"],
    ["<a::Vec<T> as b::Drop>::drop", "<…>::drop", "drop"],
    ["a::b::c", "b::c", "b::c"],
    ["net/http.(*conn).serve", "http.(*conn).serve", "http.(*conn).serve"],
  ]) {
    const frame = { id: "", name, kind: "native" } as const;
    assert.deepEqual([shortName(frame), name.slice(qualifierOf(frame).length)], [short, kept]);
  }
});
