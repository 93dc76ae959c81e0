// A row for each function, class or series of a track.
import { useState } from "preact/hooks";
import type { ColumnType, Tally, Track, Value } from "../api";
import { counted, grouped, heading, isTimed, quantity, weightOf } from "../format";
import { type Asked, useAnswer } from "../hooks";
import { filters, inspected, revision } from "../state";
import { Grid, type Order, Share } from "./grid";
import { Nothing } from "./nothing";

const ROW_LIMIT = 1000;

type Row = Tally & { name: string; module: string; stack?: number };
type Measure = [title: string, unit: ColumnType, value: (tally: Tally) => Value | undefined];

/** The first is the one that matters most. */
function measuresOf(track: Track): Measure[] {
  const weight = weightOf(track);
  const unit = weight?.type ?? "int";
  const count: Measure = ["Count", "int", (tally) => tally.count];
  const total: Measure[] = weight ? [[`Total ${weight.name}`, unit, (tally) => tally.weight]] : [];
  if (track.kind === "samples")
    return [
      ["Self", unit, (tally) => tally.self_time],
      ["Total", unit, (tally) => tally.weight],
      ["Samples", "int", (tally) => tally.count],
    ];
  if (isTimed(track))
    return [
      ["Total time", "time", (tally) => tally.time],
      ["Self time", "time", (tally) => tally.self_time],
      count,
      ["Shortest", "time", (tally) => tally.shortest],
      ["Longest", "time", (tally) => tally.longest],
      ...total,
    ];
  if (track.kind === "allocations")
    return [
      ["Live bytes", unit, (tally) => tally.live_weight],
      ["Live blocks", "int", (tally) => tally.live_count],
      ...total,
      count,
    ];
  if (track.kind === "value")
    return [
      [`Mean ${weight?.name}`, unit, (tally) => Number(tally.weight) / tally.count],
      ["Least", unit, (tally) => tally.least],
      ["Greatest", unit, (tally) => tally.greatest],
      count,
    ];
  return [...total, count];
}

/** In a profile the names that matter are those of the functions in its stacks. */
function useNames(track: Track): { asked: Asked<unknown>; names: Row[]; all: number } {
  const isProfile = track.kind === "samples";
  const asking = { revision: revision.value };
  const summary = useAnswer("summary", isProfile ? null : { ...filters.value, limit: ROW_LIMIT }, asking);
  const flat = useAnswer("tree", isProfile ? { ...filters.value, view: "flat" } : null, asking);
  if (!isProfile) return { asked: summary, names: summary.data?.summary.names ?? [], all: summary.data?.rows ?? 0 };
  const [root, ...functions] = flat.data?.nodes ?? [];
  const names = functions.map(({ name, module, count, total, self, stack }) => ({
    stack,
    name,
    module,
    count,
    weight: total,
    self_time: self,
  }));
  return { asked: flat, names, all: root?.child_count ?? 0 };
}

export function Summary({ track, onOpen }: { track: Track; onOpen: (name: string) => void }) {
  const [order, setOrder] = useState<Order>({ sort: 0, descending: true });
  const [selectedKey, setSelectedKey] = useState<string>();
  const { asked, names, all } = useNames(track);
  const noun = track.kind === "samples" ? "function" : "name";
  const measures = measuresOf(track);
  const measure = (tally: Tally, index: number) => Number(measures[index]?.[2](tally) ?? 0);
  const rows = names.toSorted(
    (a, b) =>
      (order.sort < 0 ? a.name.localeCompare(b.name) : measure(a, order.sort) - measure(b, order.sort)) *
      (order.descending ? -1 : 1),
  );
  const most = Math.max(...rows.map((row) => measure(row, 0)));
  const spelled = (row: Tally) =>
    measures.map(([title, unit, value]): [string, string] => [title, quantity(unit, value(row))]);
  const cells = (index: number) => {
    const row = rows[index];
    if (!row) return undefined;
    const [first, ...rest] = spelled(row).map(([, text]) => text);
    return [
      <>
        {row.name} <span class="faint">{row.module}</span>
      </>,
      <Share part={measure(row, 0)} whole={most}>
        {first}
      </Share>,
      ...rest,
    ];
  };
  const keys = rows.map(({ name, module }) => `${module}\n${name}`);
  const select = (index: number) => {
    const row = rows[index];
    setSelectedKey(keys[index]);
    if (row) inspected.value = { title: row.name, facts: spelled(row), stack: row.stack ?? 0 };
  };
  const columns = [
    {
      title: heading(
        (noun === "name" && track.columns.find((column) => column.is_name && column.type === "string")?.name) || noun,
      ),
      width: 220,
      grows: true,
      sort: -1,
    },
    ...measures.map(([title], sort) => ({ title, width: sort ? 92 : 130, class: "number", sort })),
  ];
  return (
    <>
      <Grid
        label="Summary"
        columns={columns}
        count={rows.length}
        cells={cells}
        selected={keys.indexOf(selectedKey ?? "")}
        onSelect={select}
        onActivate={(index) => onOpen(rows[index]?.name ?? "")}
        order={order}
        onOrder={setOrder}
      >
        {!rows.length && <Nothing asked={asked} />}
      </Grid>
      <footer class="bar" aria-busy={asked.isStale}>
        {all > rows.length ? `The heaviest ${grouped(rows.length)} of ${counted(all, noun)}` : counted(all, noun)}
      </footer>
    </>
  );
}
