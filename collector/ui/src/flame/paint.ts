// Draws the rows of a graph that are in view.
import type { Frame } from "../data/api";
import { themeColor } from "../state/stored";
import { frameName, shortName } from "../text/names";
import type { Palette } from "./colors";
import type { Box, Layout } from "./layout";
import { ROW } from "./rows";
import type { Matches } from "./search";

const PADDING = 5;
const NARROWEST_LABEL = 28;

export interface Scene {
  layout: Layout;
  rows: Box[][];
  /** The depth of the zoomed node; the rows before it are its ancestors. */
  rootDepth: number;
  palette: Palette;
  matches: Matches | null;
  /** A row's top on the canvas, and its height. */
  place: (depth: number) => [top: number, height: number];
}

/** Sizes the canvas for sharp drawing in CSS pixels, and clears it. */
export function prepare(canvas: HTMLCanvasElement, width: number, height: number) {
  const ratio = devicePixelRatio;
  const [wide, high] = [Math.round(width * ratio), Math.round(height * ratio)];
  // Setting a size, even the same one, reallocates the canvas.
  if (canvas.width !== wide) canvas.width = wide;
  if (canvas.height !== high) canvas.height = high;
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser has no canvas.");
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

function label(pen: CanvasRenderingContext2D, frame: Frame, room: number): string {
  const fits = (text: string) => text.length * 3 < room && pen.measureText(text).width <= room;
  if (fits(frameName(frame))) return frameName(frame);
  const short = shortName(frame).slice(0, room / 3);
  const width = pen.measureText(short).width;
  if (width <= room) return short;
  for (let keep = Math.floor((short.length * room) / width) - 1; keep > 1; keep--) {
    if (fits(`${short.slice(0, keep)}…`)) return `${short.slice(0, keep)}…`;
  }
  return "";
}

export function paint(canvas: HTMLCanvasElement, width: number, height: number, scene: Scene) {
  const { layout, palette, matches } = scene;
  const pen = prepare(canvas, width, height);
  const [text, fadedText, rest, match, matchText] = [
    "frame-text",
    "muted",
    "line",
    "match",
    "match-text",
  ].map(themeColor);
  const ratio = devicePixelRatio; // each reading is a call into the browser
  const snap = (x: number) => Math.round(x * ratio) / ratio;

  // A canvas parses its colour each time that it is set, so boxes of one colour go together.
  const strong = new Map<string, number[]>();
  const faint = new Map<string, number[]>();
  const labels: { box: Box; y: number; color: string }[] = [];
  scene.rows.forEach((row, depth) => {
    const [y, high] = scene.place(depth);
    if (y + high < 0 || y > height) return;
    for (const box of row) {
      const { node, x, width } = box;
      const hit = node >= 0 && matches?.hits[layout.tree.frame[node]];
      const faded = !hit && (matches !== null || depth < scene.rootDepth);
      const fill = node < 0 ? rest : hit ? match : palette.fill(node);
      const batches = faded ? faint : strong;
      let batch = batches.get(fill);
      if (!batch) batches.set(fill, (batch = []));
      const left = snap(x);
      batch.push(left, y, snap(x + width) - left - (width > 3 ? 1 : 0), high - 1);
      if (node < 0 || high < ROW || width < NARROWEST_LABEL) continue;
      labels.push({ box, y, color: hit ? matchText : faded ? fadedText : text });
    }
  });

  for (const batches of [faint, strong]) {
    pen.globalAlpha = batches === faint ? 0.35 : 1;
    for (const [fill, sides] of batches) {
      pen.fillStyle = fill;
      for (let i = 0; i < sides.length; i += 4) {
        pen.fillRect(sides[i], sides[i + 1], sides[i + 2], sides[i + 3]);
      }
    }
  }
  for (const { box, y, color } of labels) {
    pen.fillStyle = color;
    const name = label(pen, layout.frame(box.node), box.width - 2 * PADDING);
    pen.fillText(name, snap(box.x) + PADDING, y + ROW / 2);
  }
}
