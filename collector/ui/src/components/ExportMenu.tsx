import { useState } from "preact/hooks";
import type { Params } from "../data/api";
import type { ExportFormat } from "../data/source";
import { useApp } from "../state/context";
import { hrefOf, readState, type State } from "../state/url";
import { FILTERS } from "../text/controls";
import { formatTime } from "../text/time";
import { Popover, Toggle } from "./controls";
import { Icon } from "./Icon";

const FORMATS: Record<ExportFormat, [name: string, extension: string]> = {
  svg: ["SVG flame graph", ".svg"],
  html: ["Self-contained page", ".html"],
  pprof: ["pprof", ".pb.gz"],
  folded: ["Folded stacks", ".folded"],
  speedscope: ["speedscope", ".speedscope.json"],
  firefox: ["Firefox Profiler", ".firefox.json"],
};

function save(blob: Blob, name: string) {
  const link = document.createElement("a");
  // Without its type, the blob can never be opened as a page of this origin.
  link.href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** What keeps the graph as it is shown, as far as the format can. */
function shapeParams(format: ExportFormat, state: State, path: string): Params {
  const { group, invert, search, shape, color, frames } = state;
  if (format === "html") {
    const patch = { view: "explore", group, invert, search, shape, color, frames, path } as const;
    return { view: hrefOf(readState(""), patch).slice(1) };
  }
  // pprof has its own place for threads, which are kept by default.
  const group_by = group || (format === "pprof" ? "" : "none");
  return { group_by, invert: invert && "true", search, path };
}

/** `params` select the samples, and `path` is the zoom. */
export function ExportMenu({ params, path }: { params: Params; path: string }) {
  const { source, state, report, now } = useApp();
  const filters = FILTERS.filter(([key]) => state[key]).map(
    ([key, label]) => `${label}: ${state[key]}`,
  );
  const [asShown, setAsShown] = useState(false);
  const frames = { frames: asShown ? params.frames : "all", path_frames: params.frames };
  const applied = [...filters, params.idle && "Hide idle", path && "The zoom"];
  const stem = `brazier-${formatTime(now).replace(/[-:]/g, "").replace(" ", "-")}`;
  return (
    <Popover name="Export" class="square" label={<Icon name="download" />}>
      {(close) => (
        <div class="menu">
          {source.formats.map((format) => {
            const [name, extension] = FORMATS[format];
            const download = () => {
              close();
              source
                .export(format, { ...params, ...frames, ...shapeParams(format, state, path) })
                .then((blob) => save(blob, stem + extension), report);
            };
            return (
              <button key={format} onClick={download}>
                {name}
                <span class="muted code">{extension}</span>
              </button>
            );
          })}
          {params.frames !== "all" && (
            <Toggle on={asShown} onChange={(on) => setAsShown(on !== "")}>
              Only the frames shown
            </Toggle>
          )}
          {applied.some(Boolean) && (
            <ul class="applied muted" aria-label="Applied">
              {applied.filter(Boolean).map((text) => (
                <li key={text}>{text}</li>
              ))}
            </ul>
          )}
        </div>
      )}
    </Popover>
  );
}
