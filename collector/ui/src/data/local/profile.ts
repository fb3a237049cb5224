// The profiles that `-o out.html` puts into the page. ../../../pack.cc writes them.
import type { Frame, Labels, Measure } from "../api";
import { kindNumbered } from "../kinds";

interface Packed {
  name: string;
  /** The URL's fragment to open with. */
  view: string;
  filters: string;
  caveats: string;
  dated: boolean;
  /** Unix microseconds, as are the samples' times; 0 when unknown. */
  start: number;
  end: number;
  strings: string[];
  frames: [
    name: number,
    file: number,
    module: number,
    line: number,
    kind: number,
    flags: number,
    id: number,
    own: number,
    nameWithPath: string,
  ][];
  headings: [label: string, value: string, id: number][];
  /** Indices of frames, outermost first. */
  stacks: number[][];
  /** For each stack, a digit for each frame: the last of `all`, `language` and `own` to show it. */
  choices: string[];
  threads: [name: number, pid: number, tid: number][];
  series: (Measure & { tally: boolean; period: number; labels: Labels })[];
  samples: Record<"time" | "weight" | "count" | "stack" | "thread" | "series", number[]>;
}

/** A place in a function. */
export interface Site extends Frame {
  file: string;
  line: number;
  compiled: boolean;
  own: boolean;
  /** Without its module's path, as files spell it. */
  plainName: string;
}

export interface Profile extends Omit<Packed, "headings" | "stacks" | "threads"> {
  sites: Site[];
  stacks: Site[][];
  threads: { name: string; pid: number; tid: number }[];
  /** By label and value, with a space between. */
  headings: Map<string, Frame>;
}

const INLINED = 1;
const COMPILED = 2;

const idOf = (fingerprint: number) => fingerprint.toString(16).padStart(8, "0");

export function getOrAdd<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

export async function unpack(base64: string): Promise<Profile> {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const packed = (await new Response(json).json()) as Packed;
  const { strings } = packed;

  const sites = packed.frames.map(
    ([name, file, module, line, kind, flags, id, own, nameWithPath]): Site => ({
      id: idOf(id),
      name: nameWithPath || strings[name],
      plainName: strings[name],
      own: own !== 0,
      kind: kindNumbered(kind).id,
      inlined: (flags & INLINED) !== 0,
      compiled: (flags & COMPILED) !== 0,
      file: strings[file],
      module: strings[module],
      line,
    }),
  );
  const headings = packed.headings.map(([label, name, id]): [string, Frame] => [
    `${label} ${name}`,
    { id: idOf(id), name, kind: "group", label },
  ]);
  return {
    ...packed,
    sites,
    stacks: packed.stacks.map((stack) => stack.map((frame) => sites[frame])),
    threads: packed.threads.map(([name, pid, tid]) => ({ name: strings[name], pid, tid })),
    headings: new Map(headings),
  };
}
