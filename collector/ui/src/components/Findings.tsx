// What is wrong with the selected containers, each with a link to the view that proves it.
import type { Finding, Labels } from "../data/api";
import { useApp } from "../state/context";
import { useQuery } from "../state/query";
import type { Scope } from "../state/scope";
import { NO_BASE } from "../state/sides";
import type { Patch } from "../state/url";
import { NO_FILTERS } from "../text/controls";
import { formatRange, rangeParams } from "../text/time";
import { plural, waits } from "../text/units";
import { Link } from "./controls";

const SHOWN = 3;

/** None for a file, and none while they are on their way or refused. */
export function useFindings(scope: Scope, wanted = true): Finding[] {
  const { state, status } = useApp();
  const stored = status.mode === "collector" && scope.capture?.origin !== "upload";
  const params = { ...scope.selection, own: state.own, library: state.library };
  const answer = useQuery("findings", wanted && stored ? params : null);
  const { query, capture } = scope.selection;
  const current = answer.asked?.query === query && answer.asked?.capture === capture;
  return wanted && stored && current ? (answer.data?.findings ?? []) : [];
}

function proofOf({ kind, proof }: Finding): Patch {
  const { query, event, capture = "", base } = proof;
  const times = capture ? { from: "", until: "" } : rangeParams(proof);
  const patch = { ...NO_FILTERS, ...NO_BASE, ...times, query, event, capture, live: "" };
  if (!base) {
    const view = kind === "stall" ? "heatmap" : "explore";
    return { ...patch, view, idle: waits(event) ? "hide" : "" };
  }
  const { from, until } = rangeParams(base);
  const before = { base_query: base.query, base_from: from, base_until: until };
  return { ...patch, ...before, view: "compare", rank: "rate" };
}

/** For a row of Overview, which `labels` name. */
export function Flags({ findings, labels }: { findings: Finding[]; labels: Labels }) {
  const own = findings.filter((finding) =>
    Object.entries(labels).every(
      ([name, value = ""]) =>
        finding.labels[name] === value || (name === "pod" && finding.other_pods?.includes(value)),
    ),
  );
  if (Object.keys(labels).length === 0) return null;
  return own
    .filter(({ kind }, i) => own.findIndex((other) => other.kind === kind) === i)
    .slice(0, SHOWN)
    .map((finding) => (
      <Link key={finding.kind} class="flag" to={proofOf(finding)} title={finding.summary}>
        {finding.kind}
      </Link>
    ));
}

export function Findings({ scope }: { scope: Scope }) {
  const findings = useFindings(scope, Boolean(scope.selection.query ?? "") || !!scope.capture);
  if (findings.length === 0) return null;
  return (
    <section class="panel findings" aria-label="Findings">
      <ol>
        {findings.slice(0, SHOWN).map((finding, i) => (
          <li key={i}>
            <Link class="flag" to={proofOf(finding)} title="Show what proves it">
              {finding.kind}
            </Link>
            <span>
              <b>{finding.summary}</b> {finding.detail}{" "}
              <span class="muted">
                {[
                  finding.labels.pod ?? finding.labels.container,
                  finding.other_pods && `and ${plural(finding.other_pods.length, "more pod")}`,
                  formatRange(finding.proof),
                ]
                  .filter(Boolean)
                  .join(", ")}
              </span>
              <code>Next: {finding.next}</code>
            </span>
          </li>
        ))}
      </ol>
      {findings.length > SHOWN && (
        <p class="muted">And {findings.length - SHOWN} more; narrow the selector to see them.</p>
      )}
    </section>
  );
}
