// The flame graph of Explore, Heat map and Compare, with its tools.
import { useMemo, useRef } from "preact/hooks";
import { Link, SearchField, Segments, Select, Toggle } from "../components/controls";
import { ExportMenu } from "../components/ExportMenu";
import { useSettled } from "../components/hooks";
import { NoSamples } from "../components/NoSamples";
import { Quality } from "../components/Quality";
import { Answer } from "../components/states";
import type { Graph, Params, Summary } from "../data/api";
import { extent, type Rank } from "../data/ranks";
import { exactly, withLabels } from "../data/selector";
import { useApp } from "../state/context";
import { type Query, useQuery } from "../state/query";
import { either, type Scope } from "../state/scope";
import { go, type Patch, type State } from "../state/url";
import { isCode } from "../text/names";
import { formatRateWithUnit, formatShare, formatWeight, rateOf } from "../text/units";
import { Breadcrumb } from "./Breadcrumb";
import { byChange, byKind, byPackage } from "./colors";
import { Details } from "./Details";
import { FlameCanvas } from "./FlameCanvas";
import { Layout } from "./layout";
import { type Matches, search, usePattern } from "./search";

type Shown = Graph & { base?: Summary };

interface Props {
  scope: Scope;
  /** The whole graph, as `route` gives it for `params`. */
  graph: Query<Shown>;
  route: "tree" | "diff";
  params: Params;
  /** What the two sides of a diff are compared by. */
  rank?: Rank;
  /** The state that selects the same samples in another view, where the URL's own does not. */
  carried?: Patch;
}

/** The parameters that shape a tree. */
export function treeParams({ group, invert, nodes }: State): Params {
  return { group_by: group, invert: invert && "true", max_nodes: nodes };
}

/** Adds what was pruned under the zoomed node. Until that comes, the graph in hand is zoomed. */
function useZoomed({ graph, route, params }: Props): Query<Shown> {
  const { path } = useApp().state;
  const detail = useQuery(route, path && graph.data?.tree.pruned ? { ...params, path } : null);
  const { path: fetched = "", ...asked } = detail.asked ?? {};
  // An answer for an ancestor serves; one to another question does not.
  const serves = path.startsWith(fetched) && JSON.stringify(asked) === JSON.stringify(graph.asked);
  return serves && detail.data ? { ...graph, data: detail.data } : graph;
}

/** Counts what matches in pruned nodes too, by asking for that. */
function MatchedShare(props: { shown: Shown; matches: Matches; pattern: string; params: Params }) {
  const { shown, matches, pattern: match, params } = props;
  const asks = useSettled(match) === match && shown.tree.pruned;
  const exact = useQuery("tree", asks ? { ...params, match, max_nodes: "1" } : null);
  const total = asks && !exact.loading ? exact.data?.matched_total : undefined;
  return (
    <output aria-label="Matched">
      {shown.tree.pruned && total === undefined && "at least "}
      {formatShare(total ?? matches.total, shown.summary.total)} matched
    </output>
  );
}

function Options({ scope, rank, path }: Props & { path: string }) {
  const { state } = useApp();
  const labels = useQuery("labels", scope.selection).data ?? [];
  const groups = ["thread", ...labels].map((name) => [name, `By ${name}`] as const);
  return (
    <>
      <Toggle
        on={state.invert !== ""}
        title="Start from the innermost frames"
        onChange={(invert) => go({ invert, path: "" })}
      >
        Invert
      </Toggle>
      <Select
        label="Group by"
        value={state.group}
        options={[["", "No grouping"], ...groups]}
        onChange={(group) => go({ group, path: "" })}
      />
      {!rank && (
        <Select
          label="Colour by"
          value={state.color}
          options={[
            ["", "Colour by kind"],
            ["package", "Colour by package"],
          ]}
          onChange={(color) => go({ color })}
        />
      )}
      <Segments
        label="Shape"
        value={state.shape}
        options={[
          ["", "Icicle"],
          ["flame", "Flame"],
        ]}
        onChange={(shape) => go({ shape })}
      />
      {!rank && <ExportMenu params={scope.params} path={path} />}
    </>
  );
}

function Zoomed(
  props: Props & { shown: Shown; layout: Layout; root: number; matches: Matches | null },
) {
  const { shown, layout, root, matches, carried, rank = "share" } = props;
  const { tree, summary, base } = shown;
  const { state, theme } = useApp();
  const palette = useMemo(() => {
    if (base) return byChange(tree, base, summary, rank, theme);
    return (state.color === "package" ? byPackage : byKind)(tree, theme);
  }, [tree, summary, base, rank, state.color, theme]);
  const zoom = (node: number) => go({ path: layout.pathOf(node) });
  const frame = layout.frame(root);
  const rate = rateOf(tree.total[root], summary);

  return (
    <>
      <div class="zoom">
        <Breadcrumb layout={layout} root={root} onZoom={zoom} />
        <span class="muted">
          {root > 0 && `${formatShare(tree.total[root], summary.total)} · `}
          {formatWeight(tree.total[root], summary)}
          {summary.unit === "count" && ` ${summary.event === "cpu" ? "samples" : summary.event}`}
          {rate !== undefined && ` · ${formatRateWithUnit(rate, summary)}`}
        </span>
        {!base && frame.label && frame.label !== "thread" && frame.name !== "(none)" && (
          <Link
            to={{
              query: withLabels(state.query, { [frame.label]: frame.name }),
              group: "",
              path: "",
            }}
          >
            Select only this {frame.label}
          </Link>
        )}
        {isCode(frame) && (
          <span class="row">
            <Link to={{ view: "table", function: frame.name, ...carried }}>
              Callers and callees
            </Link>
            <Link to={{ hide: either(state.hide, exactly(frame.name)), path: "" }}>Hide frame</Link>
          </span>
        )}
      </div>
      <FlameCanvas
        label="Flame graph"
        layout={layout}
        root={root}
        palette={palette}
        upward={state.shape === "flame"}
        foldable={!state.invert}
        matches={matches}
        describe={(node) => <Details layout={layout} node={node} summary={summary} base={base} />}
        onZoom={zoom}
      />
      <footer>
        <ul class="legend" aria-label="Legend">
          {palette.legend.map(({ name, color }) => (
            <li key={name}>
              <i class="swatch" style={{ background: color }} />
              {name}
            </li>
          ))}
        </ul>
        {!base && <Quality of={summary} />}
      </footer>
    </>
  );
}

export function FlamePanel(props: Props) {
  const { state } = useApp();
  const { scope, params, rank } = props;
  const zoomed = useZoomed(props);
  const shown = zoomed.data;
  const layout = useMemo(() => {
    if (!shown) return null;
    const { tree, summary, base } = shown;
    return new Layout(tree, base && rank ? extent(summary, rank) / extent(base, rank) : 0);
  }, [shown, rank]);
  const root = useMemo(() => layout?.find(state.path) ?? 0, [layout, state.path]);
  const { pattern, busy } = usePattern(state.search, scope.params, props.graph.data?.tree);
  const matches = useMemo(() => layout && search(layout, pattern), [layout, pattern]);

  // Enter steps through the matches of the whole graph, which a zoomed answer no longer holds.
  const visited = useRef({ search: "", count: 0 });
  const zoomToNextMatch = () => {
    const whole = props.graph.data && new Layout(props.graph.data.tree);
    const nodes = (whole && search(whole, pattern)?.nodes) ?? [];
    if (visited.current.search !== state.search)
      visited.current = { search: state.search, count: 0 };
    if (whole && nodes.length > 0)
      go({ path: whole.pathOf(nodes[visited.current.count++ % nodes.length]) });
  };

  return (
    <section class="panel fill graph" aria-label="Graph">
      <header aria-busy={busy}>
        <SearchField
          label="Search frames"
          value={state.search}
          onInput={(search) => go({ search }, state.search ? "replace" : "push")}
          onEnter={zoomToNextMatch}
        />
        {shown && matches && (
          <MatchedShare shown={shown} matches={matches} pattern={pattern} params={params} />
        )}
        <span class="spacer" />
        <Options {...props} path={layout?.pathOf(root) ?? ""} />
      </header>
      <Answer to={zoomed}>
        {(shown) =>
          layout && layout.size(0) > 0 ? (
            <Zoomed {...props} {...{ shown, layout, root, matches }} />
          ) : (
            <NoSamples scope={scope} />
          )
        }
      </Answer>
    </section>
  );
}

export function ScopeGraph(props: Pick<Props, "scope" | "carried">) {
  const params = { ...props.scope.params, ...treeParams(useApp().state) };
  return <FlamePanel {...props} route="tree" params={params} graph={useQuery("tree", params)} />;
}
