// What changed between two selections. profile/changes.cc explains the test.
import { rateOf } from "../../text/units";
import type { Change, Cost, Diff, Frame, Params, Summary, Weights } from "../api";
import { extent, type Rank } from "../ranks";
import { FunctionTable } from "./functions";
import type { Site } from "./profile";
import type { Selection } from "./select";
import { costsOf, varianceOf } from "./tables";
import { treeOf } from "./trees";

const FALSE_ALARM_RATE = 0.01;
const NOTHING = { self: 0, total: 0, variance: 0 };

function deviance(a: number, exposureA: number, b: number, exposureB: number): number {
  const rate = (a + b) / (exposureA + exposureB);
  const term = (count: number, exposure: number) =>
    count > 0 && rate > 0 ? 2 * count * Math.log(count / (rate * exposure)) : 0;
  return term(a, exposureA) + term(b, exposureB);
}

function costOf({ self, total }: Weights, summary: Summary): Cost {
  const rate = (weight: number) => (summary.level ? weight : (rateOf(weight, summary) ?? 0));
  return {
    self,
    total,
    self_share: self / (summary.total || 1),
    total_share: total / (summary.total || 1),
    self_rate: rate(self),
    total_rate: rate(total),
  };
}

/** Each group takes the place of its functions. */
function ofGroups(selection: Selection): Selection {
  const rows = selection.rows.map((row) => ({
    ...row,
    headings: [],
    stack: row.headings as Site[],
  }));
  return { ...selection, rows, sites: [] };
}

export function diff(before: Selection, after: Selection, params: Params): Diff {
  const [base, selection] =
    params.of === "groups" ? [before, after].map(ofGroups) : [before, after];
  const rank = (params.sort || "share") as Rank;
  const table = new FunctionTable();
  table.followMove(base.sites, selection.sites);
  const [is, was] = [selection, base].map(({ summary, rows }) => ({
    costs: costsOf(rows, table),
    whole: summary.total,
    scale: extent(summary, rank),
    grain: rows.reduce((sum, row) => sum + varianceOf(row), 0) / (summary.total || 1),
  }));
  was.grain ||= is.grain;
  is.grain ||= was.grain;
  const frames = new Set([...is.costs.keys(), ...was.costs.keys()]);
  const threshold = Math.sqrt(2 * Math.log((2 * (frames.size || 1)) / FALSE_ALARM_RATE));
  const tally = base.summary.tally || selection.summary.tally;

  const difference = (before: number, after: number) => after / is.scale - before / was.scale;
  const score = (frame: Frame, before: number, after: number) => {
    if (tally) return 0;
    const coarseness = [was, is].reduce((most, { costs, grain }) => {
      const cost = costs.get(frame);
      return cost ? Math.max(most, cost.variance / cost.total / grain) : most;
    }, 1);
    const [a, allA] = [before, was.scale].map((weight) => weight / (was.grain * coarseness));
    const [b, allB] = [after, is.scale].map((weight) => weight / (is.grain * coarseness));
    const outside = rank === "share" ? deviance(allA - a, allA, allB - b, allB) : 0;
    const size = Math.sqrt(Math.max(deviance(a, allA, b, allB) + outside, 0));
    return difference(before, after) < 0 ? -size : size;
  };
  const standsOut = (frame: Frame, before: number, after: number) =>
    tally ? difference(before, after) !== 0 : Math.abs(score(frame, before, after)) > threshold;

  const changes = [...frames].flatMap((frame): Change[] => {
    const before = costOf(was.costs.get(frame) ?? NOTHING, base.summary);
    const after = costOf(is.costs.get(frame) ?? NOTHING, selection.summary);
    const part = (["self", "total"] as const).find((one) =>
      standsOut(frame, before[one], after[one]),
    );
    return part ? [{ frame, before, after, part, z: score(frame, before[part], after[part]) }] : [];
  });
  const size = ({ before, after }: Change, part: keyof Weights) =>
    Math.abs(difference(before[part], after[part]));
  const ownSize = (change: Change) => (change.part === "self" ? size(change, "self") : 0);
  changes.sort((a, b) => ownSize(b) - ownSize(a) || size(b, "total") - size(a, "total"));

  // As Comparison::PutCauseFirst.
  const growth = ({ before, after }: Change, part: keyof Weights = "total") =>
    difference(before[part], after[part]);
  const largest = (some: Change[], part?: keyof Weights) =>
    some.reduce((most, change) => Math.max(most, growth(change, part)), 0);
  const chooses = (params.frames || "all") !== "all";
  const own = new Set(selection.sites.filter((site) => chooses && site.own).map(table.of));
  const grown = changes.filter(
    (one) =>
      own.has(one.frame) &&
      growth(one) > 0 &&
      standsOut(one.frame, one.before.total, one.after.total),
  );
  const most = largest(grown);
  const inSelf = changes.filter(({ part }) => part === "self");
  if (most > 0 && most >= largest(inSelf, "self") / 2) {
    const [cause] = grown
      .filter((one) => growth(one) >= (most * 2) / 3)
      .sort(
        (a, b) =>
          a.before.total / a.after.total - b.before.total / b.after.total ||
          b.after.total - a.after.total ||
          a.frame.name.length - b.frame.name.length ||
          (a.frame.name < b.frame.name ? -1 : 1),
      );
    const z = score(cause.frame, cause.before.total, cause.after.total);
    changes.splice(changes.indexOf(cause), 1);
    changes.unshift({ ...cause, part: "total", z, cause: true });
  }

  const tree = treeOf(table, params, selection, base);
  tree.changed = tree.total.map((total, node) =>
    Number(standsOut(tree.frames[tree.frame[node]], tree.base_total?.[node] ?? 0, total)),
  );
  const level = rank === "share" ? 0.25 : Math.max(was.whole / was.scale, is.whole / is.scale);
  const noise = Math.sqrt(level * (was.grain / was.scale + is.grain / is.scale));
  const unit = rank === "rate" && selection.summary.unit === "nanoseconds" ? 1e-9 : 1;
  return {
    base: base.summary,
    summary: selection.summary,
    tree,
    changes: changes.slice(0, Number(params.limit ?? 100)),
    within_noise: frames.size - changes.length,
    resolution: tally ? 0 : threshold * noise * unit,
  };
}
