// Where the fleet's time goes, and what grew.
import {
  ChangeCells,
  EndpointName,
  FunctionLink,
  RateCell,
  rateHeading,
  ShareCell,
  Sparkline,
} from "../components/cells";
import { Coverage } from "../components/Caveats";
import { Link, Segments } from "../components/controls";
import { Flags, useFindings } from "../components/Findings";
import { List } from "../components/List";
import { NoSamples } from "../components/NoSamples";
import { Quality } from "../components/Quality";
import { Answer, Empty, Panel } from "../components/states";
import { Chart, useMarks } from "../components/Timeline";
import type { Finding, Labels, Timeline } from "../data/api";
import { havingLabel, withLabels } from "../data/selector";
import { remainder, sumOfSeries } from "../data/timelines";
import { useApp } from "../state/context";
import { useQuery } from "../state/query";
import { during, type Scope } from "../state/scope";
import { go } from "../state/url";
import { PLACE_LABELS, placeName } from "../text/names";
import { selectedSeconds } from "../text/time";
import { formatRate, formatRateWithUnit, formatSeconds, rateName, rateOf } from "../text/units";

// The labels that name a row, innermost first. A level is offered where its first label exists.
const LEVELS = [
  { name: "Namespaces", labels: ["namespace"] },
  { name: "Workloads", labels: ["workload", "namespace"] },
  { name: "Pods", labels: ["pod", "namespace"] },
  { name: "Containers", labels: ["container", "pod", "namespace"] },
  { name: "Containers", labels: ["container_id"] },
  { name: "Services", labels: ["service_name"] },
  { name: "Processes", labels: ["process"] },
  { name: "Nodes", labels: ["node"] },
];
const FIRST_CHOICES = ["workload", "container", "container_id", "service_name", "process"];
/** Whose an endpoint is, innermost first. */
const OWNERS = ["workload", "service_name", "namespace"];
const TOP_FUNCTIONS = 12;

function levelsOf(present: string[]) {
  const levels = LEVELS.filter(({ labels }) => present.includes(labels[0]));
  return levels.filter((level, i) => level.name !== levels.at(i - 1)?.name || i === 0);
}

/** A timeline's totals are of whole steps, but for what lies ahead or outside a capture. */
function meanOf(weight: number, timeline: Timeline, scope: Scope): number {
  const until = Math.min(timeline.until, Math.max(scope.until, Date.now() / 1000));
  const range = scope.capture ? scope : { from: timeline.from, until };
  const seconds = selectedSeconds(range, scope.params.subsecond);
  return rateOf(weight, { ...timeline, seconds }) ?? 0;
}

function PlaceLink({ names, labels }: { names: string[]; labels: Labels }) {
  const { state } = useApp();
  const [own, ...outer] = names.map(
    (name) => labels[name]?.slice(0, name === "container_id" ? 12 : undefined) ?? "",
  );
  // An absent outer label is left out, which keeps the selector short outside Kubernetes.
  const kept = names.filter((name, i) => i === 0 || labels[name]).reverse();
  const query = withLabels(
    state.query,
    Object.fromEntries(kept.map((name) => [name, labels[name]])),
  );
  return (
    <Link class="name" to={{ view: "explore", query }} title={query}>
      {names[0] === "endpoint" ? (
        <EndpointName endpoint={own} />
      ) : (
        <span>{own || `(no ${names[0]})`}</span>
      )}
      <small>{[...new Set(outer)].filter(Boolean).reverse().join(" / ")}</small>
    </Link>
  );
}

function Places(props: {
  timeline: Timeline;
  names: string[];
  scope: Scope;
  findings?: Finding[];
}) {
  const { timeline, names, scope, findings = [] } = props;
  const all = timeline.series.reduce((sum, { total }) => sum + total, 0);
  return (
    <div class="scroll">
      <List>
        <thead>
          <tr>
            <th>Name</th>
            <th class="optional">Trend</th>
            <th class="number optional">Peak</th>
            <th class="number">{rateName(timeline)}</th>
            <th class="number share">Share</th>
          </tr>
        </thead>
        <tbody>
          {timeline.series.map(({ labels, other, total, values }) => (
            <tr key={JSON.stringify([labels, other])}>
              <td>
                <div class="flagged">
                  {other ? "All others" : <PlaceLink names={names} labels={labels} />}
                  <Flags findings={findings} labels={labels} />
                </div>
              </td>
              <td class="optional">
                <Sparkline values={values} />
              </td>
              <td class="number muted optional">{formatRate(Math.max(...values), timeline)}</td>
              <td class="number">{formatRate(meanOf(total, timeline, scope), timeline)}</td>
              <ShareCell part={total} whole={all} />
            </tr>
          ))}
        </tbody>
      </List>
    </div>
  );
}

/** `usage` is the timeline of all the samples. */
function Endpoints({
  scope,
  usage,
  present,
}: {
  scope: Scope;
  usage: Timeline;
  present: string[];
}) {
  const owners = OWNERS.filter((name) => present.includes(name));
  const fallback = FIRST_CHOICES.filter((name) => present.includes(name)).slice(0, 1);
  const names = ["endpoint", ...(owners.length > 0 ? owners : fallback)];
  const endpoints = useQuery("timeline", {
    ...scope.params,
    query: havingLabel(scope.params.query ?? "", "endpoint"),
    group_by: names.join(","),
    step: String(usage.step),
  });
  return (
    <Panel title="Endpoints">
      <Answer to={endpoints}>
        {(data) => (
          <Places
            timeline={{ ...data, series: [...data.series, ...remainder(usage, data)] }}
            names={endpoints.asked?.group_by?.split(",") ?? names}
            scope={scope}
          />
        )}
      </Answer>
    </Panel>
  );
}

function Hottest({ scope, present }: { scope: Scope; present: string[] }) {
  const table = useQuery("functions", {
    ...scope.params,
    limit: String(TOP_FUNCTIONS),
    group_by: PLACE_LABELS.find((name) => present.includes(name)),
  });
  return (
    <Panel title="Hottest functions" tools={table.data && <Quality of={table.data.summary} />}>
      <Answer to={table}>
        {({ summary, functions }) => (
          <div class="scroll">
            <List>
              <thead>
                <tr>
                  <th>Function</th>
                  <th class="place optional">Mostly in</th>
                  <th class="number optional">{rateHeading(summary)}</th>
                  <th class="number share">Self</th>
                </tr>
              </thead>
              <tbody>
                {functions
                  .filter(({ self }) => self > 0)
                  .map(({ frame, self, groups }) => (
                    <tr key={frame.id}>
                      <td>
                        <FunctionLink frame={frame} to={{ view: "table", function: frame.name }} />
                      </td>
                      <td class="muted place optional">{placeName(groups?.at(0)?.labels ?? {})}</td>
                      <RateCell weight={self} of={summary} />
                      <ShareCell part={self} whole={summary.total} />
                    </tr>
                  ))}
              </tbody>
            </List>
          </div>
        )}
      </Answer>
    </Panel>
  );
}

function Growth({ scope }: { scope: Scope }) {
  const diff = useQuery("diff", { ...scope.params, sort: "rate", max_nodes: "1" });
  const period = `the ${formatSeconds(scope.until - scope.from)} before`;
  return (
    <Panel
      title="Grew most"
      tools={<Link to={{ view: "compare", rank: "rate" }}>Against {period}</Link>}
    >
      <Coverage scope={during(scope, { from: 2 * scope.from - scope.until, until: scope.from })} />
      <Answer to={diff}>
        {(data) => {
          const { base, summary, changes } = data;
          const grown = changes
            .filter(
              ({ cause, part, before, after }) =>
                cause ?? (part === "self" && after.self_rate > before.self_rate),
            )
            .slice(0, TOP_FUNCTIONS);
          if (base.samples === 0) return <Empty title={`No samples in ${period}`} />;
          if (grown.length === 0) return <Empty title="Nothing grew beyond sampling noise" />;
          return (
            <div class="scroll">
              <List>
                <thead>
                  <tr>
                    <th>Function</th>
                    <th class="number optional">Before</th>
                    <th class="number">Now</th>
                    <th class="number">{rateName(summary)}</th>
                  </tr>
                </thead>
                <tbody>
                  {grown.map((change) => (
                    <tr key={change.frame.id}>
                      <td>
                        <FunctionLink
                          frame={change.frame}
                          to={{ view: "table", function: change.frame.name }}
                        />
                      </td>
                      <ChangeCells change={change} rank="rate" of={summary} />
                    </tr>
                  ))}
                </tbody>
              </List>
            </div>
          );
        }}
      </Answer>
    </Panel>
  );
}

function Total({ timeline, scope }: { timeline: Timeline; scope: Scope }) {
  const weight = timeline.series.reduce((sum, { total }) => sum + total, 0);
  const mean = meanOf(weight, timeline, scope);
  return (
    <div class="panel total">
      <div class="stat">
        <span>Average</span>
        <b>{formatRateWithUnit(mean, timeline)}</b>
        <span>Peak {formatRate(Math.max(...sumOfSeries(timeline)), timeline)}</span>
      </div>
      <div class="timeline">
        <Chart
          data={timeline}
          captures={useMarks(scope)}
          onSelect={(times) => go({ ...times, live: "" })}
        />
      </div>
    </div>
  );
}

export function Overview({ scope }: { scope: Scope }) {
  const { state } = useApp();
  const labels = useQuery("labels", scope.selection);
  const present = labels.data ?? [];
  const hasEndpoints = present.includes("endpoint");
  const findings = useFindings(scope);
  const levels = levelsOf(present);
  const chosen = [state.by, ...FIRST_CHOICES].map((by) =>
    levels.find((one) => one.labels[0] === by),
  );
  const names = (chosen.find(Boolean) ?? levels.at(0))?.labels ?? ["service_name"];
  const timeline = useQuery(
    "timeline",
    labels.data ? { ...scope.params, group_by: names.join(",") } : null,
  );
  return (
    <Answer to={labels.data ? timeline : { ...labels, data: undefined }}>
      {(data) =>
        data.series.every(({ total }) => total === 0) ? (
          <div class="panel fill">
            <NoSamples scope={scope} />
          </div>
        ) : (
          <div class="overview">
            <Total timeline={data} scope={scope} />
            <Panel
              title="Usage"
              class={hasEndpoints ? "" : "places"}
              tools={
                <Segments
                  label="Level"
                  value={names[0]}
                  options={levels.map(({ name, labels }) => [labels[0], name])}
                  onChange={(by) => go({ by })}
                />
              }
            >
              <Places
                timeline={data}
                names={timeline.asked?.group_by?.split(",") ?? names}
                scope={scope}
                findings={findings}
              />
            </Panel>
            <Hottest scope={scope} present={present} />
            {hasEndpoints && <Endpoints scope={scope} usage={data} present={present} />}
            <Growth scope={scope} />
          </div>
        )
      }
    </Answer>
  );
}
