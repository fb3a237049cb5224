// The functions that changed by more than sampling noise: in their own time, then in their callees'.
import { ChangeCells, FunctionLink } from "../components/cells";
import { Link } from "../components/controls";
import { List } from "../components/List";
import { Empty } from "../components/states";
import type { Diff } from "../data/api";
import { formatDistance, type Rank } from "../data/ranks";
import { exactly } from "../data/selector";
import { useApp } from "../state/context";
import { formatCount, plural, rateOf, rateUnit } from "../text/units";

/** Samples are few if a change of this share of the whole could go unseen. */
const COARSE = 0.1;

const HEADINGS = {
  cause: "In your code, with its callees",
  self: "In the function itself",
  total: "Through its callees",
};

function Part({ part, diff, rank }: { part: keyof typeof HEADINGS; diff: Diff; rank: Rank }) {
  const { state } = useApp();
  const changes = diff.changes.filter((change) => (change.cause ? "cause" : change.part) === part);
  if (changes.length === 0) return null;
  return (
    <List>
      <thead>
        <tr>
          <th>{HEADINGS[part]}</th>
          <th class="number optional">Before</th>
          <th class="number">After</th>
          <th class="number">Change</th>
        </tr>
      </thead>
      <tbody>
        {changes.map((change) => {
          const search = exactly(change.frame.name);
          const chosen = search === state.search;
          return (
            <tr key={change.frame.id} aria-selected={chosen}>
              <td>
                <FunctionLink
                  frame={change.frame}
                  to={{ search: chosen ? "" : search, path: "" }}
                />
              </td>
              <ChangeCells change={change} rank={rank} of={diff.summary} />
            </tr>
          );
        })}
      </tbody>
    </List>
  );
}

/** How large a change the samples can hide, and how to get more of them. */
function Resolution({ diff, rank }: { diff: Diff; rank: Rank }) {
  const { status } = useApp();
  const { base, summary, resolution } = diff;
  const whole = { share: 1, rate: rateOf(summary.total, summary) ?? 0, weight: summary.total }[
    rank
  ];
  const size = formatDistance(resolution, rank, summary);
  return (
    <p class="resolution muted">
      With {formatCount(base.samples)} and {formatCount(summary.samples)} samples,{" "}
      {resolution >= whole
        ? "almost any change"
        : `a change of up to about ${size}${rank === "rate" ? ` ${rateUnit(summary)}` : ""}`}{" "}
      can go unseen.{" "}
      {resolution > COARSE * whole && status.can_capture && (
        <Link to={{ view: "captures" }}>Capture more samples</Link>
      )}
    </p>
  );
}

export function Changes({ diff, rank }: { diff: Diff; rank: Rank }) {
  const { summary, changes, tree } = diff;
  const resolution = !summary.tally && <Resolution diff={diff} rank={rank} />;
  const nothing = tree.changed?.includes(1)
    ? "No function changed as a whole, but the coloured frames did"
    : `Nothing changed${summary.tally ? "" : " beyond sampling noise"}`;
  return (
    <>
      {changes.length === 0 ? (
        <Empty title={nothing}>{resolution}</Empty>
      ) : (
        <div class="scroll">
          <Part part="cause" diff={diff} rank={rank} />
          <Part part="self" diff={diff} rank={rank} />
          <Part part="total" diff={diff} rank={rank} />
          {resolution}
        </div>
      )}
      <footer>
        {plural(diff.within_noise, "function")}{" "}
        {summary.tally ? "unchanged" : "within sampling noise"}
      </footer>
    </>
  );
}
