// A function's hot lines: as links to a repository, or in its source where that is at hand.
import { ShareCell } from "../components/cells";
import type { Line, Sandwich } from "../data/api";
import { baseName } from "../text/names";

function Shares({ of, whole }: { of?: Line; whole: number }) {
  if (!of) return <td colSpan={2} />;
  return (
    <>
      <ShareCell part={of.self} whole={whole} />
      <ShareCell part={of.total} whole={whole} />
    </>
  );
}

function Place({ file, line, url }: Line) {
  const text = `${baseName(file)}:${line}`;
  return (
    <td class="code" title={file}>
      {url ? (
        <a href={url} target="_blank" rel="noreferrer">
          {text}
        </a>
      ) : (
        text
      )}
    </td>
  );
}

export function Lines({ lines, total, source }: Sandwich) {
  const excerpt = source && "rows" in source ? source : undefined;
  const rows = excerpt?.rows ?? [];
  const inRow = (row: { line: number }) =>
    lines.find(({ file, line }) => line === row.line && file === lines[0].file);
  const listed = new Set(rows.map(inRow));
  return (
    <section aria-label="Hot lines">
      <h3>Hot lines</h3>
      {excerpt && <p class="muted code">{excerpt.path}</p>}
      {excerpt?.doubtful && (
        <p class="doubtful">The lines do not fit this text. It may be another version's.</p>
      )}
      {source && "error" in source && <p class="muted">No source: {source.error}.</p>}
      {lines.length === 0 ? (
        <p class="muted">This profile has no line numbers for the function.</p>
      ) : (
        <table class={excerpt ? "list source" : "list"}>
          <thead>
            <tr>
              <th>Line</th>
              <th class="number share">Self</th>
              <th class="number share">Total</th>
            </tr>
          </thead>
          <tbody>
            {rows.map((row, i) => (
              <tr key={row.line} class={i > 0 && rows[i - 1].line + 1 < row.line ? "gap" : ""}>
                <td class="code" title={row.text}>
                  <span class="muted">{row.line}</span>
                  {row.text}
                </td>
                <Shares of={inRow(row)} whole={total} />
              </tr>
            ))}
            {lines
              .filter((one) => !listed.has(one))
              .map((one) => (
                <tr key={`${one.file}:${one.line}`}>
                  <Place {...one} />
                  <Shares of={one} whole={total} />
                </tr>
              ))}
          </tbody>
        </table>
      )}
    </section>
  );
}
