import type { Frame } from "../api";
import { getOrAdd, type Site } from "./profile";

/** Gives one object for each function, across profiles, as FunctionTable does in the collector. */
export class FunctionTable {
  private readonly byName = new Map<string, Frame>();
  private readonly bySite = new Map<Frame, Frame>();
  private readonly moved = new Map<Frame, Frame>();

  /** As FunctionTable::FollowMove. */
  followMove(before: Site[], after: Site[]) {
    const [earlier, later] = [before, after].map((sites) =>
      sites.filter(({ own, file, name }) => own && file && name.endsWith(")")),
    );
    const files = new Set(later.map(({ file }) => file));
    if (earlier.some(({ file }) => files.has(file))) return;
    const byName = new Map<string, Site[]>();
    for (const site of later) getOrAdd(byName, site.plainName, () => []).push(site);
    for (const site of earlier) {
      const now = byName.get(site.plainName);
      if (now?.every(({ file }) => file === now[0].file)) this.moved.set(site, now[0]);
    }
  }

  readonly of = (site: Site | Frame): Frame =>
    getOrAdd(this.bySite, site, () => {
      const { kind, inlined, own, file, line, module, label } = site;
      const { id, name } = this.moved.get(site) ?? site;
      const known = getOrAdd(this.byName, `${id} ${name}`, () => {
        return { id, name, kind, inlined, own, file, line, module, label };
      });
      known.inlined &&= inlined;
      if (known.kind === "native") known.kind = kind;
      return known;
    });
}
