// Each thread over time, as in profile/views/thread_rows.h.
import { IDLE } from "../../text/units";
import type { Counts, Params, ThreadRow, Threads } from "../api";
import { getOrAdd, type Profile } from "./profile";
import { select } from "./select";
import { kindOf, RUNNING } from "./waits";

const LABELS = ["container", "node", "pod", "process"];
const LIMIT = 2000;

/** Times are in columns. */
type Piece = [from: number, until: number, kind: number];

function runsOf(pieces: Piece[], columns: number, kinds: number, gapsRun: boolean): number[] {
  const cells = new Float64Array(columns * kinds);
  let [first, last] = [columns, 0];
  for (const [from, until, kind] of pieces) {
    [first, last] = [Math.min(first, from), Math.max(last, until)];
    for (let at = Math.floor(from); at < until; at++) {
      cells[at * kinds + kind] += Math.min(until, at + 1) - Math.max(from, at);
    }
  }
  const runs: number[] = [];
  for (let at = 0; at < columns; at++) {
    const cell = cells.subarray(at * kinds, (at + 1) * kinds);
    const life = Math.min(last, at + 1) - Math.max(first, at);
    if (gapsRun) cell[0] += Math.max(life - cell.reduce((a, b) => a + b), 0);
    const most = Math.max(...cell);
    const kind = most > 0 ? cell.indexOf(most) : -1;
    if (runs.at(-2) !== kind) runs.push(kind, 0);
    runs[runs.length - 1]++;
  }
  return runs;
}

export function waitsOf(profile: Profile, params: Params): { seconds: Counts } {
  const seconds = new Map<string, number>();
  for (const { stack, weight } of select(profile, { ...params, idle: "", hide: "", frames: "" })
    .rows) {
    seconds.set(kindOf(stack), (seconds.get(kindOf(stack)) ?? 0) + weight / 1e9);
  }
  // Other tools' stacks do not say whether they ran.
  if (seconds.size === 1) seconds.delete(RUNNING);
  return { seconds: Object.fromEntries(seconds) };
}

export function threadsOf(profile: Profile, params: Params): Threads {
  const all = { ...params, idle: "", hide: "", frames: "", subsecond: "" };
  const { summary, timed, within } = select(profile, all);
  const { from, until, event } = summary;
  const running = event === "off-cpu" ? select(profile, { ...all, event: "cpu" }).timed : [];
  const unfiltered =
    !params.focus && !params.ignore && timed.some(({ stack }) => kindOf(stack) === IDLE);
  const gapsRun = event === "off-cpu" && running.length === 0 && unfiltered;
  const columns = Number(params.columns || 1000);
  const column = (millis: number) =>
    Math.min(Math.max(((millis / 1000 - from) / (until - from)) * columns, 0), columns);

  const kinds = [RUNNING, IDLE];
  const threads = new Map<string, ThreadRow & { pieces: Piece[]; last: number }>();
  for (const { index, span, stack } of timed.concat(running)) {
    const { name, pid, tid } = profile.threads[profile.samples.thread[index]];
    if (tid === 0) continue;
    const own = Object.entries(profile.series[profile.samples.series[index]].labels);
    const labels = Object.fromEntries(own.filter(([label]) => LABELS.includes(label)));
    const blank = () => ({ labels, pid, tid, name, runs: [], seconds: [], pieces: [], last: 0 });
    const thread = getOrAdd(threads, JSON.stringify([labels, pid, tid]), blank);
    if (span.until > thread.last) [thread.name, thread.last] = [name, span.until];
    if (!kinds.includes(kindOf(stack))) kinds.push(kindOf(stack));
    const kind = kinds.indexOf(kindOf(stack));
    const weight = within(span, span.from, span.until) ?? 0;
    const end = Math.min(span.until, until * 1000);
    thread.pieces.push([column(end - weight / 1e6), column(end), kind]);
    thread.seconds[kind] = (thread.seconds.at(kind) ?? 0) + weight / 1e9;
  }

  const rows = [...threads.values()].map((thread) => {
    const seconds = kinds.map((_, kind) => thread.seconds.at(kind) ?? 0);
    return { ...thread, seconds, busy: seconds.reduce((a, b) => a + b) - seconds[1] };
  });
  const awake = rows.filter((row) => params.idle !== "hide" || row.busy > row.seconds[1] / 100);
  const shown = awake.sort((a, b) => b.busy - a.busy).slice(0, LIMIT);
  const painted = shown.map(({ labels, pid, tid, name, seconds, pieces }) => {
    if (gapsRun) {
      const first = pieces.reduce((least, [start]) => Math.min(least, start), columns);
      const last = pieces.reduce((most, [, end]) => Math.max(most, end), 0);
      const life = ((last - first) / columns) * (until - from);
      seconds[0] = Math.max(life - seconds.reduce((a, b) => a + b) + seconds[0], 0);
    }
    const runs = runsOf(pieces, columns, kinds.length, gapsRun);
    return { labels, pid, tid, name, seconds, runs };
  });
  const owner = ({ labels }: ThreadRow) => LABELS.map((label) => labels[label]).join("\0");
  const byOwner = (a: ThreadRow, b: ThreadRow) => +(owner(a) > owner(b)) - +(owner(a) < owner(b));
  painted.sort((a, b) => byOwner(a, b) || a.pid - b.pid || a.tid - b.tid);
  const [idle, more] = [rows.length - awake.length, awake.length - shown.length];
  return { from, until, columns, kinds, threads: painted, idle, more };
}
