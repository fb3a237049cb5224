// Weight over time. Dragging over it picks a range.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Capture, Timeline as Data } from "../data/api";
import { stepsOf } from "../data/timelines";
import { useApp } from "../state/context";
import { type Query, useQuery } from "../state/query";
import { captureChoice, type Scope } from "../state/scope";
import { themeColor } from "../state/stored";
import { captureName } from "../text/names";
import {
  formatClock,
  formatDay,
  formatElapsed,
  formatTime,
  type Range,
  rangeParams,
} from "../text/time";
import { formatRate, formatRateWithUnit, rateName, rateUnit } from "../text/units";
import { Link } from "./controls";
import { useHeld, useSize } from "./hooks";
import { Answer } from "./states";
import { type Point, Tooltip } from "./Tooltip";

const AXIS_WIDTH = 56;
const RIGHT_MARGIN = 12;
const LEAST_DRAG = 3; // pixels

function tickLabel(time: number, gap: number, origin?: number): string {
  if (origin !== undefined) return formatElapsed(time, origin);
  const clock = formatClock(time, gap < 1);
  if (gap < 60) return clock;
  return clock === "00:00:00" ? formatDay(time).slice(5) : clock.slice(0, 5);
}

function roundUp(rate: number): number {
  if (!(rate > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(rate));
  return power * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * power >= rate) ?? 10);
}

const withoutZeros = (text: string) => text.replace(/\.0+$|(\.\d*[1-9])0+$/, "$1");

interface Looks {
  /** The theme's name for the line's colour. */
  color?: string;
  /** A rate that the scale reaches at least, so that two charts can share one. */
  top?: number;
  origin?: number;
  /** Drawn as a dashed line, in the same steps. */
  limit?: Data;
}

function chartOptions(data: Data, looks: Looks, font: string): Omit<uPlot.Options, keyof DOMRect> {
  const color = themeColor(looks.color ?? "series");
  const axis = { stroke: themeColor("muted"), font: `11px ${font}`, ticks: { show: false } };
  return {
    padding: [10, RIGHT_MARGIN, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { y: { range: (_, __, max) => [0, roundUp(Math.max(max, looks.top ?? 0))] } },
    axes: [
      {
        ...axis,
        size: 22,
        space: 100,
        grid: { show: false },
        values: (chart, times, __, ___, gap) => {
          const fits = (time: number) =>
            chart.valToPos(time, "x", true) <
            chart.bbox.left + chart.bbox.width - 14 * devicePixelRatio;
          return times.map((time) => (fits(time) ? tickLabel(time, gap, looks.origin) : ""));
        },
      },
      {
        ...axis,
        size: AXIS_WIDTH,
        splits: (_, __, ___, top) => [0, top],
        grid: { stroke: themeColor("line"), width: 1 },
        values: (_, rates) => rates.map((rate) => withoutZeros(formatRate(rate, data))),
      },
    ],
    series: [
      {},
      {
        stroke: color,
        fill: `${color}26`,
        width: 1.5,
        paths: uPlot.paths.stepped?.({ align: 1 }),
        points: { show: false },
      },
      {
        stroke: themeColor("bad"),
        dash: [4, 4],
        paths: uPlot.paths.stepped?.({ align: 1 }),
        points: { show: false },
      },
    ],
  };
}

interface ChartProps extends Looks {
  data: Data;
  /** The capture that the data is of, if it is of one. */
  of?: Range;
  captures?: Capture[];
  onSelect: (times: ReturnType<typeof rangeParams>) => void;
}

/** The pointer, and how far along the plot it is, from 0 to 1. */
type Place = Point & { part: number };

function placeOf(event: PointerEvent & { currentTarget: HTMLElement }): Place {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  const part = Math.max(0, Math.min((event.clientX - left) / width, 1));
  return { x: event.clientX, y: event.clientY, part };
}

export function Chart(props: ChartProps) {
  const { color, top, origin, limit, of, captures = [], onSelect } = props;
  const { theme } = useApp();
  const element = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(element);
  const [pointer, setPointer] = useState<Place>();
  const [start, setStart] = useState<Place>();
  const data = useHeld(props.data, start !== undefined);
  const steps = useMemo(() => stepsOf(data, of), [data, of]);
  const limits = useMemo(() => (limit ? stepsOf(limit).rates : []), [limit]);

  useLayoutEffect(() => {
    if (!element.current || width === 0) return undefined;
    // A point covers a step, so the last is repeated to give it an end.
    const { starts, rates, until } = steps;
    const points: uPlot.AlignedData = [
      [...starts, until],
      [...rates, rates.at(-1) ?? 0],
      [...starts, until].map((_, i) => limits[Math.min(i, starts.length - 1)] || null),
    ];
    const font = getComputedStyle(element.current).fontFamily;
    const options = chartOptions(data, { color, top, origin }, font);
    const chart = new uPlot({ ...options, width, height }, points, element.current);
    return () => chart.destroy();
  }, [data, steps, limits, color, top, origin, theme, width, height]);

  const timeAt = ({ part }: Place) => steps.from + part * (steps.until - steps.from);
  const finish = (end: Place) => {
    setStart(undefined);
    if (!start || Math.abs(end.x - start.x) < LEAST_DRAG) return;
    const [first, last] = [start, end].map(timeAt).sort((a, b) => a - b);
    // Rounding must not leave the samples behind.
    const from = Math.min(Math.round(first), Math.ceil(steps.until) - 1);
    onSelect(rangeParams({ from, until: Math.max(Math.round(last), from + 1) }));
  };
  const step = pointer ? steps.starts.findLastIndex((time) => time <= timeAt(pointer)) : 0;
  const time = steps.starts[step];
  const [left, right] = [start ?? pointer, pointer].map((place) => 100 * (place?.part ?? 0));

  return (
    <div class="chart">
      <div class="plot" ref={element} role="img" aria-label={`${rateName(data)} over time`} />
      <span class="unit">{rateUnit(data)}</span>
      <div
        class="over"
        style={{ left: AXIS_WIDTH, right: RIGHT_MARGIN }}
        onPointerDown={(event) => {
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setStart(placeOf(event));
        }}
        onPointerMove={(event) => setPointer(placeOf(event))}
        onPointerUp={(event) => finish(placeOf(event))}
        onPointerCancel={() => setStart(undefined)}
        onPointerLeave={() => setPointer(undefined)}
      >
        {pointer && (
          <i style={{ left: `${Math.min(left, right)}%`, width: `${Math.abs(right - left)}%` }} />
        )}
      </div>
      <div class="marks" style={{ left: AXIS_WIDTH, right: RIGHT_MARGIN }}>
        {captures.map((capture) => (
          <CaptureMark key={capture.id} capture={capture} within={steps} />
        ))}
      </div>
      {pointer && (
        <Tooltip at={pointer}>
          <b>{formatRateWithUnit(steps.rates[step], data)}</b>
          {limits[step] > 0 && <span>Limit {formatRate(limits[step], data)}</span>}
          <span class="muted">
            {origin === undefined ? formatTime(time) : formatElapsed(time, origin)}
          </span>
        </Tooltip>
      )}
    </div>
  );
}

function CaptureMark({ capture, within }: { capture: Capture; within: Range }) {
  const percent = (time: number) =>
    100 * Math.min(Math.max((time - within.from) / (within.until - within.from), 0), 1);
  const kind = capture.origin === "trigger" ? "Triggered capture" : "Capture";
  const name = capture.oom ? captureName(capture) : `${kind} of ${captureName(capture)}`;
  const label = [name, capture.reason].filter(Boolean).join(": ");
  const left = percent(capture.oom ? capture.until : capture.from);
  return (
    <Link
      class={capture.oom ? "oom" : capture.origin}
      to={{ view: "explore", ...captureChoice(capture) }}
      style={{ left: `min(${left}%, 100% - 24px)`, width: `${percent(capture.until) - left}%` }}
      title={label}
      aria-label={label}
    >
      {capture.oom && "OOM"}
    </Link>
  );
}

type TimelineProps = { scope: Scope } & Omit<ChartProps, "data" | "origin" | "of">;

/** The scope's samples over time, with the captures that were taken meanwhile. */
export function TimelineOf({ answer, scope, ...rest }: TimelineProps & { answer: Query<Data> }) {
  const captures = useMarks(scope);
  return (
    <div class="timeline">
      <Answer to={answer}>
        {(data) => (
          <Chart
            data={data}
            of={scope.capture}
            captures={captures}
            origin={scope.origin}
            {...rest}
          />
        )}
      </Answer>
    </div>
  );
}

export function Timeline(props: TimelineProps) {
  return <TimelineOf answer={useQuery("timeline", props.scope.params)} {...props} />;
}

export function useMarks(scope: Scope): Capture[] {
  const captures = useQuery("captures", scope.capture ? null : scope.selection).data ?? [];
  return captures.filter(({ origin, state }) => origin !== "upload" && state !== "failed");
}
