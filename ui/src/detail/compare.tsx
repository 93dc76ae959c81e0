// This run against an earlier one, as `dowse diff` sees them.
import { useState } from "preact/hooks";
import type { Change, ColumnType, Difference } from "../api";
import { grouped, heading, percent, quantity } from "../format";
import { useAnswer } from "../hooks";
import { filters, revision, runNumber, runs, selection } from "../state";
import { Empty, Loading, Problem, Select } from "../widgets";

const MEASURES = [
  ["count", "int"],
  ["time", "time"],
  ["bytes", "bytes"],
] as const;

function growth(before: number, after: number) {
  if (!before) return "new";
  if (after / before >= 10) return `×${grouped(Math.round(after / before))}`;
  return `${after > before ? "+" : ""}${percent(after - before, Math.abs(before))}`;
}

function Cells({ change: { before, after } = { before: 0, after: 0 }, unit }: { change?: Change; unit: ColumnType }) {
  return (
    <>
      <td class="number faint">{quantity(unit, before)}</td>
      <td class="number">{quantity(unit, after)}</td>
      <td class={`number ${after > before ? "bad" : "good"}`}>
        {after !== before && growth(Number(before), Number(after))}
      </td>
    </>
  );
}

function TrackChanges({ track }: { track: Difference["tracks"][number] }) {
  const measures = MEASURES.filter(([name]) => track.rows.some((row) => row[name]));
  return (
    <section>
      <h3>{track.name}</h3>
      {track.rows.length > 0 && (
        <table class="plain">
          <thead>
            <tr>
              <th>Name</th>
              {measures.flatMap(([name]) =>
                [`${heading(name)} before`, "Now", "Change"].map((title) => (
                  <th key={name + title} class="number">
                    {title}
                  </th>
                )),
              )}
            </tr>
          </thead>
          <tbody>
            {track.rows.map((row, index) => (
              <tr key={index}>
                <td>{row.name}</td>
                {measures.map(([name, unit]) => (
                  <Cells key={name} change={row[name]} unit={unit} />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </section>
  );
}

function Unpaired({ where, tracks }: { where: string; tracks: Difference["tracks"] }) {
  if (!tracks.length) return null;
  return (
    <p class="faint">
      Only in {where}: {tracks.map(({ name }) => name).join(", ")}
    </p>
  );
}

function Shortfall({ difference: { lacks_events, complete }, other }: { difference: Difference; other: number }) {
  const isOver = (wanted: number) => runs.value.some(({ number, recording }) => number === wanted && !recording);
  const lacks = {
    before: lacks_events.before || (!complete.before && isOver(other)),
    after: lacks_events.after || (!complete.after && isOver(runNumber.value)),
  };
  if (!lacks.before && !lacks.after) return null;
  const who = !lacks.before ? "This run lacks" : lacks.after ? "Both runs lack" : `Run ${other} lacks`;
  return (
    <p class="caution" role="alert">
      {who} some events, so {lacks.before && lacks.after ? "their" : "its"} figures are too low. Notes says why.
    </p>
  );
}

export function Compare() {
  const others = runs.value.filter(({ number, size }) => size && number !== runNumber.value);
  const [picked, setPicked] = useState<string>();
  const before = picked ?? String((others.findLast(({ number }) => number < runNumber.value) ?? others[0])?.number);
  const [part, setPart] = useState<"same" | "whole">("same");
  const { run, text, from, to } = filters.value;
  const question = { run, text, from, to, before, whole_before: part === "whole" };
  const { data, failure, isStale } = useAnswer("compare", others.length ? question : null, {
    revision: revision.value,
  });
  if (!others.length)
    return <Empty title="There is no other run">Record again, or open a file, to compare with.</Empty>;
  const tracks = data?.difference.tracks ?? [];
  const assertions = data?.difference.assertions;
  return (
    <>
      <div class="document" tabIndex={0}>
        <Problem failure={failure} />
        {!data && !failure && <Loading />}
        {data && <Shortfall difference={data.difference} other={Number(before)} />}
        {assertions && assertions.before + assertions.after > 0 && (
          <p class={assertions.after ? "bad" : "good"}>
            Failed assertions: {grouped(assertions.before)} before, {grouped(assertions.after)} now.
          </p>
        )}
        {tracks.map((track) => track.in_before && track.in_after && <TrackChanges key={track.name} track={track} />)}
        <Unpaired where="this run" tracks={tracks.filter((track) => !track.in_before)} />
        <Unpaired where={`run ${before}`} tracks={tracks.filter((track) => !track.in_after)} />
      </div>
      <footer class="bar" aria-busy={isStale}>
        {selection.value ? "The selection, in all threads, against" : "The whole of this run, against"}
        {selection.value && (
          <Select
            label="The part of the other run"
            value={part}
            choices={[
              ["same", "the same times of"],
              ["whole", "the whole of"],
            ]}
            onChange={setPart}
          />
        )}
        <Select
          label="The other run"
          value={before}
          choices={others.map(({ number, about }) => [String(number), `Run ${number}: ${about?.title}`] as const)}
          onChange={setPicked}
        />
      </footer>
    </>
  );
}
