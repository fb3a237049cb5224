import type { Range } from "../text/time";
import type { Series, Timeline } from "./api";

/** One sample in a sliver of a step must not become a spike. */
const LEAST_PART = 0.1;

export function sumOfSeries({ from, until, step, series }: Timeline): number[] {
  const length = Math.round((until - from) / step);
  return Array.from({ length }, (_, i) => series.reduce((sum, one) => sum + one.values[i], 0));
}

/** What `whole` has beyond `part`, as one series without labels, if their steps are the same. */
export function remainder(whole: Timeline, part: Timeline): Series[] {
  const totalOf = ({ series }: Timeline) => series.reduce((sum, { total }) => sum + total, 0);
  const total = totalOf(whole) - totalOf(part);
  const alike = (["from", "until", "step"] as const).every((key) => whole[key] === part[key]);
  if (total <= 0 || !alike) return [];
  const taken = sumOfSeries(part);
  const values = sumOfSeries(whole).map((value, i) => Math.max(value - taken[i], 0));
  return [{ labels: {}, total, values }];
}

/** From the first step that has a value to the end of the last. */
export function lifetime({ from, step }: Timeline, values: number[]): Range | undefined {
  const first = values.findIndex((value) => value > 0);
  const last = values.findLastIndex((value) => value > 0);
  return first < 0 ? undefined : { from: from + first * step, until: from + (last + 1) * step };
}

/** Where a timeline's steps begin and end, and the rate in each. */
export interface Steps extends Range {
  starts: number[];
  rates: number[];
}

/** A capture covers only part of its first and last steps, so their rates are of that part. */
export function stepsOf(timeline: Timeline, capture?: Range): Steps {
  const { step, level } = timeline;
  const from = Math.max(timeline.from, capture?.from ?? -Infinity);
  const until = Math.min(timeline.until, capture?.until ?? Infinity);
  if (capture && from >= until) return stepsOf(timeline);
  const steps: Steps = { from, until, starts: [], rates: [] };
  sumOfSeries(timeline).forEach((rate, i) => {
    const start = Math.max(timeline.from + i * step, from);
    const length = Math.min(timeline.from + (i + 1) * step, until) - start;
    if (length <= 0) return;
    steps.starts.push(start);
    steps.rates.push(level ? rate : (rate * step) / Math.max(length, LEAST_PART * step));
  });
  return steps;
}
