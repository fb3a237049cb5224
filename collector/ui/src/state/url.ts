// The whole state of the page, kept in the URL's fragment: #/explore?query=...
// The fragment works behind any prefix and in a file, and is never sent to a server.
import { useEffect, useState } from "preact/hooks";
import { withLabels } from "../data/selector";
import { traceSelector } from "../data/traces";

export const VIEWS = [
  "overview",
  "explore",
  "table",
  "heatmap",
  "threads",
  "compare",
  "captures",
  "health",
] as const;
export type View = (typeof VIEWS)[number];

// These go along from one view to the next.
const SHARED = [
  ...["query", "event", "from", "until", "capture", "live"],
  ...["thread", "tids", "focus", "ignore", "hide", "subsecond", "idle"],
  ...["frames", "own", "library"],
  ...["group", "invert", "shape", "color", "search", "trunk", "nodes"],
] as const;
const OF_ONE_VIEW = [
  ...["by", "path", "sort", "match", "function", "callers", "callees", "region", "band"],
  ...["base_query", "base_from", "base_until", "base_capture", "rank"],
] as const;
const KEYS = [...SHARED, ...OF_ONE_VIEW];

/** An empty value is the default. Anyone can write a link, so any value may be nonsense. */
export type State = Record<(typeof KEYS)[number], string> & { view: View | "" };
export type Patch = Partial<State>;

export function readState(hash = location.hash): State {
  const [, view, search] = /^#?\/?(\w*)\??(.*)$/s.exec(hash) ?? ["", "", ""];
  const params = new URLSearchParams(search);
  const values = Object.fromEntries(KEYS.map((key) => [key, params.get(key) ?? ""]));
  const state = { ...values, view: VIEWS.find((one) => one === view) ?? "" } as State;
  // A tracing system's link: #/explore?trace_id=ID
  const trace_id = params.get("trace_id");
  if (!trace_id) return state;
  const query = traceSelector(trace_id) || withLabels("", { trace_id });
  return { ...state, ...showingTrace(state, query) };
}

/** A trace may cross every service, and be older than the usual range. */
export function showingTrace({ view, from, until, capture }: State, query: string): Patch {
  return {
    view: view === "overview" || !view ? "explore" : view,
    query,
    from: from || until || capture ? from : "now-1h",
  };
}

/** The address of `state` with `patch` applied. Naming a view leaves the old view's state behind. */
export function hrefOf(state: State, patch: Patch): string {
  const params = new URLSearchParams();
  const kept: readonly string[] = patch.view ? SHARED : KEYS;
  for (const key of KEYS) {
    const value = patch[key] ?? (kept.includes(key) ? state[key] : "");
    if (value) params.set(key, value);
  }
  return `#/${patch.view ?? state.view}?${params.toString()}`.replace(/\?$/, "");
}

/** Goes to the patched state. Typing replaces the entry, so that Back is not one letter a step. */
export function go(patch: Patch, how: "push" | "replace" = "push") {
  const state = readState();
  const href = hrefOf(state, patch);
  if (href === hrefOf(state, {})) return;
  history[how === "push" ? "pushState" : "replaceState"](null, "", href);
  dispatchEvent(new Event("hashchange"));
}

export function useUrlState(): State {
  const [state, setState] = useState(() => readState());
  useEffect(() => {
    const update = () => setState(readState());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return state;
}
