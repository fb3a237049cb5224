// Call trees. The page holds every stack, so none is pruned.
import { spellings } from "../../text/names";
import type { Frame, Line, Params, Sandwich, Tree } from "../api";
import { FunctionTable } from "./functions";
import { getOrAdd } from "./profile";
import type { Row, Selection } from "./select";

class Node {
  self = 0;
  total = 0;
  base_self = 0;
  base_total = 0;
  children?: Map<Frame, Node>;

  constructor(readonly frame: Frame) {}
}

function add(root: Node, frames: Frame[], weight: number, base = false) {
  const [self, total] = base
    ? (["base_self", "base_total"] as const)
    : (["self", "total"] as const);
  let node = root;
  node[total] += weight;
  for (const frame of frames) {
    node = getOrAdd((node.children ??= new Map<Frame, Node>()), frame, () => new Node(frame));
    node[total] += weight;
  }
  node[self] += weight;
}

// Without recursion, since stacks can be deeper than the script's own.
function flatten(root: Node, differential = false): Tree {
  const nodes: Node[] = [];
  const depth: number[] = [];
  const pending: [Node, number][] = [[root, 0]];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [node, level] = next;
    nodes.push(node);
    depth.push(level);
    const children = [...(node.children?.values() ?? [])];
    children.sort((a, b) => (a.frame.name < b.frame.name ? 1 : -1));
    for (const child of children) pending.push([child, level + 1]);
  }
  const indices = new Map<Frame, number>();
  return {
    frame: nodes.map((node) => getOrAdd(indices, node.frame, () => indices.size)),
    frames: [...indices.keys()],
    depth,
    self: nodes.map((node) => node.self),
    total: nodes.map((node) => node.total),
    base_self: differential ? nodes.map((node) => node.base_self) : undefined,
    base_total: differential ? nodes.map((node) => node.base_total) : undefined,
    pruned: false,
  };
}

/** The row's way from the root down: its headings, and then its frames. */
export function stepsOf({ headings, stack }: Row, params: Params): Frame[] {
  return [...headings, ...(params.invert ? [...stack].reverse() : stack)];
}

export function treeOf(table: FunctionTable, params: Params, own: Selection, base?: Selection) {
  const root = new Node({ id: "00000000", name: "all", kind: "root" });
  for (const side of [own, base]) {
    for (const row of side?.rows ?? []) {
      add(root, stepsOf(row, params).map(table.of), row.weight, side === base);
    }
  }
  return flatten(root, base !== undefined);
}

export function sandwich({ summary, rows }: Selection, name: string): Sandwich {
  const table = new FunctionTable();
  const isIt = (frame: Frame) => spellings(frame).includes(name);
  const first = rows.map((row) => row.stack.find(isIt)).find(Boolean);
  const frame = table.of(first ?? { id: "0", kind: "native", name });
  const [callers, callees] = [new Node(frame), new Node(frame)];
  const lines = new Map<string, Line>();
  let self = 0;

  for (const { stack, weight } of rows) {
    const frames = stack.map(table.of);
    const at = frames.findIndex(isIt);
    if (at < 0) continue;
    add(callers, frames.slice(0, at).reverse(), weight);
    add(callees, frames.slice(at + 1), weight);
    if (isIt(frames[frames.length - 1])) self += weight;

    const seen = new Set<Line>();
    stack.forEach((site, i) => {
      const { file, line } = site;
      if (!isIt(site) || line === 0) return;
      const entry = getOrAdd(lines, `${line} ${file}`, () => ({ file, line, self: 0, total: 0 }));
      if (i === stack.length - 1) entry.self += weight;
      seen.add(entry);
    });
    for (const entry of seen) entry.total += weight;
  }
  return {
    summary,
    self,
    total: callees.total,
    callers: flatten(callers),
    callees: flatten(callees),
    lines: [...lines.values()].sort((a, b) => b.total - a.total || a.line - b.line).slice(0, 100),
  };
}
