// What tables are made of.
import type { Change, Frame, Summary } from "../data/api";
import { amountOf, formatAmount, formatDistance, type Rank } from "../data/ranks";
import { OTHER_ENDPOINTS } from "../data/traces";
import { kindColor } from "../flame/colors";
import { useApp } from "../state/context";
import type { Patch } from "../state/url";
import { kindNamed } from "../data/kinds";
import { qualifierOf } from "../text/names";
import { hasLength } from "../text/time";
import {
  formatRate,
  formatShare,
  formatWeight,
  rateName,
  rateOf,
  signed,
  weightName,
} from "../text/units";
import { Link } from "./controls";

export function FunctionLink({ frame, to }: { frame: Frame; to: Patch }) {
  const { theme } = useApp();
  const qualifier = qualifierOf(frame);

  return (
    <Link class="name" to={to} title={`${frame.name}\n${kindNamed(frame.kind).name}`}>
      <i class="swatch" style={{ background: kindColor(frame, theme) }} />
      <span class="qualified">
        {qualifier && <span>{qualifier}</span>}
        <span>{frame.name.slice(qualifier.length)}</span>
      </span>
    </Link>
  );
}

export function EndpointName({ endpoint }: { endpoint: string }) {
  if (!endpoint) return <span class="muted">(no endpoint)</span>;
  const why = "Endpoints beyond the 2,000 that are kept apart for one workload";
  return <span title={endpoint === OTHER_ENDPOINTS ? why : endpoint}>{endpoint}</span>;
}

export function ShareCell({ part, whole }: { part: number; whole: number }) {
  return (
    <td class="number share">
      <span class="meter">
        <i style={{ width: `${(100 * part) / (whole || 1)}%` }} />
      </span>
      <span>{formatShare(part, whole)}</span>
    </td>
  );
}

/** Cores and the like; the weight itself, where the profile has no length. */
export function RateCell({ weight, of }: { weight: number; of: Summary }) {
  const rate = rateOf(weight, of);
  return (
    <td class="number optional">
      {rate === undefined ? formatWeight(weight, of) : formatRate(rate, of)}
    </td>
  );
}

export const rateHeading = (of: Summary) => (hasLength(of) ? rateName(of) : weightName(of));

/** Before, after, and the change. */
export function ChangeCells(props: { change: Change; rank: Rank; of: Summary }) {
  const { change, rank, of } = props;
  const [was, is] = [change.before, change.after].map((cost) => amountOf(cost, change.part, rank));
  return (
    <>
      <td class="number muted optional">{formatAmount(was, rank, of)}</td>
      <td class="number">{formatAmount(is, rank, of)}</td>
      <td class={`number ${is > was ? "grew" : "shrank"}`}>
        {signed(is - was, (size) => formatDistance(size, rank, of))}
      </td>
    </>
  );
}

export function Sparkline({ values }: { values: number[] }) {
  const top = Math.max(...values) || 1;
  const line = values.map((value, i) => `${i},${(1 - value / top).toFixed(3)}h1`).join("L");
  return (
    <svg
      class="sparkline"
      viewBox={`0 -0.1 ${values.length} 1.2`}
      preserveAspectRatio="none"
      aria-hidden="true"
    >
      <path class="area" d={`M0,1L${line}V1z`} />
      <path class="line" d={`M${line}`} />
    </svg>
  );
}
