// The collector's answers, as ../../../http/openapi.yaml describes them. Times are Unix seconds.

export type Labels = Partial<Record<string, string>>;
export type Counts = Record<string, number>;

export interface Status {
  version: string;
  /** "page" is a self-contained file, which has no server. */
  mode: "collector" | "view" | "page";
  now: number;
  oldest: number;
  newest: number;
  agents: number;
  /** What an agent needs to connect. A page has none. */
  agent_port?: { number: number; token: boolean; tls: boolean };
  can_capture: boolean;
  can_upload: boolean;
}

export interface Measure {
  event: string;
  /** "1e-2" is for decimal counts, whose weights are then hundredths. */
  unit: string;
  /** Weights are means of snapshots, such as the live heap, and not sums. */
  level?: boolean;
}

export interface Quality {
  samples: number;
  whole: number;
  incomplete: Counts;
  /** The weights are sums, as of bytes, and `samples` only counts their records. */
  tally?: boolean;
}

export interface Summary extends Measure, Quality {
  from: number;
  until: number;
  /** The time selected, which `subsecond` makes less than the range. */
  seconds: number;
  total: number;
}

export interface Frame {
  id: string;
  name: string;
  kind: string;
  inlined?: boolean;
  /** The program's own code, by its language's conventions. */
  own?: boolean;
  file?: string;
  line?: number;
  module?: string;
  label?: string;
}

/** Nodes in depth-first order, as parallel arrays. */
export interface Tree {
  frames: Frame[];
  frame: number[];
  depth: number[];
  self: number[];
  total: number[];
  base_self?: number[];
  base_total?: number[];
  /** In a diff, 1 for a node whose total passes the test that `changes` did. */
  changed?: number[];
  pruned: boolean;
}

export interface Series {
  labels: Labels;
  other?: boolean;
  total: number;
  values: number[];
}

export interface Timeline extends Measure {
  from: number;
  until: number;
  step: number;
  series: Series[];
}

export interface HeatMap {
  from: number;
  until: number;
  rows: number;
  max: number;
  counts: number[];
}

export interface ThreadRow {
  labels: Labels;
  pid: number;
  tid: number;
  name: string;
  /** Pairs: an index into `kinds`, or -1 for nothing known, and a number of columns. */
  runs: number[];
  /** By kind. */
  seconds: number[];
}

export interface Threads {
  from: number;
  until: number;
  columns: number;
  kinds: string[];
  threads: ThreadRow[];
  /** Those left out for only waiting for work, and for the limit. */
  idle: number;
  more: number;
}

export interface Weights {
  self: number;
  total: number;
}

export interface FunctionRow extends Weights {
  frame: Frame;
  groups?: (Weights & { labels: Labels })[];
}

export interface Functions {
  summary: Summary;
  count: number;
  functions: FunctionRow[];
}

export interface Line extends Weights {
  file: string;
  line: number;
  url?: string;
}

/** The text around the lines that are in the first one's file. */
export type Excerpt =
  | { path: string; doubtful: boolean; rows: { line: number; text: string }[] }
  | { error: string };

export interface Sandwich extends Weights {
  summary: Summary;
  callers: Tree;
  callees: Tree;
  lines: Line[];
  source?: Excerpt;
}

export interface Cost extends Weights {
  self_share: number;
  total_share: number;
  self_rate: number;
  total_rate: number;
}

export interface Change {
  frame: Frame;
  before: Cost;
  after: Cost;
  part: keyof Weights;
  z: number;
  /** The program's own function that most likely explains the rest. It comes first. */
  cause?: boolean;
}

export interface Graph {
  summary: Summary;
  tree: Tree;
  /** With `match`: the weight of the stacks that show such a function, pruned or not. */
  matched_total?: number;
}

export interface Diff extends Graph {
  base: Summary;
  changes: Change[];
  within_noise: number;
  /** About the largest change that could go unseen, in the unit of the ranking. */
  resolution: number;
}

export interface CaptureRequest {
  query: string;
  event: string;
  frequency: number;
  seconds: number;
}

export interface Capture {
  id: string;
  origin: "request" | "trigger" | "upload";
  state: "running" | "done" | "failed";
  reason?: string;
  /** It is what an agent knew at an OOM kill, which was at `until`. */
  oom?: boolean;
  error?: string;
  query: string;
  event: string;
  frequency: number;
  from: number;
  until: number;
  /** False for a file whose samples have no times. */
  timed?: boolean;
  /** False for a file without dates. Its times then only tell how far apart samples are. */
  dated?: boolean;
  stopping?: boolean;
  /** Those that the profile in a page had passed when it was exported. */
  filters?: string;
  progress: number;
  samples: number;
  nodes: string[];
  labels: Labels;
}

export interface Delivery {
  node: string;
  stored: number;
  drops: Counts;
}

export interface Agent extends Quality, Delivery {
  version: string;
  sampler: string;
  connected: boolean;
  /** It reports to another collector of the same store. */
  elsewhere: boolean;
  last_seen: number;
  lag: number;
  clock_skew?: number;
  spool_bytes: number;
}

/** Stored samples. */
export interface Proof {
  query: string;
  from: number;
  until: number;
  capture?: string;
}

export interface Finding {
  kind: string;
  summary: string;
  detail?: string;
  next: string;
  labels: Labels;
  other_pods?: string[];
  proof: Proof & { event: string; base?: Proof };
}

/** The answer of each route. `values` takes a label's `name`, and `capture` an `id`. */
export interface Routes {
  status: Status;
  events: Measure[];
  labels: string[];
  values: string[];
  tree: Graph;
  timeline: Timeline;
  heatmap: HeatMap;
  findings: { findings: Finding[] };
  waits: { seconds: Counts };
  threads: Threads;
  dump: { text: string };
  functions: Functions;
  sandwich: Sandwich;
  diff: Diff;
  captures: Capture[];
  capture: Capture;
  agents: Agent[];
  losses: Delivery[];
  damage: { from: number; until: number }[];
}

/** A route's parameters. An empty one is the same as an absent one. */
export type Params = Partial<Record<string, string>>;
