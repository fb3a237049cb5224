// What the controls are called. The API's errors name its parameters instead.

export const FILTERS = [
  ["thread", "Only threads named", "worker-.*"],
  ["tids", "Only threads with these ids", "4243,4244"],
  ["focus", "Only stacks through", "^handle_request$"],
  ["ignore", "Leave out stacks through", "GC|gc_"],
  ["hide", "Hide frames, keep their time", "^std::"],
  ["subsecond", "Only these milliseconds of each second", "400-600"],
  ["own", "Take for your own code", "^org\\.apache\\.kafka\\."],
  ["library", "Take for a library", "/generated/"],
] as const;

export const NO_FILTERS = Object.fromEntries(FILTERS.map(([key]) => [key, ""]));

const CONTROLS = new Map<string, string>([
  ...FILTERS.map(([key, label]) => [key, `Filters, “${label}”`] as const),
  ["query", "Selector"],
  ["from", "Time range"],
  ["until", "Time range"],
  ["frames", "Frames"],
  ["match", "Search"],
  ["group_by", "Group by"],
  ["path", "The link's zoom"],
  ["max_nodes", "The link's nodes"],
  ["sort", "Rank by"],
]);

export function inTermsOfControls(message: string): string {
  return message
    .replace(/^(base_)?(\w+): /, (all, base: string | undefined, name: string) => {
      const control = CONTROLS.get(name);
      return control ? `${base ? `Before, ${control.toLowerCase()}` : control}: ` : all;
    })
    .replace("/api/v1/agents", "Health")
    .replace("/api/v1/captures", "Captures");
}
