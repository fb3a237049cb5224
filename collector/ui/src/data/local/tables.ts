// The function table.
import { isMatch } from "../../text/names";
import type { Frame, FunctionRow, Functions, Params, Weights } from "../api";
import { compilePattern } from "../selector";
import { FunctionTable } from "./functions";
import { getOrAdd } from "./profile";
import { compiled, groupNames, type Row, type Selection } from "./select";

const MOST_GROUPS = 10;

/** With the variance that sampling gives the total. */
export type Estimate = Weights & { variance: number };

export const varianceOf = ({ weight, count }: Row) => (weight * weight) / count;

export function costsOf(rows: Row[], table: FunctionTable): Map<Frame, Estimate> {
  const costs = new Map<Frame, Estimate>();
  for (const row of rows) {
    const frames = row.stack.map(table.of);
    for (const frame of new Set(frames)) {
      const cost = getOrAdd(costs, frame, () => ({ self: 0, total: 0, variance: 0 }));
      cost.total += row.weight;
      cost.variance += varianceOf(row);
      if (frame === frames.at(-1)) cost.self += row.weight;
    }
  }
  return costs;
}

function addGroups(shown: FunctionRow[], rows: Row[], names: string[], table: FunctionTable) {
  const labelsOf = ({ labels }: Row) =>
    Object.fromEntries(names.filter((name) => labels[name]).map((name) => [name, labels[name]]));
  const groups = new Map<string, Row[]>();
  for (const row of rows) getOrAdd(groups, JSON.stringify(labelsOf(row)), () => []).push(row);
  const costs = [...groups.values()].map((own) => [labelsOf(own[0]), costsOf(own, table)] as const);
  for (const one of shown) {
    one.groups = costs
      .flatMap(([labels, byFunction]) => {
        const cost = byFunction.get(one.frame);
        return cost ? { labels, self: cost.self, total: cost.total } : [];
      })
      .sort((a, b) => b.total - a.total)
      .slice(0, MOST_GROUPS);
  }
}

export function functions({ summary, rows }: Selection, params: Params): Functions {
  const match = compiled(params, "match", compilePattern);
  const key = params.sort === "total" ? "total" : "self";
  const table = new FunctionTable();
  const found = [...costsOf(rows, table)]
    .filter(([frame]) => isMatch(frame, match))
    .map(([frame, { self, total }]) => ({ frame, self, total }))
    .sort((a, b) => b[key] - a[key] || b.total - a.total || (a.frame.name < b.frame.name ? -1 : 1));
  const shown = found.slice(0, Number(params.limit ?? 100));
  if (params.group_by) addGroups(shown, rows, groupNames(params), table);
  return { summary, count: found.length, functions: shown };
}
