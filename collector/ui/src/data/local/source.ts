// Answers the collector's routes from the profiles in the page. Each is a capture.
import type { Capture, Params, Routes } from "../api";
import { type ExportFormat, type Source, SourceError } from "../source";
import { diff } from "./changes";
import { folded } from "./folded";
import { FunctionTable } from "./functions";
import type { Profile } from "./profile";
import { matchingSeries, rangeOf, select } from "./select";
import { functions } from "./tables";
import { threadsOf, waitsOf } from "./threads";
import { heatMap, timeline } from "./times";
import { sandwich, treeOf } from "./trees";

const sorted = (texts: string[]) => [...new Set(texts)].filter(Boolean).sort();

export class LocalSource implements Source {
  readonly formats: ExportFormat[] = ["folded"];

  constructor(private readonly profiles: Profile[]) {}

  private readonly routes: { [R in keyof Routes]: (params: Params) => Routes[R] } = {
    status: () => ({
      version: "",
      mode: "page",
      now: Date.now() / 1000,
      oldest: 0,
      newest: 0,
      agents: 0,
      can_capture: false,
      can_upload: false,
    }),
    events: (params) => {
      const measures = this.series(params).map(({ event, unit, level }) => ({
        event,
        unit,
        level,
      }));
      const events = sorted(measures.map(({ event }) => event));
      return events.flatMap((event) => measures.find((one) => one.event === event) ?? []);
    },
    labels: (params) => sorted(this.series(params).flatMap(({ labels }) => Object.keys(labels))),
    values: (params) =>
      sorted(this.series(params).map(({ labels }) => labels[params.name ?? ""] ?? "")),
    tree: (params) => {
      const selection = this.select(params);
      return { summary: selection.summary, tree: treeOf(new FunctionTable(), params, selection) };
    },
    timeline: (params) => timeline(this.profile(params.capture), params),
    heatmap: (params) => heatMap(this.profile(params.capture), params),
    waits: (params) => waitsOf(this.profile(params.capture), params),
    threads: (params) => threadsOf(this.profile(params.capture), params),
    dump: () => {
      throw new SourceError("This page shows a dump as a graph, in Explore.", 400);
    },
    functions: (params) => functions(this.select(params), params),
    sandwich: (params) => sandwich(this.select(params), params.function ?? ""),
    diff: (params) => {
      const selection = this.select(params);
      const base = this.select({
        ...params,
        event: params.base_event || selection.summary.event,
        query: params.base_query || params.query,
        capture: params.base_capture || params.capture,
        from: params.base_from,
        until: params.base_until,
      });
      return diff(base, selection, params);
    },
    captures: () => this.profiles.map((_, i) => this.capture(String(i + 1))).reverse(),
    capture: (params) => this.capture(params.id ?? ""),
    findings: () => ({ findings: [] }),
    agents: () => [],
    losses: () => [],
    damage: () => [],
  };

  async get<R extends keyof Routes>(route: R, params: Params, signal?: AbortSignal) {
    // Lets the page draw, and a question that was just replaced be dropped, before the work.
    await new Promise((resolve) => setTimeout(resolve));
    signal?.throwIfAborted();
    return this.routes[route](params);
  }

  export(_: ExportFormat, params: Params) {
    return Promise.resolve(new Blob(folded(this.profile(params.capture), params)));
  }

  startCapture = () => Promise.reject(new SourceError("This file has no collector.", 403));
  stopCapture = this.startCapture;
  upload = this.startCapture;

  private profile(id = ""): Profile {
    const profile = this.profiles.find((_, i) => String(i + 1) === (id || "1"));
    if (!profile) throw new SourceError(`This file holds no profile ${id}.`, 404);
    return profile;
  }

  private series(params: Params) {
    return matchingSeries(this.profile(params.capture), params);
  }

  private select(params: Params) {
    return select(this.profile(params.capture), params);
  }

  private capture(id: string): Capture {
    const profile = this.profile(id);
    const { name, caveats, filters, dated, samples } = profile;
    return {
      id,
      origin: "upload",
      state: "done",
      reason: name,
      query: "",
      event: this.series({ capture: id }).at(0)?.event ?? "cpu",
      frequency: 0,
      error: caveats,
      filters,
      ...rangeOf(profile),
      dated,
      timed: samples.time.some((time) => time > 0),
      progress: 1,
      samples: samples.count.reduce((sum, count) => sum + count, 0),
      nodes: [],
      labels: {},
    };
  }
}
