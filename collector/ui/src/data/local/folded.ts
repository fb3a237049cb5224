// Folded stacks, as profile/fold.cc writes them.
import { decimalsOf, waits } from "../../text/units";
import type { Frame, Params } from "../api";
import type { Profile, Site } from "./profile";
import { groupNames, type Row, select, shownFrames } from "./select";
import { stepsOf } from "./trees";

const foldable = (name: string) => name.replaceAll(";", ":").replace(/[\r\n]/g, " ");

function foldedName({ plainName: name, kind, inlined, compiled }: Site): string {
  const letter = inlined ? "i" : kind === "kernel" ? "k" : kind === "jit" || compiled ? "j" : "";
  return (foldable(name) || "[unknown]") + (letter && `_[${letter}]`);
}

/** Counts are samples at the highest rate, microseconds of waiting, or else the weight itself. */
export function folded(profile: Profile, params: Params): string[] {
  const { summary, rows } = select(profile, params);
  const zoomed = shownFrames(profile, { ...params, frames: params.path_frames || params.frames });
  const period = rows.reduce((least, row) => Math.min(least, row.period), Infinity);
  const inMicros = summary.unit === "nanoseconds" && waits(summary.event);
  const divisor = inMicros ? 1000 : period === Infinity ? 1 : period;
  const path = params.path?.split(".").filter(Boolean) ?? [];
  const isUnder = (steps: Frame[]) => path.every((id, depth) => steps.at(depth)?.id === id);
  const roots = ({ headings, labels }: Row) =>
    groupNames(params).join() === "thread"
      ? [labels.thread?.replaceAll(" ", "_") ?? ""].filter(Boolean)
      : headings.map(({ name }) => name);

  const weights = new Map<string, number>();
  for (const row of rows) {
    if (!isUnder(stepsOf({ ...row, stack: zoomed(row.index) }, params))) continue;
    const names = [...roots(row).map(foldable), ...row.stack.map(foldedName)];
    const stack = names.join(";") || "[no stack]";
    weights.set(stack, (weights.get(stack) ?? 0) + row.weight);
  }
  const count = (weight: number) =>
    Math.max(Math.round(weight / divisor), 1) / 10 ** decimalsOf(summary);
  const plain = new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: 9 });
  return [...weights]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([stack, weight]) => `${stack} ${plain.format(count(weight))}\n`);
}
