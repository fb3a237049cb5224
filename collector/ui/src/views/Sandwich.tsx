// One function: its trend, callers, callees, hot lines, and where it runs.
import { useMemo } from "preact/hooks";
import { ShareCell } from "../components/cells";
import { Link } from "../components/controls";
import { List } from "../components/List";
import { Answer, Empty } from "../components/states";
import { Timeline } from "../components/Timeline";
import type { Summary, Tree } from "../data/api";
import { exactly, withLabels } from "../data/selector";
import { byKind } from "../flame/colors";
import { Details } from "../flame/Details";
import { FlameCanvas } from "../flame/FlameCanvas";
import { Layout } from "../flame/layout";
import { ROW } from "../flame/rows";
import { useApp } from "../state/context";
import { useQuery } from "../state/query";
import type { Scope } from "../state/scope";
import { go } from "../state/url";
import { baseName, PLACE_LABELS, placeName } from "../text/names";
import { formatRateWithUnit, formatShare, rateOf } from "../text/units";
import { Lines } from "./Lines";

const MOST_ROWS = 9;

function Half({
  side,
  tree,
  summary,
}: {
  side: "callers" | "callees";
  tree: Tree;
  summary: Summary;
}) {
  const { state, theme } = useApp();
  const layout = useMemo(() => new Layout(tree), [tree]);
  const palette = useMemo(() => byKind(tree, theme), [tree, theme]);
  const rows = tree.depth.reduce((most, depth) => Math.max(most, depth + 1), 1);
  const label = side === "callers" ? "Callers" : "Callees";
  return (
    <>
      <h3>{label}</h3>
      <div class="half" style={{ height: Math.min(rows, MOST_ROWS) * ROW }}>
        <FlameCanvas
          label={label}
          layout={layout}
          root={layout.find(state[side])}
          palette={palette}
          upward={side === "callers"}
          describe={(node) => <Details layout={layout} node={node} summary={summary} />}
          onZoom={(node) => go({ [side]: layout.pathOf(node) })}
        />
      </div>
    </>
  );
}

function Places({ scope, name }: { scope: Scope; name: string }) {
  const { state } = useApp();
  const present = useQuery("labels", scope.selection).data ?? [];
  const label = PLACE_LABELS.find((one) => present.includes(one));
  const params = { ...scope.params, match: exactly(name), sort: "total", group_by: label };
  const row = useQuery("functions", label ? params : null).data?.functions.at(0);
  if (!label || !row?.groups) return null;
  return (
    <section aria-label="Where it runs">
      <h3>Where it runs</h3>
      <List>
        <tbody>
          {row.groups.map(({ labels, total }) => (
            <tr key={labels[label]}>
              <td>
                <Link
                  class="name"
                  to={{
                    query: withLabels(state.query, { [label]: labels[label] }),
                    function: name,
                  }}
                >
                  <span>{placeName(labels) || `(no ${label})`}</span>
                </Link>
              </td>
              <ShareCell part={total} whole={row.total} />
            </tr>
          ))}
        </tbody>
      </List>
    </section>
  );
}

function Cost({ name, weight, of }: { name: string; weight: number; of: Summary }) {
  const rate = rateOf(weight, of);
  return (
    <span>
      {name} <b>{formatShare(weight, of.total)}</b>
      {rate !== undefined && `, ${formatRateWithUnit(rate, of)}`}
    </span>
  );
}

export function Sandwich({ scope, name }: { scope: Scope; name: string }) {
  const sandwich = useQuery("sandwich", { ...scope.params, function: name });
  const trend = { ...scope, params: { ...scope.params, focus: exactly(name) } };
  return (
    <section class="panel" aria-label="Function">
      <header>
        <h2 class="code" title={name}>
          {name}
        </h2>
        <Link to={{ view: "explore", search: exactly(name) }}>Show in the flame graph</Link>
      </header>
      <Answer to={sandwich}>
        {(data) =>
          data.total === 0 ? (
            <Empty title="This function is in none of the selected samples" />
          ) : (
            <div class="scroll sandwich">
              <p class="row muted">
                <Cost name="Total" weight={data.total} of={data.summary} />
                <Cost name="Self" weight={data.self} of={data.summary} />
                {baseName(data.callees.frames[data.callees.frame[0]].module ?? "")}
              </p>
              {scope.timed && (
                <>
                  <h3>Trend{scope.params.focus && ", without the filter on stacks"}</h3>
                  <Timeline
                    scope={trend}
                    onSelect={(times) => go({ ...times, function: name, live: "" })}
                  />
                </>
              )}
              <Half side="callers" tree={data.callers} summary={data.summary} />
              <Half side="callees" tree={data.callees} summary={data.summary} />
              <Lines {...data} />
              <Places scope={scope} name={name} />
            </div>
          )
        }
      </Answer>
    </section>
  );
}
