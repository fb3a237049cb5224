// A graph on a canvas the size of its window, which scrolls over any depth.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useApp } from "../state/context";
import { go } from "../state/url";
import { useSize } from "../components/hooks";
import { type Point, Tooltip } from "../components/Tooltip";
import { frameName } from "../text/names";
import type { Palette } from "./colors";
import type { Box, Layout } from "./layout";
import { paint } from "./paint";
import { ROW, rowStarts, thinRows } from "./rows";
import type { Matches } from "./search";

interface Props {
  label: string;
  layout: Layout;
  root: number;
  palette: Palette;
  /** Whether the root is at the bottom. */
  upward: boolean;
  /** Whether shared callers may be drawn thin. Not where the first rows are what matters. */
  foldable?: boolean;
  matches?: Matches | null;
  describe: (node: number) => ComponentChildren;
  onZoom: (node: number) => void;
}

/** The box that an arrow key leads to. */
function neighbour(rows: Box[][], layout: Layout, from: Box, key: string, upward: boolean) {
  const nodesAt = (depth: number) => rows.at(depth)?.filter(({ node }) => node >= 0) ?? [];
  if (key === "ArrowLeft") return nodesAt(from.depth).findLast(({ x }) => x < from.x);
  if (key === "ArrowRight") return nodesAt(from.depth).find(({ x }) => x > from.x);
  if ((key === "ArrowDown") === upward) {
    return nodesAt(from.depth - 1).find(({ node }) => node === layout.parent[from.node]);
  }
  const children = nodesAt(from.depth + 1).filter(({ node }) => layout.parent[node] === from.node);
  return children.sort((a, b) => b.width - a.width).at(0);
}

export function FlameCanvas(props: Props) {
  const { layout, root, palette, upward, matches = null, onZoom } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const { width, height } = useSize(scroller);
  const rows = useMemo(() => layout.boxes(root, width), [layout, root, width]);
  // It belongs to `rows`, and lapses with them.
  const [pointed, point] = useState<{ box: Box; at: Point; rows: Box[][] }>();
  const cursor = pointed?.rows === rows ? pointed : undefined;

  const rootDepth = layout.tree.depth[root];
  const thin = props.foldable ? thinRows(layout, rows, rootDepth, height) : [];
  const unfolded = useApp().state.trunk !== "";
  const starts = rowStarts(rows.length, unfolded ? [] : thin);
  const extent = Math.max(starts[rows.length], height);
  const rowTop = (depth: number) => (upward ? extent - starts[depth + 1] + 1 : starts[depth]);
  const rowHeight = (depth: number) => starts[depth + 1] - starts[depth];
  // Scrolling is measured from the root's end, so that it holds when the graph's depth changes.
  const fromRoot = useRef(0);
  const scrollTo = (offset: number) => {
    fromRoot.current = Math.max(0, Math.min(offset, extent - height));
    scroller.current?.scrollTo(0, upward ? extent - height - fromRoot.current : fromRoot.current);
  };
  const scrollTop = () => scroller.current?.scrollTop ?? 0;

  const draw = () => {
    if (!canvas.current || width === 0) return;
    const scrolled = scrollTop();
    const place = (depth: number): [number, number] => [rowTop(depth) - scrolled, rowHeight(depth)];
    paint(canvas.current, width, height, { layout, rows, rootDepth, palette, matches, place });
  };

  const zoomedAt = useRef(0);
  const drawn = useRef<unknown[]>([]);
  useLayoutEffect(() => {
    // Pointing renders too, and must not repaint.
    const inputs = [rows, height, palette, matches, upward, unfolded];
    if (height === 0 || inputs.every((input, i) => input === drawn.current[i])) return;
    drawn.current = inputs;
    const place = starts[rootDepth] - fromRoot.current;
    const lost = zoomedAt.current !== rootDepth && (place < 0 || place > height / 2);
    zoomedAt.current = rootDepth;
    scrollTo(lost ? starts[rootDepth] - 2 * ROW : fromRoot.current);
    draw();
  });

  const boxAt = ({ clientX, clientY }: MouseEvent) => {
    const { left = 0, top = 0 } = canvas.current?.getBoundingClientRect() ?? {};
    const [x, y] = [clientX - left, clientY - top + scrollTop()];
    const depth = starts.findLastIndex((start) => start <= (upward ? extent - y : y));
    return depth < 0
      ? undefined
      : rows.at(depth)?.find((box) => box.x <= x && x < box.x + box.width);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const here = cursor && cursor.box.node >= 0 ? cursor.box : rows[rootDepth][0];
    if (event.key.startsWith("Arrow")) {
      const box = neighbour(rows, layout, here, event.key, upward) ?? here;
      const place = starts[box.depth];
      scrollTo(Math.min(place, Math.max(fromRoot.current, place + ROW - height)));
      const { left = 0, top = 0 } = canvas.current?.getBoundingClientRect() ?? {};
      const y = top + rowTop(box.depth) - scrollTop() + rowHeight(box.depth) / 2;
      point({ box, rows, at: { x: left + box.x + Math.min(box.width / 2, 120), y } });
    } else if (event.key === "Enter") onZoom(here.node);
    else if (event.key === "Backspace") onZoom(Math.max(layout.parent[root], 0));
    else if (event.key === "Escape") onZoom(0);
    else return;
    event.preventDefault();
  };

  return (
    <div
      class="flame"
      ref={scroller}
      role="application"
      tabIndex={0}
      data-key="g"
      aria-label={props.label}
      aria-description={`Zoomed to ${frameName(layout.frame(root))}`}
      onKeyDown={onKeyDown}
      onBlur={() => point(undefined)}
      onScroll={() => {
        fromRoot.current = upward ? extent - height - scrollTop() : scrollTop();
        draw();
      }}
    >
      <div class="rows" style={{ height: extent }}>
        <canvas
          ref={canvas}
          style={{ width, height, cursor: cursor ? "pointer" : "" }}
          onMouseMove={(event) => {
            const box = boxAt(event);
            point(box && { box, rows, at: { x: event.clientX, y: event.clientY } });
          }}
          onMouseLeave={() => point(undefined)}
          onClick={(event) => {
            const box = boxAt(event);
            if (!box) return;
            // A strip of small frames opens by zooming to their caller.
            const holds = ({ x, width }: Box) => x <= box.x + 0.5 && box.x + 0.5 < x + width;
            onZoom(box.node >= 0 ? box.node : (rows[box.depth - 1].find(holds)?.node ?? root));
          }}
        />
        {thin.length > 0 && (
          <button
            class={`trunk ${rootDepth > 0 || matches ? "on-faded" : ""}`}
            style={{ top: rowTop(0) }}
            onKeyDown={(event) => event.stopPropagation()}
            onClick={() => go({ trunk: unfolded ? "" : "1" })}
          >
            {unfolded ? "Fold" : "Unfold"} {thin.length} shared frames
          </button>
        )}
        {cursor && (
          <div
            class="outline"
            style={{
              left: cursor.box.x,
              top: rowTop(cursor.box.depth),
              width: cursor.box.width,
              height: rowHeight(cursor.box.depth) - 1,
            }}
          />
        )}
      </div>
      {cursor && (
        <Tooltip at={cursor.at}>
          {cursor.box.node >= 0
            ? props.describe(cursor.box.node)
            : "Small frames. Zoom to see them."}
        </Tooltip>
      )}
    </div>
  );
}
