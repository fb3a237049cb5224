// How high each row of a graph is.
import { isCode } from "../text/names";
import type { Box, Layout } from "./layout";

export const ROW = 19;
const THIN = 3;
const TRUNK_SHARE = 0.85;
const HANDLER_SHARE = 0.1;
const KEPT = 3; // rows at the trunk's end, which name what the graph is about
const FEWEST_THIN = 5;

/** The depths of the framework's frames that keep the program's busiest handler out of sight. */
function frameworkRows(layout: Layout, height: number): number[] {
  const thin: number[] = [];
  let run: number[] = [];
  for (let node = 0; layout.size(node) >= HANDLER_SHARE * layout.size(0); ) {
    const depth = layout.tree.depth[node];
    if (layout.frame(node).own) {
      // Its callees need room too.
      if ((depth - thin.length) * ROW > height / 2) thin.push(...run.slice(0, 1 - KEPT));
      run = [];
    } else if (isCode(layout.frame(node))) {
      run.push(depth);
    }
    const children = layout.children(node);
    if (children.length === 0) break;
    node = children.reduce((a, b) => (layout.size(b) > layout.size(a) ? b : a));
  }
  return thin;
}

/**
 * The depths that can be drawn thin. Deep stacks start with a trunk of callers that nearly all
 * samples share, which would fill the window and say nothing. Whoever zooms asks for the callees,
 * so then only the callers are the trunk.
 */
export function thinRows(layout: Layout, rows: Box[][], rootDepth: number, height: number) {
  if (rows.length * ROW <= height) return [];
  const framework = rootDepth === 0 ? frameworkRows(layout, height) : [];
  if (framework.length >= FEWEST_THIN) return framework;
  const wide = TRUNK_SHARE * rows[0][0].width;
  const last = rootDepth || rows.findLastIndex((row) => row.some(({ width }) => width >= wide));
  const thin = [...rows.keys()].filter((at) => at > 0 && at <= last - KEPT);
  return thin.length >= FEWEST_THIN ? thin : [];
}

/** Where each of `count` rows starts, and where the last ends, measured from the root's side. */
export function rowStarts(count: number, thin: number[]): number[] {
  const isThin = new Set(thin);
  const starts = [0];
  for (let at = 0; at < count; at++) starts.push(starts[at] + (isThin.has(at) ? THIN : ROW));
  return starts;
}
