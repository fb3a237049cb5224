// Two ranges or two selectors: a differential flame graph, and the functions that changed.
import { Caveats, Coverage } from "../components/Caveats";
import { IconButton, Segments, Toggle } from "../components/controls";
import { NoSamples, NotCollected } from "../components/NoSamples";
import { Quality } from "../components/Quality";
import {
  EventPicker,
  Filters,
  FramesSwitch,
  Refusal,
  type Side,
  SideControls,
  useSide,
} from "../components/ScopeBar";
import { Answer, Empty, Loading, Notice, Panel } from "../components/states";
import { TimelineOf } from "../components/Timeline";
import { HideIdle } from "../components/Waits";
import type { Diff, Measure, Summary, Timeline } from "../data/api";
import type { Rank } from "../data/ranks";
import { withoutLabels } from "../data/selector";
import { stepsOf } from "../data/timelines";
import { FlamePanel, treeParams } from "../flame/FlamePanel";
import { useApp } from "../state/context";
import { type Query, useQuery } from "../state/query";
import type { Choice, Scope } from "../state/scope";
import {
  asBase,
  baseline,
  counterpart,
  hasBase,
  NO_BASE,
  ranksOf,
  shifted,
  useUsualBase,
} from "../state/sides";
import { go, type Patch } from "../state/url";
import { DAY, rangeParams } from "../text/time";
import { formatUse, rateName, weightName } from "../text/units";
import { Changes } from "./Changes";
import { EndpointChanges } from "./EndpointChanges";
import { Revisions } from "./Revisions";

interface Half {
  name: "Before" | "After";
  side: Side;
  /** Absent while the side's choice is refused. */
  scope?: Scope;
  timeline: Query<Timeline>;
  onChange: (patch: Partial<Choice>) => void;
}

function SidePanel(props: Half & { summary?: Summary; top: number; withSource: boolean }) {
  const { name, side, scope, timeline, summary, top, withSource, onChange } = props;
  const tools = summary && (
    <>
      <output aria-label={`${name} total`}>{formatUse(summary.total, summary)}</output>
      <span class="spacer" />
      <Quality of={summary} />
    </>
  );
  return (
    <Panel title={name} class="side" tools={tools}>
      <div class="bar">
        <SideControls side={side} prefix={name} withSource={withSource} onChange={onChange} />
      </div>
      <Refusal side={side} />
      {scope && <Caveats scope={scope} />}
      {scope && <Coverage scope={scope} onTrim={onChange} />}
      {scope?.timed && (
        <TimelineOf
          answer={timeline}
          scope={scope}
          top={top}
          color={name === "Before" ? "muted" : "series"}
          onSelect={onChange}
        />
      )}
    </Panel>
  );
}

function Shortcuts({ after }: { after: Scope }) {
  const { state } = useApp();
  // The present revision may not have run at an earlier time.
  const ofRevision = state.query.includes("revision=");
  const query = ofRevision ? withoutLabels(state.query, ["revision"]) : state.query;
  const compare = (base: Patch) => go({ query, ...NO_BASE, ...base, path: "" });
  return (
    <>
      <span class="muted optional">Compare with</span>
      <Toggle on={!hasBase(state)} onChange={() => compare({})}>
        Previous period
      </Toggle>
      <button onClick={() => compare(asBase(shifted(after, DAY)))}>The day before</button>
      <Revisions scope={after} />
    </>
  );
}

function ChangesPanel(props: { diff: Query<Diff>; halves: Half[]; rank: Rank; absolute?: Rank }) {
  const { diff, halves, rank, absolute } = props;
  const name = (absolute === "rate" ? rateName : weightName)(diff.data?.summary ?? CPU);
  const ranks = absolute && (
    <Segments
      label="Rank by"
      value={rank === "share" ? rank : "rate"}
      options={[
        ["share", "Share"],
        ["rate", name],
      ]}
      onChange={(rank) => go({ rank })}
    />
  );
  return (
    <Panel title="Changes" tools={ranks}>
      <Answer to={diff}>
        {(data) => {
          const empty = halves.find((_, i) => [data.base, data.summary][i].samples === 0);
          if (!empty?.scope) return <Changes diff={data} rank={rankOf(diff)} />;
          const title = `The ${empty.name} side has no samples`;
          return <NoSamples scope={empty.scope} title={title} onChange={empty.onChange} />;
        }}
      </Answer>
    </Panel>
  );
}

const CPU: Measure = { event: "cpu", unit: "nanoseconds" };

/** That of the answer in hand, which may be to the question before. */
const rankOf = (diff: Query<Diff>) => (diff.asked?.sort ?? "share") as Rank;

/** The side's events, once they are known for its source. */
const measuresOf = ({ events, choice }: Side) =>
  events.error ? [] : events.asked?.capture === choice.capture ? events.data : undefined;

export function Compare() {
  const { state, status } = useApp();
  const after = useSide(state);
  const before = useSide(baseline(state, after.scope));
  const looking = useUsualBase(after.scope);
  const [measures, baseMeasures] = [after, before].map(measuresOf);
  const is = after.refusal ? undefined : after.scope;
  const measure = measures?.find(({ event }) => event === is?.event);
  const baseMeasure = is && baseMeasures && counterpart(is.event, baseMeasures);
  const event = baseMeasure?.event ?? is?.event ?? "";
  const was =
    before.refusal || !before.scope
      ? undefined
      : { ...before.scope, event, params: { ...before.scope.params, event } };

  const ready = !looking && is && was && measures && baseMeasures;
  const ranks = ready ? ranksOf(state.rank, was, is, baseMeasure, measure) : undefined;
  const params = ready && {
    ...is.params,
    ...treeParams(state),
    base_query: was.selection.query || "{}",
    base_from: was.selection.from,
    base_until: was.selection.until,
    base_capture: was.selection.capture,
    base_event: was.event,
    sort: ranks?.rank,
  };
  const diff = useQuery("diff", params || null);

  const pinned = asBase(before.choice);
  const halves: Half[] = [
    {
      name: "Before",
      side: before,
      scope: was,
      timeline: useQuery("timeline", was?.timed ? was.params : null),
      onChange: (patch) => go({ ...asBase(patch), path: "" }),
    },
    {
      name: "After",
      side: after,
      scope: is,
      timeline: useQuery("timeline", is?.timed ? is.params : null),
      onChange: (patch) => {
        const ofSource = patch.capture === undefined ? {} : { ...pinned, event: "" };
        go({ ...ofSource, ...patch, path: "" });
      },
    },
  ];
  const rates = halves.flatMap(({ timeline, scope }) =>
    timeline.data ? stepsOf(timeline.data, scope?.capture).rates : [],
  );
  const top = ranks?.absolute ? Math.max(0, ...rates) : 0;
  const withSource = status.mode !== "collector" || Boolean(state.capture || state.base_capture);
  const swap = () => {
    const { query, from, until, capture } = after.choice;
    const times = is && !capture ? rangeParams(is) : { from, until };
    const renamed = event === is?.event ? {} : { event };
    go({ ...before.choice, ...asBase({ query, capture, ...times }), ...renamed, path: "" });
  };

  const body = () => {
    if (!ready || !params || !ranks) return !after.refusal && !before.refusal && <Loading />;
    const [events, baseEvents] = [measures, baseMeasures].map((all) => all.map((one) => one.event));
    if (!measure && events.length > 0) return <NotCollected scope={is} others={events} />;
    if (!baseMeasure && baseEvents.length > 0) {
      return (
        <div class="panel fill">
          <Empty title={`The Before side has no ${is.event}`}>
            <p>It has only {baseEvents.join(", ")}.</p>
          </Empty>
        </div>
      );
    }
    return (
      <div class="split differences">
        <FlamePanel scope={is} graph={diff} route="diff" params={params} rank={rankOf(diff)} />
        <div class="lists">
          <EndpointChanges params={params} after={{ ...is.selection, event: is.event }} />
          <ChangesPanel diff={diff} halves={halves} {...ranks} />
        </div>
      </div>
    );
  };
  return (
    <>
      <div class="bar">
        {is && !is.capture && <Shortcuts after={is} />}
        <span class="spacer" />
        <EventPicker events={after.events} scope={is} />
        <FramesSwitch />
        <Filters />
        <HideIdle scope={is} />
        <IconButton icon="swap" label="Swap the sides" onClick={swap} />
      </div>
      <div class="split">
        {halves.map((half, i) => (
          <SidePanel
            key={half.name}
            {...{ ...half, top, withSource }}
            summary={[diff.data?.base, diff.data?.summary][i]}
          />
        ))}
      </div>
      {ready && JSON.stringify(is.selection) === JSON.stringify(was.selection) && (
        <Notice>
          Both sides are the same samples. Give one another source, selector or range.
        </Notice>
      )}
      {body()}
    </>
  );
}
