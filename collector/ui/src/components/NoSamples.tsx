// Says why there is nothing to show, and what to do about it.
import type { Capture, Status } from "../data/api";
import { tracedBy } from "../data/traces";
import { useApp } from "../state/context";
import { useQuery } from "../state/query";
import type { Choice, Scope } from "../state/scope";
import { go } from "../state/url";
import { NO_FILTERS } from "../text/controls";
import { DAY, formatTime, rangeParams } from "../text/time";
import { plural } from "../text/units";
import { Link } from "./controls";
import { NearNames } from "./NearNames";
import { Empty, Loading } from "./states";

export function ConnectAnAgent() {
  const port = useApp().status.agent_port;
  const flags = [port?.token && " --token-file FILE", port?.tls && " --tls"].filter(Boolean);
  return (
    <Empty title="No agent has connected yet">
      <p>Start one on a node, as root, with this collector's gRPC address:</p>
      <pre>
        brazier agent -a --collector {location.hostname}:{port?.number}
        {flags}
      </pre>
      {port?.token && (
        <p>FILE holds the agent token, which is not the one that you sign in with.</p>
      )}
      <p>
        In Kubernetes the Helm chart runs one on every node. Samples show here about ten seconds
        later. You can also drop a profile on this page.
      </p>
    </Empty>
  );
}

export function NotCollected({ scope, others }: { scope: Scope; others: string[] }) {
  const { status } = useApp();
  return (
    <div class="panel fill">
      <Empty
        title={`${scope.event} ${scope.capture ? "is not in this profile" : "was not collected here"}`}
      >
        {!scope.capture && scope.event === "off-cpu" && (
          <>
            <p>To collect it all the time, start the agents with:</p>
            <pre>brazier agent --off-cpu …</pre>
          </>
        )}
        {!scope.capture && scope.event !== "off-cpu" && (
          <>
            <p>
              Start a capture of it here, or record it on the node and drop the file on this page:
            </p>
            <pre>brazier record -e {scope.event} --pod NAMESPACE/NAME -d 30s</pre>
          </>
        )}
        <div class="row">
          {status.can_capture && !scope.capture && (
            <Link class="button primary" to={{ view: "captures" }}>
              Capture it now
            </Link>
          )}
          {others.map((event) => (
            <Link key={event} class="button" to={{ event }}>
              Show {event}
            </Link>
          ))}
        </div>
      </Empty>
    </div>
  );
}

function whyNoneIn({ state, samples, error, origin }: Capture): string {
  if (state === "failed") return `The capture failed: ${error ?? "no reason was given"}.`;
  if (state === "running") return "The capture is still running. Its samples come when it ends.";
  if (samples > 0) return "Nothing in this profile matches the selector and the range.";
  if (origin === "upload") return "The file holds none.";
  return "Nothing that the capture names was sampled. It may have been idle, or replaced.";
}

/** `life` is that of what the selector matches, to the minute. A range with samples may follow. */
function whyNone({ oldest, newest }: Status, scope: Scope): [string, string?, number?] {
  const minute = (time: number) => formatTime(time, false).slice(0, -3);
  if (newest === 0) {
    const matches = scope.selection.query ? "Nothing stored matches the selector." : "";
    return [matches || "None have come yet. They show about ten seconds after they are taken."];
  }
  if (newest <= scope.from) {
    return [`The newest are from just before ${minute(newest)}.`, "Show the newest", newest - 900];
  }
  if (oldest + 60 > scope.until) {
    return [
      `The range ends before the first, at about ${minute(oldest)}.`,
      "Show the first",
      oldest,
    ];
  }
  const idle = scope.event === "cpu" && oldest + 60 <= scope.from && newest - 60 >= scope.until;
  return [
    `Nothing that matches was sampled in this range.${idle ? " It may have been idle." : ""}`,
  ];
}

export function NoSamples(props: {
  scope: Scope;
  title?: string;
  onChange?: (patch: Partial<Choice>) => void;
}) {
  const { scope, title = "No samples", onChange = (patch) => go({ ...patch, region: "" }) } = props;
  const { status, now } = useApp();
  const { selection, params, capture, event } = scope;
  const query = selection.query ?? "";
  // The app's own status is as old as the last refresh.
  const life = useQuery("status", capture ? null : { query }, now);
  const filtered = params.thread || params.focus || params.ignore || params.subsecond;
  const unfiltered = useQuery("tree", filtered ? { ...selection, event, max_nodes: "1" } : null);
  if (!capture && status.newest === 0 && status.agents === 0) return <ConnectAnAgent />;
  if ([life, unfiltered].some(({ loading, data }) => loading && !data)) return <Loading />;

  const left = unfiltered.data?.summary.samples ?? 0;
  if (left > 0) {
    return (
      <Empty title={title}>
        <p>The filters leave out all of the {plural(left, "sample")} here.</p>
        <Link class="button" to={NO_FILTERS}>
          Clear filters
        </Link>
      </Empty>
    );
  }
  const traced = tracedBy(query);
  if (traced) {
    return (
      <Empty title={title}>
        <p>
          No sample in this range is of that {traced}. A request that used little CPU often has
          none: at 19 Hz there is one for each 53 ms. Its endpoint shows what such requests do.
        </p>
        <div class="row">
          {!capture && scope.until - scope.from < DAY && (
            <button onClick={() => onChange({ from: "now-1d", until: "" })}>
              Search the last day
            </button>
          )}
          <button onClick={() => onChange({ query: "" })}>Clear the selector</button>
        </div>
      </Empty>
    );
  }
  const [why, label, from] = life.data
    ? whyNone(life.data, scope)
    : [capture && whyNoneIn(capture)];
  const unmatched = capture ? capture.samples > 0 : life.data?.newest === 0;
  return (
    <Empty title={title}>
      <p>{why}</p>
      {unmatched && (
        <NearNames query={query} capture={capture?.id} onPick={(query) => onChange({ query })} />
      )}
      <div class="row">
        {from !== undefined && (
          <button onClick={() => onChange(rangeParams({ from, until: from + 900 }))}>
            {label}
          </button>
        )}
        {query && <button onClick={() => onChange({ query: "" })}>Clear the selector</button>}
      </div>
    </Empty>
  );
}
