// The list of captures, under the form that starts one.
import { useCallback, useState } from "preact/hooks";
import { Link } from "../components/controls";
import { List } from "../components/List";
import { Answer, Empty, Panel } from "../components/states";
import type { Capture } from "../data/api";
import { useApp } from "../state/context";
import { useEvery, useQuery } from "../state/query";
import { captureChoice } from "../state/scope";
import { captureName, captureState } from "../text/names";
import { formatTime, hasLength } from "../text/time";
import { formatCount, formatSeconds } from "../text/units";
import { NewCapture } from "./NewCapture";

const RATELESS = /^(dump|retained|resident|\w+_space)$/;
const ORIGINS = { request: "On request", trigger: "Triggered", upload: "File" };

function Row({ capture, onStopped }: { capture: Capture; onStopped: () => void }) {
  const { source, status, report } = useApp();
  const { origin, state, reason, oom, error, from, until, frequency } = capture;
  const [stateName, color] = captureState(capture);
  const name = captureName(capture);
  return (
    <tr>
      <td>
        {state === "done" ? (
          <Link
            class="name"
            to={{
              view: capture.event === "dump" && status.mode !== "page" ? "threads" : "explore",
              ...captureChoice(capture),
            }}
            title={capture.query}
          >
            <span>{name}</span>
            <small>{capture.nodes.join(", ")}</small>
          </Link>
        ) : (
          <span title={capture.query}>{name}</span>
        )}
      </td>
      <td class="muted wraps">
        {origin === "trigger" && reason ? (oom ? "" : "Triggered: ") + reason : ORIGINS[origin]}
      </td>
      <td>
        {capture.event}{" "}
        {frequency > 0 && !RATELESS.test(capture.event) && (
          <span class="muted">at {frequency} Hz</span>
        )}
      </td>
      <td class="muted">{capture.dated !== false && formatTime(from, false)}</td>
      <td class="number">
        {hasLength(capture) && capture.event !== "dump" && formatSeconds(until - from)}
      </td>
      <td class="number" data-label="Samples">
        {formatCount(capture.samples)}
      </td>
      <td class="wraps">
        {state === "running" && !capture.stopping ? (
          <span class="row">
            <progress value={capture.progress} aria-label="Progress" />
            {status.can_capture && (
              <button
                class="inline"
                onClick={() => void source.stopCapture(capture.id).then(onStopped, report)}
              >
                Stop
              </button>
            )}
          </span>
        ) : (
          <span class={`badge ${color}`}>{stateName}</span>
        )}
        {error && <p class="muted">{error}</p>}
      </td>
    </tr>
  );
}

export function Captures() {
  const { status } = useApp();
  const [polls, setPolls] = useState(0);
  const poll = useCallback(() => setPolls((count) => count + 1), []);
  const captures = useQuery("captures", {}, polls);
  useEvery(captures.data?.some(({ state }) => state === "running") ? 1 : 10, true, poll);
  return (
    <>
      {status.can_capture && <NewCapture captures={captures.data ?? []} onStarted={poll} />}
      <Panel title={status.mode === "collector" ? "Captures" : "Files"} class="fill">
        <Answer to={captures}>
          {(list) =>
            list.length === 0 ? (
              <Empty title="No captures yet">
                <p>
                  Those that you start, that a trigger takes, and files that you drop show here.
                </p>
              </Empty>
            ) : (
              <div class="scroll">
                <List class="cards captures">
                  <thead>
                    <tr>
                      <th>Of</th>
                      <th>Origin</th>
                      <th>Event</th>
                      <th>Started</th>
                      <th class="number">Length</th>
                      <th class="number">Samples</th>
                      <th>State</th>
                    </tr>
                  </thead>
                  <tbody>
                    {list.map((capture) => (
                      <Row key={capture.id} capture={capture} onStopped={poll} />
                    ))}
                  </tbody>
                </List>
              </div>
            )
          }
        </Answer>
      </Panel>
    </>
  );
}
