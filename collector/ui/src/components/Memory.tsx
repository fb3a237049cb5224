// For events of memory: which question one answers, and the containers' use against their limit.
import { useQuery } from "../state/query";
import type { Scope } from "../state/scope";
import type { rangeParams } from "../text/time";
import { Chart, useMarks } from "./Timeline";

const MEMORY_QUESTIONS = new Map([
  ["retained", "Who leaks: what was allocated during the capture and was still live at its end."],
  ["alloc_space", "Who makes the garbage: all that was allocated, whether or not it was freed."],
  ["inuse_space", "The live heap, as the program's runtime has sampled it."],
  [
    "resident",
    "What a spike was: pages still in memory, by who first touched them. A slow leak reuses " +
      "pages that others touched, so capture retained for that.",
  ],
  ["resident_growth", "The part of resident that was touched in the 10 s before the kill."],
  ["memory_used", "What the containers' cgroups are charged for. Files can be taken back."],
  ["memory_limit", "The containers' limits."],
]);

export function MemoryCaption({ scope }: { scope: Scope }) {
  const { event, capture } = scope;
  if (!MEMORY_QUESTIONS.has(event) && !capture?.oom) return null;
  return (
    <div class="caption" role="note">
      {capture?.origin === "trigger" && <b>{capture.reason}</b>}
      <span class="muted">{capture?.error ?? MEMORY_QUESTIONS.get(event)}</span>
    </div>
  );
}

interface UseProps {
  scope: Scope;
  onSelect: (times: ReturnType<typeof rangeParams>) => void;
}

const BY_CONTAINER = { group_by: "namespace,pod,container", limit: "1000" };

/** Shown for events of memory, and wherever there has been a kill. */
export function MemoryUse({ scope, onSelect }: UseProps) {
  const kills = useMarks(scope).filter(({ oom }) => oom);
  const wanted = !scope.capture && (MEMORY_QUESTIONS.has(scope.event) || kills.length > 0);
  const of = (event: string) => (wanted ? { ...scope.selection, ...BY_CONTAINER, event } : null);
  const used = useQuery("timeline", of("memory_used")).data;
  const limit = useQuery("timeline", of("memory_limit")).data;
  if (!wanted || !used?.series.length) return null;
  // The sum of some containers' limits would be no limit to the use of all.
  const limited = limit?.series.length === used.series.length && limit.from === used.from;
  return (
    <section class="panel" aria-label="Memory">
      <div class="caption">
        <b>Memory in use</b>
        <span class="muted">
          {limited ? "The dashed line is the limit." : "Not all of these containers have a limit."}
        </span>
      </div>
      <div class="timeline">
        <Chart
          data={used}
          limit={limited ? limit : undefined}
          captures={kills}
          onSelect={onSelect}
        />
      </div>
    </section>
  );
}
