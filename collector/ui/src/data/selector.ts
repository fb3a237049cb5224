// Prometheus's label selectors: {namespace="shop",pod=~"cart-.*"}.
import type { Labels } from "./api";
import { SourceError } from "./source";

export interface Matcher {
  name: string;
  operator: string;
  value: string;
}

const MATCHER =
  /\s*([A-Za-z_][\w.]*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)\s*(?:,|$)/y;
const ESCAPES: Partial<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };

function unquote(literal: string): string {
  const inner = literal.slice(1, -1);
  if (literal.startsWith("`")) return inner;
  return inner.replace(/\\([nrt\\"'])/g, (_, letter: string) => ESCAPES[letter] ?? letter);
}

export function quote(value: string): string {
  return `"${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

export function parseSelector(text: string): Matcher[] {
  const body = text.replace(/^(\s*)\{(.*)\}\s*$/s, "$1 $2").trimEnd();
  const matchers: Matcher[] = [];
  for (let at = 0; at < body.length; at = MATCHER.lastIndex) {
    MATCHER.lastIndex = at;
    const found = MATCHER.exec(body);
    if (!found) {
      throw new SourceError(`bad selector at position ${at + 1}: expected name="value"`, 400);
    }
    matchers.push({ name: found[1], operator: found[2], value: unquote(found[3]) });
  }
  return matchers;
}

export function formatSelector(matchers: Matcher[]): string {
  if (matchers.length === 0) return "";
  return `{${matchers.map((m) => m.name + m.operator + quote(m.value)).join(",")}}`;
}

/** The selector without its matchers on `names`. Text that does not parse counts as empty. */
export function withoutLabels(selector: string, names: string[]): string {
  try {
    return formatSelector(parseSelector(selector).filter((m) => !names.includes(m.name)));
  } catch {
    return "";
  }
}

/** The selector, narrowed to these values. */
export function withLabels(selector: string, labels: Labels): string {
  const kept = parseSelector(withoutLabels(selector, Object.keys(labels)));
  const added = Object.entries(labels).map(([name, value = ""]) => ({
    name,
    operator: "=",
    value,
  }));
  return formatSelector([...kept, ...added]);
}

/** The selector, narrowed to the samples that have the label. */
export function havingLabel(selector: string, name: string): string {
  const body = selector.trim().replace(/^\{(.*)\}$/s, "$1");
  return `{${name}!="",${body}}`;
}

/** A bare `cart-0` or `shop/cart-0` names a pod. Any other text stays as it is. */
export function asSelector(text: string): string {
  const [, namespace, pod] = /^(?:([\w.-]+)\/)?([\w.-]+)$/.exec(text) ?? ["", "", ""];
  return pod ? withLabels("", namespace ? { namespace, pod } : { pod }) : text;
}

/** Matches `text` as it stands, in RE2 and in JavaScript. */
export const literally = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

export const exactly = (name: string) => `^${literally(name)}$`;

/** Compiles what the collector would give to RE2, whose leading (?i) JavaScript lacks. */
export function compilePattern(text: string, whole = false): RegExp {
  const body = text.replace(/^\(\?i\)/, "");
  try {
    return new RegExp(whole ? `^(?:${body})$` : body, body === text ? "" : "i");
  } catch {
    throw new SourceError(`bad regular expression: ${text}`, 400);
  }
}

export function compileSelector(text: string): (labels: Labels) => boolean {
  const tests = parseSelector(text).map(({ name, operator, value }) => {
    const pattern = operator.endsWith("~") ? compilePattern(value, true) : null;
    return (labels: Labels) => {
      const actual = labels[name] ?? "";
      return (pattern?.test(actual) ?? actual === value) !== operator.startsWith("!");
    };
  });
  return (labels) => tests.every((test) => test(labels));
}

/** What is being typed at the cursor of a selector. */
export interface Slot {
  /** The label whose value is being typed; empty while a label's name is. */
  label: string;
  prefix: string;
  /** The matchers before this one, which narrow the choices. */
  context: string;
  /** The text with the choice put in, and the cursor's place after it. */
  fill(choice: string): [string, number];
}

export function slotAt(text: string, cursor: number): Slot | null {
  const before = text.slice(0, cursor);
  const found =
    /^(\s*\{?(?:\s*[\w.]+\s*[=!~]+\s*"(?:[^"\\]|\\.)*"\s*,)*\s*)([\w.]*)(?:\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*))?)?$/.exec(
      before,
    );
  if (!found) return null;
  const [, head, name, operator, typed] = found as (string | undefined)[];
  const opened = head?.includes("{") ? head : `{${head ?? ""}`;
  const context = withoutLabels(`${opened}}`, []);
  const after = text.slice(cursor);
  const join = (left: string, right: string): [string, number] => [
    left + (/\}\s*$/.test(right) ? right : `${right}}`),
    left.length,
  ];
  if (!operator) {
    if (/^[\w.]*\s*[=!]/.test(after)) return null;
    return {
      label: "",
      prefix: name ?? "",
      context,
      fill: (to) => join(`${opened}${to}="`, after),
    };
  }
  return {
    label: name ?? "",
    prefix: typed ?? "",
    context,
    fill(choice) {
      const value = operator.endsWith("~") ? literally(choice) : choice;
      const rest = after.replace(/^(?:[^"\\,}]|\\.)*"/, "");
      return join(opened + (name ?? "") + operator + quote(value), rest);
    },
  };
}
