// What frames, groups and captures are called.
import type { Capture, Frame, Labels } from "../data/api";
import { kindNamed } from "../data/kinds";
import { formatTime } from "./time";

// As in "Cart.total (cart.py)". Imported profiles do not give a frame's kind, so this goes by name.
const SCRIPT_FILE = / \(([^()]+?)(?::\d+)*\)$/;

export const isCode = ({ kind }: Frame) => kind !== "root" && kind !== "group";

export const frameName = (frame: Frame) => frame.name || `(no ${frame.label ?? "name"})`;

/** With its module's path, and without that, as files and people spell it. */
export const spellings = ({ name }: Frame) => [
  name,
  name.replace(/ \([^()]*\/(?=[^()]*\)$)/, " ("),
];

export const isMatch = (frame: Frame, pattern: RegExp) =>
  spellings(frame).some((name) => pattern.test(name));

export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);

/** The parts between the `::` that lie outside template arguments. */
function scopesOf(name: string): string[] {
  const starts = [0];
  let depth = 0;
  for (const { 0: token, index } of name.matchAll(/operator[<>-]+|->|::|[<>]/g)) {
    depth += token === "<" ? 1 : token === ">" ? -1 : 0;
    if (token === "::" && depth <= 0) starts.push(index + 2);
  }
  return starts.map((start, i) => name.slice(start, (starts.at(i + 1) ?? name.length + 2) - 2));
}

/** The end of a qualified name, which tells most: `HashMap.get` of `java.util.HashMap.get`. */
export function shortName(frame: Frame): string {
  const name = frameName(frame);
  if (!isCode(frame) || name.startsWith("[")) return name;
  // Other tools' files mark Java only as compiled.
  const dotted =
    kindNamed(frame.kind).dotted ?? (frame.kind === "jit" && /^[\w$]+(\.[\w$<>]+){2,}$/.test(name));
  if (dotted) return name.split(".").slice(-2).join(".");
  if (SCRIPT_FILE.test(name)) return name.replace(SCRIPT_FILE, "");
  const scopes = scopesOf(name).map((scope) => scope.replace(/<.+>/, "<…>"));
  return baseName(scopes.slice(-2).join("::")) || name;
}

/** The start of the name, before its short form. It gives way first where there is little room. */
export function qualifierOf(frame: Frame): string {
  const short = shortName(frame);
  // Methods of a template differ only after its arguments.
  const end = short.includes("<…>") ? (scopesOf(frame.name).at(-1) ?? "") : short;
  return end && frame.name.endsWith(end) ? frame.name.slice(0, -end.length) : "";
}

/** The library, package or file that a function belongs to. */
export function packageOf({ name, kind, file, module }: Frame): string {
  if (kind === "kernel") return "kernel";
  if (kindNamed(kind).dotted) return name.split(".").slice(0, -2).join(".");
  const script = SCRIPT_FILE.exec(name)?.[1];
  if (script) {
    const installed = /.*(?:-packages|node_modules)\/([^/]+)/.exec(file ?? "")?.[1];
    return installed ?? /^\w+(?=\/)/.exec(script)?.[0] ?? baseName(script);
  }
  // A C++ or Rust namespace, or a Go import path.
  const qualifier = /^<?(\w+)::|^((?:[\w.-]+\/)*[\w-]+)\.(?!cold|part|isra|constprop)[(\w]/.exec(
    name,
  );
  return qualifier ? qualifier[1] || qualifier[2] : baseName(module ?? "");
}

/** The labels that tell best where something runs, most telling first. */
export const PLACE_LABELS = ["workload", "container", "service_name", "process"];

export const placeName = (labels: Labels) =>
  PLACE_LABELS.map((name) => labels[name]).find(Boolean) ?? "";

export function captureName({ origin, reason, labels, query, id }: Capture): string {
  if (origin === "upload") return reason || id;
  return labels.pod || placeName(labels) || query || id;
}

/** What became of a capture, and how that is coloured. */
export function captureState({ state, stopping, samples, error }: Capture): [string, string] {
  if (state === "running") return [stopping ? "Stopping" : "Running", "muted"];
  if (state === "failed")
    return error?.endsWith("cancelled") ? ["Cancelled", "muted"] : ["Failed", "bad"];
  return samples === 0 ? ["No samples", "doubtful"] : ["Done", error ? "doubtful" : "good"];
}

/** Enough to tell a capture from others of the same pod, or a file from its namesake. */
export function captureTitle(capture: Capture): string {
  const { event, from, dated, state, samples } = capture;
  const time = dated !== false && formatTime(from, false).slice(5);
  const trouble = (state !== "done" || samples === 0) && captureState(capture)[0].toLowerCase();
  return [captureName(capture), event, time, trouble].filter(Boolean).join(" · ");
}
