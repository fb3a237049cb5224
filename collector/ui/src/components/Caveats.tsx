// What makes the selected samples less than they seem.
import type { Delivery } from "../data/api";
import { lifetime, sumOfSeries } from "../data/timelines";
import { namesEndpoint, OTHER_ENDPOINTS } from "../data/traces";
import { useApp } from "../state/context";
import { useEvery, useQuery } from "../state/query";
import type { Scope } from "../state/scope";
import { formatRange, rangeParams } from "../text/time";
import { formatShare, plural } from "../text/units";
import { Link } from "./controls";
import { Notice } from "./states";
import { WaitSplit } from "./Waits";

/** The share of an agent's samples from which their loss matters. */
export const NOTABLE_LOSS = 0.01;
const NOTABLE_GAP = 0.1; // of the range

export const droppedBy = ({ drops }: Delivery) => Object.values(drops).reduce((a, b) => a + b, 0);
export const lossOf = (node: Delivery) => droppedBy(node) / (droppedBy(node) + node.stored || 1);

function Losses({ scope }: { scope: Scope }) {
  const losses = useQuery("losses", { ...scope.selection, event: scope.event }).data ?? [];
  const notable = losses.filter((node) => lossOf(node) >= NOTABLE_LOSS);
  const worst = notable.sort((a, b) => lossOf(b) - lossOf(a)).at(0);
  if (!worst) return null;
  return (
    <Notice>
      {worst.node} lost {formatShare(lossOf(worst))} of its samples around this time (
      {Object.keys(worst.drops).join(", ")})
      {notable.length > 1 && `, and ${plural(notable.length - 1, "other node")} lost some`}, so use
      may be higher than shown. <Link to={{ view: "health" }}>See Health</Link>
    </Notice>
  );
}

function Damage({ scope }: { scope: Scope }) {
  const span = useQuery("damage", { ...scope.selection, event: scope.event }).data?.at(0);
  if (!span) return null;
  return (
    <Notice>
      The store was damaged, so samples or names of {formatRange(span)} may be missing.
    </Notice>
  );
}

function TooManyEndpoints({ scope }: { scope: Scope }) {
  const { selection, event } = scope;
  const selected = namesEndpoint(selection.query ?? "");
  const values = useQuery("values", selected ? { ...selection, event, name: "endpoint" } : null);
  if (!values.data?.includes(OTHER_ENDPOINTS)) return null;
  return (
    <Notice>
      There are too many endpoints to keep apart. Some samples are under {OTHER_ENDPOINTS}, so a
      rare endpoint's use may be higher than shown.
    </Notice>
  );
}

export function Caveats({ scope }: { scope: Scope }) {
  const { capture } = scope;
  // Its samples show by themselves when it ends.
  useEvery(2, capture?.state === "running", useApp().refresh);
  return (
    <>
      <WaitSplit scope={scope} />
      <Damage scope={scope} />
      {!capture && <Losses scope={scope} />}
      <TooManyEndpoints scope={scope} />
      {capture?.filters && <Notice>Exported with filters: {capture.filters}</Notice>}
      {capture?.error && capture.state !== "failed" && <Notice>Note: {capture.error}</Notice>}
    </>
  );
}

/** Warns of a range that begins before its samples do, or ends after, which lowers every rate. */
export function Coverage(props: {
  scope: Scope;
  onTrim?: (times: ReturnType<typeof rangeParams>) => void;
}) {
  const { scope, onTrim } = props;
  const { event, selection } = scope;
  // The collector knows a series' life to the minute, and the timeline tells the rest.
  const life = useQuery("status", scope.capture ? null : { query: selection.query, event }).data;
  const late = life !== undefined && life.oldest + 60 > scope.from;
  const early = life !== undefined && life.newest - 60 < scope.until;
  const timeline = useQuery("timeline", late || early ? { ...selection, event } : null).data;
  const seen = timeline && !timeline.level && lifetime(timeline, sumOfSeries(timeline));
  if (!seen) return null;
  const from = late ? Math.max(seen.from, scope.from) : scope.from;
  const until = early ? Math.min(seen.until, scope.until) : scope.until;
  const covered = (until - from) / (scope.until - scope.from);
  if (covered <= 0 || covered > 1 - NOTABLE_GAP) return null;
  return (
    <Notice>
      Samples cover only {formatRange({ from, until })}, which is {formatShare(covered)} of{" "}
      {onTrim ? "this range" : "that period"}, so its rates are too low.{" "}
      {onTrim && (
        <button class="inline" onClick={() => onTrim(rangeParams({ from, until }))}>
          Trim the range
        </button>
      )}
    </Notice>
  );
}
