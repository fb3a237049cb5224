// The form that starts a capture.
import { useRef, useState } from "preact/hooks";
import { Select } from "../components/controls";
import { Icon } from "../components/Icon";
import { NearNames } from "../components/NearNames";
import { SelectorInput } from "../components/SelectorInput";
import { Panel } from "../components/states";
import type { Capture } from "../data/api";
import { asSourceError, type Source } from "../data/source";
import { useApp } from "../state/context";
import { go } from "../state/url";

const OF_MEMORY = ["retained", "alloc_space", "inuse_space", "resident"];
const EVENTS = ["cpu", "off-cpu", "wall", "page-faults", "dump", ...OF_MEMORY];

/** Why the selector may name nothing that runs, or "". */
async function doubtAbout(source: Source, query: string, event: string): Promise<string> {
  if ((await source.get("status", { query })).newest === 0) {
    return "Nothing that matches has ever been sampled. Check the name.";
  }
  // A pod that is stuck is just what a dump is for.
  if (event === "dump") return "";
  const { summary } = await source.get("tree", { query, from: "now-30s", max_nodes: "1" });
  return summary.samples > 0
    ? ""
    : "Nothing that matches has used CPU in the last 30 seconds. It is idle, or has been replaced.";
}

export function NewCapture(props: { captures: Capture[]; onStarted: () => void }) {
  const { source, state } = useApp();
  const shown = props.captures.find(
    ({ id, origin }) => id === state.capture && origin !== "upload",
  );
  const query = state.query || (shown?.query ?? "");
  const [fields, setFields] = useState({
    event: EVENTS.includes(state.event) ? state.event : "cpu",
    frequency: "99",
    seconds: "30",
  });
  const dumps = fields.event === "dump";
  const request = {
    query,
    event: fields.event,
    frequency: +fields.frequency,
    seconds: dumps ? 1 : +fields.seconds,
  };
  const key = JSON.stringify(request);
  // What came of the last request. It lapses when the form changes.
  const [last, setLast] = useState<{ key: string; id?: string; doubt?: string; error?: string }>();
  const { id, doubt, error } = last?.key === key ? last : { id: "", doubt: "", error: "" };
  const running =
    id && (props.captures.find((one) => one.id === id)?.state ?? "running") === "running";
  const busy = useRef(false);

  const start = async (checked: boolean) => {
    if (!query) throw new Error("Name the pods to capture.");
    const doubt = checked ? await doubtAbout(source, query, fields.event) : "";
    if (doubt) return { doubt };
    const { id } = await source.startCapture(request);
    props.onStarted();
    return { id };
  };
  const submit = (checked: boolean) => {
    if (busy.current || running) return;
    busy.current = true;
    void start(checked)
      .catch((error: unknown) => ({ error: asSourceError(error).message }))
      .then((outcome) => {
        setLast({ key, ...outcome });
        busy.current = false;
      });
  };
  const number = (name: "frequency" | "seconds", label: string, max: number) => (
    <label class="field">
      {label}
      <input
        type="number"
        required
        min={1}
        max={max}
        value={fields[name]}
        onInput={(event) => setFields({ ...fields, [name]: event.currentTarget.value })}
      />
    </label>
  );

  return (
    <Panel
      title="New capture"
      tools={
        <span class="muted">
          A short profile at a high rate, kept apart from the continuous one.
        </span>
      }
    >
      <form
        class="bar request"
        onSubmit={(event) => {
          event.preventDefault();
          submit(true);
        }}
      >
        <div class="field wide">
          Pods
          <SelectorInput
            label="Selector"
            value={query}
            placeholder='cart-0, or {namespace="shop",workload="cart"}'
            within={{ from: "now-15m" }}
            onCommit={(query) => go({ query })}
          />
        </div>
        <div class="field">
          Event
          <Select
            label="Event"
            value={fields.event}
            options={EVENTS.map((event) => [event, event])}
            onChange={(event) => setFields({ ...fields, event })}
          />
        </div>
        {!dumps && !OF_MEMORY.includes(fields.event) && number("frequency", "Rate, Hz", 999)}
        {!dumps && number("seconds", "Seconds", 300)}
        <button class="primary" disabled={Boolean(running)}>
          {dumps ? "Dump threads" : "Start capture"}
        </button>
      </form>
      {(doubt || error) && (
        <p class="refusal" role="alert">
          <Icon name="warning" />
          {doubt || error}
        </p>
      )}
      {doubt && (
        <div class="row request">
          <NearNames query={query} from="now-1m" onPick={(query) => go({ query })} />
          <button onClick={() => submit(false)}>Capture anyway</button>
        </div>
      )}
    </Panel>
  );
}
