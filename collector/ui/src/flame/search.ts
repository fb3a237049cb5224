import { useMemo } from "preact/hooks";
import { useSettled } from "../components/hooks";
import type { Params, Tree } from "../data/api";
import { compilePattern, literally } from "../data/selector";
import { useQuery } from "../state/query";
import { isCode, isMatch } from "../text/names";
import type { Layout } from "./layout";

export interface Matches {
  /** By frame. */
  hits: boolean[];
  /** The matching nodes that have no matching ancestor, heaviest first. */
  nodes: number[];
  /** Their weight, in which no sample counts twice. */
  total: number;
}

function isExpression(text: string): boolean {
  try {
    compilePattern(text);
    return !text.includes("[]"); // which only JavaScript takes for one
  } catch {
    return false;
  }
}

/**
 * The regular expression that a search stands for. In lower case it ignores case. Text that some
 * name holds, such as `operator[]` or `f (a.js)`, is looked for as it stands. The names are those
 * of the samples that `params` select, of which `tree` has all unless it is pruned.
 */
export function usePattern(text: string, params: Params, tree?: Tree) {
  const flags = text === text.toLowerCase() && !text.startsWith("(?i)") ? "(?i)" : "";
  const [expression, literal] = [flags + text, flags + literally(text)];
  const plain = useMemo(() => {
    if (!isExpression(expression)) return true;
    const pattern = compilePattern(literal);
    return expression === literal || tree?.frames.some((frame) => isMatch(frame, pattern));
  }, [expression, literal, tree]);
  const unsure = !plain && tree?.pruned !== false && !text.startsWith("^");
  const settled = useSettled(text) === text;
  const ask = { ...params, match: literal, limit: "1" };
  const found = useQuery("functions", unsure && settled ? ask : null);
  const answered = found.asked?.match === literal;
  const isLiteral = plain || (answered && found.data?.count);
  return {
    pattern: text && (isLiteral ? literal : expression),
    busy: unsure && !answered && !found.error,
  };
}

/** Gives null for an empty pattern. */
export function search(layout: Layout, text: string): Matches | null {
  if (!text) return null;
  const pattern = compilePattern(text);
  const { tree } = layout;
  const hits = tree.frames.map((frame) => isCode(frame) && isMatch(frame, pattern));
  const nodes = [];
  let total = 0;
  for (let node = 0; node < tree.frame.length; ) {
    if (hits[tree.frame[node]]) {
      nodes.push(node);
      total += tree.total[node];
      node = layout.end[node];
    } else {
      node++;
    }
  }
  return { hits, nodes: nodes.sort((a, b) => layout.size(b) - layout.size(a)), total };
}
