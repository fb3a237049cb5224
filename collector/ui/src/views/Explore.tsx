import { Findings } from "../components/Findings";
import { MemoryCaption, MemoryUse } from "../components/Memory";
import { Timeline } from "../components/Timeline";
import { ScopeGraph } from "../flame/FlamePanel";
import type { Scope } from "../state/scope";
import { go } from "../state/url";

const select = (times: { from: string; until: string }) => go({ ...times, live: "" });

export function Explore({ scope }: { scope: Scope }) {
  // A capture has one snapshot of what is live, which makes no timeline.
  const snapshot = scope.capture && /^(retained|resident|memory_)/.test(scope.event);
  return (
    <>
      <Findings scope={scope} />
      <MemoryUse scope={scope} onSelect={select} />
      {scope.timed && !snapshot && scope.event !== "memory_used" && (
        <div class="panel">
          <Timeline scope={scope} onSelect={select} />
        </div>
      )}
      <MemoryCaption scope={scope} />
      <ScopeGraph scope={scope} />
    </>
  );
}
