// Turns the URL's state into the samples that a view shows.
import type { Capture, Params } from "../data/api";
import { SourceError } from "../data/source";
import { FILTERS } from "../text/controls";
import { hasLength, parseTime, type Range, rangeParams } from "../text/time";
import { waits } from "../text/units";
import { useApp } from "./context";
import { type Query, useQuery } from "./query";
import type { State } from "./url";

export const DEFAULT_FROM = "now-15m";

/** One side's choice of samples, as the URL spells it. */
export type Choice = Pick<State, "query" | "from" | "until" | "capture">;

export interface Scope extends Range {
  event: string;
  capture?: Capture;
  /** False for a file that does not say when its samples were taken. */
  timed: boolean;
  /** For a file without dates, the time that others are counted from. */
  origin?: number;
  /** The series and the times. */
  selection: Params;
  /** Those, the event and the filters. */
  params: Params;
}

export function either(...patterns: string[]): string {
  return patterns.filter(Boolean).join("|");
}

export function useScope(choice: Choice): Query<Scope> {
  const { state, now } = useApp();
  const found = useQuery("capture", choice.capture ? { id: choice.capture } : null);
  const capture = found.data?.id === choice.capture ? found.data : undefined;
  if (choice.capture && !capture) return { error: found.error, loading: found.loading };

  const from = choice.from || !capture ? parseTime(choice.from || DEFAULT_FROM, now) : capture.from;
  const until = choice.until ? parseTime(choice.until, now) : (capture?.until ?? now);
  // A capture's own range is left to the server, which knows it to the nanosecond.
  const own = capture && !choice.from && !choice.until;
  if (!own && !(from < until)) {
    const unread = Number.isNaN(from) ? choice.from : Number.isNaN(until) ? choice.until : "";
    const why = unread ? `“${unread}” is not a time` : "it needs a start before its end";
    const message = `The time range is not valid: ${why}.`;
    return { error: new SourceError(message, 400), loading: false };
  }

  const event = state.event || capture?.event || "cpu";
  const selection = {
    query: choice.query,
    capture: choice.capture,
    ...(own ? {} : rangeParams({ from, until })),
  };
  const filters = Object.fromEntries(FILTERS.map(([key]) => [key, state[key]]));
  const idle = waits(event) && state.idle !== "show" ? "hide" : "";
  const frames = state.frames || "language";
  const params = { ...selection, ...filters, event, idle, frames, paths: "true" };
  const timed = hasLength({ from, until }) && capture?.timed !== false;
  const origin = capture?.dated === false ? Math.floor(capture.from) : undefined;
  const data = { from, until, event, capture, timed, origin, selection, params };
  return { data, loading: false };
}

/** The same samples in another range. */
export function during(scope: Scope, range: Range, subsecond = scope.params.subsecond): Scope {
  const { from, until } = range;
  const times = rangeParams(range);
  const selection = { ...scope.selection, ...times };
  return { ...scope, from, until, selection, params: { ...scope.params, ...times, subsecond } };
}

/** The range, twice as long. */
export function widened({ from, until }: Range, now: number) {
  const span = Math.ceil(until - from);
  const end = Math.min(Math.ceil(until + span / 2), now);
  return rangeParams({ from: end - 2 * span, until: end });
}

/** The choice of all of a capture. */
export const wholeOf = (capture: string): Choice => ({ capture, query: "", from: "", until: "" });

/** The state that shows all of a capture. */
export const captureChoice = ({ id }: Capture) => ({ ...wholeOf(id), event: "", live: "" });

/** The continuous profile of what was captured, over the 15 minutes up to the capture's end. */
export function continuousOf(capture?: Capture): Choice {
  if (!capture || capture.origin === "upload") return wholeOf("");
  const until = Math.ceil(capture.until);
  return { capture: "", query: capture.query, ...rangeParams({ from: until - 900, until }) };
}
