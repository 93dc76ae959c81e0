// The table of events. The server sorts and filters; the page holds only the rows around those in view.
import { useEffect, useState } from "preact/hooks";
import type { TraceEvent, Track } from "../api";
import { cell, counted, duration, grouped, heading, isNumeric, isTimed, moment } from "../format";
import { useAnswer } from "../hooks";
import { filters, hasProcesses, inspected, processName, revision, threads, view, zoomTo } from "../state";
import { Grid, type GridColumn, type Order } from "./grid";
import { Nothing } from "./nothing";

const BY_TIME = -1;
const BY_DURATION = -2;
const BY_THREAD = -3;
const BY_NAME = -4;
const PAGE = 100;
/** In ms. A search that takes longer shows what it has, and is asked again with more. */
const FIRST_PATIENCE = 30;

export const STATE_WORDS = { whole: "", open: "open", unwound: "unwound", unread: "" };

interface EventColumn extends GridColumn {
  text: (event: TraceEvent) => string;
}

function columnsOf(track: Track): EventColumn[] {
  const isNamedByColumn =
    track.columns.some((column) => column.is_name && column.type !== "selector") || track.kind === "log";
  const own = track.columns.map(({ name, type, is_name }, sort): EventColumn => {
    const isText = !isNumeric(type) && type !== "pointer";
    const width = type === "pointer" ? 120 : isText && (is_name || track.kind === "log") ? 160 : isText ? 96 : 84;
    return {
      title: heading(name),
      width,
      grows: isText,
      sort,
      class: isText ? "spaced" : isNumeric(type) ? "number" : "mono",
      text: (event) => cell(type, event.values[name]).replaceAll("\n", " "),
    };
  });
  const name: EventColumn = { title: "Name", width: 120, grows: true, sort: BY_NAME, text: (event) => event.name };
  const process: EventColumn = {
    title: "Process",
    width: 100,
    grows: true,
    text: (event) => processName(threads.value.get(event.thread)?.pid ?? 0),
  };
  const length: EventColumn = {
    title: track.kind === "allocations" ? "Lifetime" : "Duration",
    width: 80,
    class: "number",
    sort: BY_DURATION,
    text: (event) => STATE_WORDS[event.state] || duration(event.duration),
  };
  return [
    {
      title: "#",
      width: 20 + 7 * grouped(track.event_count).length,
      class: "number faint",
      text: (event) => grouped(event.serial + 1),
    },
    { title: "Time", width: 94, class: "time", sort: BY_TIME, text: (event) => moment(event.time) },
    ...(hasProcesses.value ? [process] : []),
    { title: "Thread", width: 68, class: "number faint", sort: BY_THREAD, text: (event) => String(event.tid) },
    ...(isNamedByColumn ? [] : [name]),
    ...(isTimed(track) || track.kind === "allocations" ? [length] : []),
    ...own,
  ];
}

function reveal({ time, duration: length }: TraceEvent) {
  const margin = length / 2 || (view.value.to - view.value.from) / 20;
  zoomTo(time - margin, time + length + margin);
}

export function Events({ track }: { track: Track }) {
  const [order, setOrder] = useState<Order>({ sort: BY_TIME, descending: false });
  const [page, setPage] = useState({ offset: 0, limit: 3 * PAGE });
  const list = JSON.stringify([filters.value, order]);
  const [progress, setProgress] = useState({ list, patience: FIRST_PATIENCE, selected: -1 });
  const { patience, selected } = progress.list === list ? progress : { patience: FIRST_PATIENCE, selected: -1 };
  const asked = useAnswer("events", { ...filters.value, ...order, ...page, patience }, { revision: revision.value });
  const { data } = asked;
  const eventAt = (index: number) => data?.events[index - data.offset];
  const chosen = asked.isStale ? undefined : eventAt(selected);

  useEffect(() => {
    if (data?.partial && !asked.isStale) setProgress({ list, selected, patience: patience * 4 });
  }, [data]);
  useEffect(() => {
    if (chosen) inspected.value = { event: chosen };
  }, [chosen?.serial, chosen?.state]);

  const columns = columnsOf(track);
  const cells = (index: number) => {
    const event = eventAt(index);
    return event && columns.map((column) => column.text(event));
  };
  return (
    <>
      <Grid
        label="Events"
        columns={columns}
        count={data?.total ?? 0}
        cells={cells}
        selected={selected}
        onSelect={(index) => setProgress({ list, patience, selected: index })}
        onActivate={() => chosen && reveal(chosen)}
        onView={(first, count) =>
          setPage({
            offset: Math.max(Math.floor(first / PAGE) - 1, 0) * PAGE,
            limit: (2 + Math.ceil(count / PAGE)) * PAGE,
          })
        }
        order={order}
        onOrder={setOrder}
      >
        {!data?.total && <Nothing asked={{ ...asked, isStale: asked.isStale || Boolean(data?.partial) }} />}
      </Grid>
      <footer class="bar" data-testid="event-count" aria-busy={asked.isStale || data?.partial}>
        {data && counted(data.total, "event")}
        {data?.partial
          ? " so far; still searching…"
          : data && data.total !== track.event_count && ` of ${grouped(track.event_count)}`}
      </footer>
    </>
  );
}
