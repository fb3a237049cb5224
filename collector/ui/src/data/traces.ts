// Requests in selectors: their endpoints, and their trace ids as people paste them.
import { withLabels } from "./selector";

// An id, or a W3C traceparent. The span in that is the caller's, so it selects nothing here.
const TRACE =
  /^(?:([\da-f]{32})|(?:traceparent\s*[:=]\s*)?[\da-f]{2}-([\da-f]{32})-[\da-f]{16}-[\da-f]{2}(?:-.*)?)$/;

/** The selector of the trace that `text` names, or "". */
export function traceSelector(text: string): string {
  const [, bare, inParent] = TRACE.exec(text.trim().toLowerCase()) ?? ["", "", ""];
  return bare || inParent ? withLabels("", { trace_id: bare || inParent }) : "";
}

/** What a workload's endpoints are stored as, once it has too many. */
export const OTHER_ENDPOINTS = "[other]";

export const namesEndpoint = (selector: string) => /(?:^|[{,])\s*endpoint\s*[=!]/.test(selector);

/** "trace" or "span" if the selector names one, and otherwise "". */
export const tracedBy = (selector: string) =>
  /(?:^|[{,])\s*(trace|span)_id\s*=\s*["'`][^"'`]/.exec(selector)?.[1] ?? "";
