// Applies the parameters that every query shares.
import { readBand, selectedSeconds } from "../../text/time";
import { IDLE, waits } from "../../text/units";
import type { Frame, Labels, Params, Summary } from "../api";
import { compilePattern, compileSelector } from "../selector";
import { SourceError } from "../source";
import { getOrAdd, type Profile, type Site } from "./profile";
import { kindOf, type Span, spanOfWait, weightWithin } from "./waits";

/** The selected samples of one stack and group. The noise of waits depends on how they are summed. */
export interface Row {
  /** The frames that are shown, of the profile's stack with this index. */
  stack: Site[];
  index: number;
  /** One for each label in `group_by`. */
  headings: Frame[];
  /** Of its first sample. Only those in `group_by` hold for all. */
  labels: Labels;
  /** The shortest, or Infinity if none is known. */
  period: number;
  weight: number;
  count: number;
}

export interface Selection {
  summary: Summary;
  rows: Row[];
  sites: Site[];
  /** Each selected sample that has a time: its place in the profile, and all of its span. */
  timed: { index: number; count: number; span: Span; stack: Site[] }[];
  /** The selected weight of a span between two times, in Unix milliseconds. */
  within: (span: Span, from: number, until: number) => number | undefined;
}

/** Compiles a parameter, and names it in an error as the collector does. */
export function compiled<T>(params: Params, name: string, compile: (text: string) => T): T {
  try {
    return compile(params[name] ?? "");
  } catch (error) {
    throw error instanceof SourceError ? new SourceError(`${name}: ${error.message}`, 400) : error;
  }
}

/** The series that have samples and match the selector. */
export function matchingSeries(profile: Profile, params: Params): Profile["series"] {
  const matches = compiled(params, "query", compileSelector);
  const used = [...new Set(profile.samples.series)].map((index) => profile.series[index]);
  return used.filter((series) => matches(series.labels));
}

/** As the collector stores a file, it is two milliseconds longer than its samples. */
export function rangeOf({ start, end }: Profile) {
  const from = Math.floor(start / 1000);
  return { from: from / 1000, until: (from + Math.floor((end - start) / 1000) + 2) / 1000 };
}

export const groupNames = (params: Params) =>
  params.group_by?.split(",").filter((name) => name && name !== "none") ?? [];

function siteTest(params: Params, name: string) {
  if (!params[name]) return null;
  const pattern = compiled(params, name, compilePattern);
  const known = new Map<Site, boolean>();
  return (site: Site) =>
    getOrAdd(known, site, () => pattern.test(site.name) || pattern.test(site.plainName));
}

function frameChoice(text: string): number {
  const choice = ["all", "language", "own"].indexOf(text || "all");
  if (choice < 0) throw new SourceError("give all, language or own", 400);
  return choice;
}

/** Gives the frames to show of the stack with an index. */
export function shownFrames(profile: Profile, params: Params): (index: number) => Site[] {
  if (params.own || params.library)
    throw new SourceError(
      "Only a collector or 'brazier view' can change whose code is whose.",
      400,
    );
  const hide = siteTest(params, "hide");
  const choice = compiled(params, "frames", frameChoice);
  return (index) =>
    profile.stacks[index].filter(
      (site, i) =>
        +profile.choices[index][i] >= choice && (!hide?.(site) || site.kind === "incomplete"),
    );
}

function stackFilter(profile: Profile, params: Params): (index: number) => Site[] | null {
  const [focus, ignore] = [siteTest(params, "focus"), siteTest(params, "ignore")];
  const shown = shownFrames(profile, params);
  return (index) => {
    const stack = profile.stacks[index];
    if ((focus && !stack.some(focus)) || (ignore && stack.some(ignore))) return null;
    return params.idle === "hide" && kindOf(stack) === IDLE ? null : shown(index);
  };
}

function band(text: string): number[] {
  const ends = readBand(text);
  if (!ends) throw new SourceError("give milliseconds within a second, such as 200-400", 400);
  return ends;
}

function threadIds(text: string): number[] {
  const ids = text.split(",").filter(Boolean).map(Number);
  if (!ids.every(Number.isInteger)) throw new SourceError("give thread ids, with commas", 400);
  return ids;
}

function headingOf(profile: Profile, label: string, value?: string): Frame {
  const name = value || "(none)";
  return profile.headings.get(`${label} ${name}`) ?? { id: "0", name, kind: "group", label };
}

function qualityOf(rows: Row[]) {
  let [total, samples, whole] = [0, 0, 0];
  const reasons = new Map<string, number>();
  for (const { stack, weight, count } of rows) {
    total += weight;
    samples += count;
    if (stack.at(0)?.kind === "incomplete") {
      const reason = stack[0].name.replace(/^\[incomplete: (.*)\]$/, "$1");
      reasons.set(reason, (reasons.get(reason) ?? 0) + count);
    } else {
      whole += count;
    }
  }
  return { total, samples, whole, incomplete: Object.fromEntries(reasons) };
}

export function select(profile: Profile, params: Params): Selection {
  const { samples } = profile;
  const own = matchingSeries(profile, {});
  const event = params.event || (own.at(0)?.event ?? "cpu");
  const { unit = "count", level, tally } = own.find((one) => one.event === event) ?? {};
  const series = new Set(matchingSeries(profile, params).filter((one) => one.event === event));
  const thread = compiled(params, "thread", compilePattern);
  const tids = compiled(params, "tids", threadIds);
  const threads = profile.threads.map(
    ({ name, tid }) => thread.test(name) && (tids.length === 0 || tids.includes(tid)),
  );
  const filter = stackFilter(profile, params);
  const subsecond = compiled(params, "subsecond", band);
  const groups = groupNames(params);

  const range = rangeOf(profile);
  const earliest = Math.round(range.from * 1000);
  if (params.from) range.from = +params.from;
  if (params.until) range.until = +params.until;
  const [from, until] = [Math.round(range.from * 1000), Math.round(range.until * 1000)];
  const within: Selection["within"] = (span, start, end) =>
    weightWithin(span, Math.max(start, from), Math.min(end, until), subsecond);
  const found = new Map<string, Row | null>();
  const byGroup = new Map<string, Row>();
  const timed: Selection["timed"] = [];

  samples.time.forEach((time, i) => {
    const one = profile.series[samples.series[i]];
    if (!series.has(one) || !threads[samples.thread[i]]) return;
    const { name, tid } = profile.threads[samples.thread[i]];
    const [millis, count] = [Math.floor(time / 1000), samples.count[i]];
    const span =
      waits(event) && tid !== 0 && count === 1
        ? spanOfWait(millis, samples.weight[i], earliest)
        : { from: millis, until: millis + 1, weight: samples.weight[i] };
    const weight = time ? within(span, from, until) : span.weight;
    if (weight === undefined) return;
    const key = `${samples.stack[i]} ${samples.thread[i]} ${samples.series[i]}`;
    const row = getOrAdd(found, key, () => {
      const index = samples.stack[i];
      const stack = filter(index);
      const labels: Labels = { ...one.labels, thread: name };
      const headings = groups.map((label) => headingOf(profile, label, labels[label]));
      if (!stack) return null;
      const group = JSON.stringify([index, ...headings.map(({ name }) => name)]);
      const blank = { stack, index, headings, labels, period: Infinity, weight: 0, count: 0 };
      const merged = getOrAdd(byGroup, group, () => blank);
      merged.period = Math.min(merged.period, one.period || Infinity);
      return merged;
    });
    if (!row) return;
    row.weight += weight;
    row.count += count;
    if (time) timed.push({ index: i, count, span, stack: row.stack });
  });
  const rows = [...byGroup.values()];
  const seconds = selectedSeconds(range, params.subsecond);
  const summary = { ...range, seconds, event, unit, level, tally, ...qualityOf(rows) };
  return { summary, rows, sites: profile.sites, timed, within };
}
