// A run's aggregations, as bars and histograms.
import type { Aggregation, Answer, Instrument, RecordedInstrument } from "../api";
import { counted, grouped, quantity, stretch } from "../format";
import { useAnswer } from "../hooks";
import { contents, filters, revision, run, selection, track } from "../state";
import { Empty, Loading, Problem } from "../widgets";

type Part = Answer<"aggregations">["aggregations"][number];

function Bars({ rows, isHistogram }: { isHistogram?: boolean; rows: { label: string; value: number | bigint }[] }) {
  const most = Math.max(1, ...rows.map(({ value }) => Math.abs(Number(value))));
  return (
    <table class="bars">
      {isHistogram && (
        <thead class="faint">
          <tr>
            <th>Value</th>
            <td class="number">Count</td>
          </tr>
        </thead>
      )}
      <tbody>
        {rows.map(({ label, value }, index) => (
          <tr key={index}>
            <th class={label.includes("\n") ? "frames" : ""}>{label}</th>
            <td class="number">{grouped(value)}</td>
            <td>{rows.length > 1 && <div style={{ width: `${(100 * Math.abs(Number(value))) / most}%` }} />}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Rows({ rows }: { rows: Aggregation["rows"] }) {
  if (!rows.some((row) => row.buckets))
    return <Bars rows={rows.map(({ keys, value }) => ({ label: keys.join("  "), value: value as number | bigint }))} />;
  return (
    <>
      {rows.map(({ keys, buckets = [] }, index) => (
        <div key={index}>
          <h4>{keys.join("  ")}</h4>
          <Bars
            isHistogram
            rows={buckets.map(({ from, count }) => ({
              label: from === null ? "less" : quantity("int", from),
              value: count,
            }))}
          />
        </div>
      ))}
    </>
  );
}

/** The time that the figures are of, or why there are none. */
function Scope({ from, to, aggregation }: Part) {
  if (from !== undefined && to !== undefined) return <span class="faint">in {stretch(from, to)}</span>;
  if (!aggregation.unknown) return <span class="faint">over the whole run</span>;
  return <span class="warning">no figure for the selection: {aggregation.unknown}</span>;
}

export const aggregates = ({ source }: Instrument) => source.includes("@");

function Totals({ instrument, title }: { instrument: number; title?: string }) {
  const { run: number, text, from, to } = filters.value;
  const question = { run: number, text, from, to, instrument };
  const { data, failure, isStale } = useAnswer("aggregations", question, { revision: revision.value });
  if (!data) return failure ? <Problem failure={failure} /> : <Loading />;
  if (!data.aggregations.length)
    return (
      <Empty title={title ? `No aggregations in ${title}` : "No aggregations"}>
        {run.value?.recording ? "Use the program." : "No clause added to one."}
      </Empty>
    );
  return (
    <>
      {data.aggregations.map((part, index) => (
        <section key={index} aria-busy={isStale}>
          <h3>
            {title && `${title} · `}@{part.aggregation.name} <span class="faint">{part.aggregation.function}()</span>{" "}
            <Scope {...part} />
          </h3>
          <Rows rows={part.aggregation.rows} />
          {!part.rows && !part.aggregation.unknown && (
            <p class="faint">{text ? "No key matches the filter." : "Nothing was added to it."}</p>
          )}
          {part.rows > part.aggregation.rows.length && (
            <p class="faint">
              The greatest {part.aggregation.rows.length} of {counted(part.rows, "row")}; the filter finds the others.
            </p>
          )}
        </section>
      ))}
    </>
  );
}

/** Those of the chosen track's instrument come first. The others follow, since one with no track cannot be chosen. */
export function Aggregations() {
  const instruments = contents.value?.instruments ?? [];
  const isChosen = ({ tracks }: RecordedInstrument) => Number(tracks.some(({ index }) => index === track.value?.index));
  const shown = instruments.filter(aggregates).sort((a, b) => isChosen(b) - isChosen(a));
  if (!shown.length) return <Empty title="No aggregations">No clause added to one.</Empty>;
  return (
    <>
      <div class="document" tabIndex={0}>
        {shown.map((each) => {
          const index = instruments.indexOf(each);
          return <Totals key={index} instrument={index} title={shown.length > 1 ? each.name : undefined} />;
        })}
      </div>
      <footer class="bar">
        Of all threads.
        {selection.value && " The range is widened to the nearest moments at which totals were saved."}
        {!contents.value?.complete && " One of over 2,000 rows is brought up to date only when a run ends."}
      </footer>
    </>
  );
}
