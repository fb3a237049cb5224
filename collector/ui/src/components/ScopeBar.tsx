// The bar that chooses the samples, over every view of them.
import type { ComponentChildren } from "preact";
import type { Measure } from "../data/api";
import { tracedBy } from "../data/traces";
import { useApp } from "../state/context";
import { type Query, useQuery } from "../state/query";
import { type Choice, continuousOf, type Scope, useScope, wholeOf, widened } from "../state/scope";
import { go, showingTrace } from "../state/url";
import { FILTERS, NO_FILTERS } from "../text/controls";
import { captureTitle } from "../text/names";
import { Caveats } from "./Caveats";
import { Field, IconButton, Popover, Segments, Select, Toggle } from "./controls";
import { Icon } from "./Icon";
import { NotCollected } from "./NoSamples";
import { SelectorInput } from "./SelectorInput";
import { Loading } from "./states";
import { TimePicker } from "./TimePicker";
import { HideIdle } from "./Waits";

const USUAL_EVENTS = ["cpu", "off-cpu", "page-faults"];

/** One side's scope and events. Asking for the events is also what checks the selector. */
export function useSide(choice: Choice) {
  const scope = useScope(choice);
  const events = useQuery("events", scope.data?.selection ?? null);
  const refusal = scope.error ?? (events.error?.status === 400 ? events.error : undefined);
  return { choice, scope: scope.data, events, refusal };
}

export type Side = ReturnType<typeof useSide>;

function SourcePicker(props: { label: string; side: Side; onChange: (to: Choice) => void }) {
  const { status } = useApp();
  const captures = useQuery("captures", {}).data ?? [];
  const { choice, scope, refusal } = props.side;
  const own = scope?.capture ?? captures.find(({ id }) => id === choice.capture);
  const listed = own && !captures.some(({ id }) => id === own.id) ? [own, ...captures] : captures;
  const options = listed.map((capture) => [capture.id, captureTitle(capture)] as const);
  return (
    <Select
      label={props.label}
      value={choice.capture}
      // The way back to the continuous profile needs the capture's selector.
      disabled={Boolean(choice.capture) && !own && !refusal}
      options={status.mode === "collector" ? [["", "Continuous profile"], ...options] : options}
      onChange={(id) => props.onChange(id ? wholeOf(id) : continuousOf(own))}
    />
  );
}

/** The source, selector and times of one side. `prefix` tells a second side's controls apart. */
export function SideControls(props: {
  side: Side;
  prefix?: string;
  withSource: boolean;
  onChange: (patch: Partial<Choice>) => void;
  children?: ComponentChildren;
}) {
  const { side, prefix, onChange } = props;
  const name = (noun: string) => (prefix ? `${prefix} ${noun.toLowerCase()}` : noun);
  return (
    <>
      {props.withSource && <SourcePicker label={name("Source")} side={side} onChange={onChange} />}
      <SelectorInput
        label={name("Selector")}
        value={side.choice.query}
        within={side.scope?.selection ?? {}}
        invalid={side.events.error?.status === 400}
        onCommit={(query) => onChange({ query })}
      />
      {props.children}
      {side.scope?.timed !== false && (
        <TimePicker
          label={name("Time range")}
          choice={side.choice}
          origin={side.scope?.origin}
          onChange={onChange}
        />
      )}
    </>
  );
}

export function Refusal({ side }: { side: Side }) {
  if (!side.refusal) return null;
  return (
    <p class="refusal" role="alert">
      <Icon name="warning" />
      {side.refusal.message}
    </p>
  );
}

export function EventPicker({ events, scope }: { events: Query<Measure[]>; scope?: Scope }) {
  const { state } = useApp();
  const present = events.data?.map(({ event }) => event) ?? [];
  const names = [...new Set([...(state.capture ? [] : USUAL_EVENTS), ...present])];
  const isOff = (name: string) => present.length > 0 && !present.includes(name);
  return (
    <Select
      label="Event"
      value={scope?.event ?? (state.event || "cpu")}
      options={names.map((name) => [name, isOff(name) ? `${name} (off)` : name])}
      onChange={(event) => go({ event, path: "" })}
    />
  );
}

export function FramesSwitch() {
  const { state } = useApp();
  return (
    <Segments
      label="Frames"
      value={state.frames === "language" ? "" : state.frames}
      options={[
        ["all", "All frames", "Every frame, as it was sampled"],
        ["", "Language", "Without runtimes' plumbing, whose time goes to its callers"],
        ["own", "Own code", "Libraries' time goes to their callers in your code too"],
      ]}
      onChange={(frames) => go({ frames, path: "", callers: "", callees: "" })}
    />
  );
}

export function Filters() {
  const { state, status } = useApp();
  // A page knows which code is whose from when it was written.
  const offered = FILTERS.filter(
    ([key]) => status.mode !== "page" || (key !== "own" && key !== "library"),
  );
  const count = FILTERS.filter(([key]) => state[key]).length;
  return (
    <Popover
      name="Filters"
      class={count > 0 ? "active" : ""}
      label={
        <>
          <Icon name="filter" />
          Filters{count > 0 && <span class="count">{count}</span>}
        </>
      }
    >
      {() => (
        <div class="fields">
          {offered.map(([key, label, example]) => (
            <Field
              key={key}
              label={label}
              value={state[key]}
              placeholder={example}
              onCommit={(value) => go({ [key]: value, path: "" })}
            />
          ))}
          <p class="muted">The names are regular expressions.</p>
          <button disabled={count === 0} onClick={() => go({ ...NO_FILTERS, path: "" })}>
            Clear filters
          </button>
        </div>
      )}
    </Popover>
  );
}

function TimeButtons({ scope }: { scope?: Scope }) {
  const { state, now, refresh } = useApp();
  const endsNow = (state.until || "now") === "now";
  return (
    <>
      {scope && (
        <IconButton
          icon="widen"
          label="Widen the time range"
          onClick={() => go({ ...widened(scope, now), region: "", live: "" })}
        />
      )}
      <IconButton icon="refresh" label="Refresh" onClick={refresh} />
      <Toggle
        on={state.live !== ""}
        title="Refresh every 5 seconds"
        onChange={(live) => go(endsNow || !live ? { live } : { live, from: "", until: "" })}
      >
        <span class="dot" />
        Live
      </Toggle>
    </>
  );
}

/** Puts the bar over a view, and shows the view once the bar's choice is sound. */
export function Scoped({ view: View }: { view: (props: { scope: Scope }) => ComponentChildren }) {
  const { state } = useApp();
  const side = useSide(state);
  const { scope, events, refusal } = side;
  const others = events.loading ? [] : (events.data ?? []).map(({ event }) => event);
  const missing = scope && others.length > 0 && !others.includes(scope.event);
  return (
    <>
      <div class="bar">
        <SideControls
          side={side}
          withSource={state.capture !== ""}
          onChange={({ query = state.query, ...patch }) => {
            const trace = tracedBy(query) && !tracedBy(state.query) && showingTrace(state, query);
            const source = patch.capture && { event: "" };
            go({ ...trace, ...patch, ...source, query, path: "", region: "" });
          }}
        >
          <EventPicker events={events} scope={scope} />
          <FramesSwitch />
          <Filters />
          <HideIdle scope={scope} />
        </SideControls>
        {!state.capture && <TimeButtons scope={scope} />}
      </div>
      <Refusal side={side} />
      {scope && !refusal && <Caveats scope={scope} />}
      {missing && <NotCollected scope={scope} others={others} />}
      {!refusal && !missing && (scope ? <View scope={scope} /> : <Loading />)}
    </>
  );
}
