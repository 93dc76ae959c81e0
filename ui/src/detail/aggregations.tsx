// An instrument's aggregations, as bars and histograms.
import type { Aggregation } from "../api";
import { counted, grouped, quantity } from "../format";
import { useAnswer } from "../hooks";
import { revision, run, runNumber } from "../state";
import { Empty, Loading, Problem } from "../widgets";

function Bars({ rows }: { rows: { label: string; value: number | bigint }[] }) {
  const most = Math.max(1, ...rows.map(({ value }) => Math.abs(Number(value))));
  return (
    <table class="bars">
      <tbody>
        {rows.map(({ label, value }, index) => (
          <tr key={index}>
            <th>{label}</th>
            <td>
              <div style={{ width: `${(100 * Math.abs(Number(value))) / most}%` }} />
            </td>
            <td class="number">{grouped(value)}</td>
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

export function Aggregations({ instrument }: { instrument: number }) {
  const { data, failure } = useAnswer(
    "aggregations",
    { run: runNumber.value, instrument },
    { revision: revision.value },
  );
  if (!data) return failure ? <Problem failure={failure} /> : <Loading />;
  if (!data.aggregations.length)
    return (
      <Empty title="No aggregations">
        {run.value?.recording ? "They appear when the recording stops." : "No clause added to one."}
      </Empty>
    );
  return (
    <div class="document" tabIndex={0}>
      {data.aggregations.map(({ rows, aggregation }, index) => (
        <section key={index}>
          <h3>
            {aggregation.name}{" "}
            <span class="faint">
              {aggregation.function}() over the whole run
              {rows > aggregation.rows.length && `; the greatest ${aggregation.rows.length} of ${counted(rows, "row")}`}
            </span>
          </h3>
          <Rows rows={aggregation.rows} />
        </section>
      ))}
    </div>
  );
}
