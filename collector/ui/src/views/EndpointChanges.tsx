// What each endpoint cost on the two sides of a comparison.
import { Link } from "../components/controls";
import { EndpointName } from "../components/cells";
import { List } from "../components/List";
import { Answer, Panel } from "../components/states";
import type { Diff, Params, Summary } from "../data/api";
import { formatAmount, formatDistance, type Rank } from "../data/ranks";
import { withLabels, withoutLabels } from "../data/selector";
import { namesEndpoint } from "../data/traces";
import { useApp } from "../state/context";
import { useQuery } from "../state/query";
import type { Patch, State } from "../state/url";
import { plural, rateOf, signed } from "../text/units";

const MOST_ROWS = 100;
/** The heading of samples without a value. */
const NONE = "(none)";

function amountOf(weight: number, of: Summary, rank: Rank): number {
  if (rank === "share") return weight / (of.total || 1);
  return rank === "rate" ? (rateOf(weight, of) ?? 0) : weight;
}

/** The largest changes first, and then the costliest of the rest. */
function rowsOf({ tree, base, summary }: Diff, rank: Rank) {
  const rows = tree.total.map((total, node) => ({
    name: tree.frames[tree.frame[node]].name,
    was: amountOf(tree.base_total?.[node] ?? 0, base, rank),
    is: amountOf(total, summary, rank),
    changed: tree.changed?.[node] === 1,
  }));
  const size = ({ was, is, changed }: (typeof rows)[number]) => (changed ? Math.abs(is - was) : 0);
  return rows.slice(1).sort((a, b) => size(b) - size(a) || b.is - a.is);
}

function onBothSides({ query, base_query }: State, edit: (selector: string) => string): Patch {
  return { query: edit(query), base_query: base_query && (edit(base_query) || "{}"), path: "" };
}

function Rows({ diff, rank }: { diff: Diff; rank: Rank }) {
  const { state } = useApp();
  const { summary } = diff;
  const rows = rowsOf(diff, rank);
  return (
    <div class="scroll">
      <List>
        <thead>
          <tr>
            <th>Endpoint</th>
            <th class="number optional">Before</th>
            <th class="number">After</th>
            <th class="number">Change</th>
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, MOST_ROWS).map(({ name, was, is, changed }) => {
            const endpoint = name === NONE ? "" : name;
            return (
              <tr key={name}>
                <td>
                  <Link
                    class="name"
                    to={onBothSides(state, (query) => withLabels(query, { endpoint }))}
                  >
                    <EndpointName endpoint={endpoint} />
                  </Link>
                </td>
                <td class="number muted optional">{formatAmount(was, rank, summary)}</td>
                <td class="number">{formatAmount(is, rank, summary)}</td>
                {changed ? (
                  <td class={`number ${is > was ? "grew" : "shrank"}`}>
                    {signed(is - was, (size) => formatDistance(size, rank, summary))}
                  </td>
                ) : (
                  <td class="number muted" title={summary.tally ? "" : "Within sampling noise"}>
                    {summary.tally ? "none" : "noise"}
                  </td>
                )}
              </tr>
            );
          })}
        </tbody>
      </List>
      {rows.length > MOST_ROWS && (
        <p class="resolution muted">{plural(rows.length - MOST_ROWS, "smaller one")} left out</p>
      )}
    </div>
  );
}

/** `params` are the comparison's. Shows nothing where the samples have no endpoints. */
export function EndpointChanges({ params, after }: { params: Params; after: Params }) {
  const { state } = useApp();
  const present = useQuery("labels", after).data?.includes("endpoint");
  const diff = useQuery(
    "diff",
    present ? { ...params, of: "groups", group_by: "endpoint", max_nodes: "" } : null,
  );
  if (!present || diff.data?.base.samples === 0 || diff.data?.summary.samples === 0) return null;
  const all = onBothSides(state, (query) => withoutLabels(query, ["endpoint"]));
  const narrowed = namesEndpoint(state.query);
  return (
    <Panel title="Endpoints" class="endpoints" tools={narrowed && <Link to={all}>Show all</Link>}>
      <Answer to={diff}>
        {(data) => <Rows diff={data} rank={(diff.asked?.sort ?? "share") as Rank} />}
      </Answer>
    </Panel>
  );
}
