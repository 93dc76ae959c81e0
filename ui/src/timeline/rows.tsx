// A row for each track. It opens into its processes, if it has several, and those into their threads.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { RecordedInstrument, Summary } from "../api";
import { counted, grouped, nests, threadName } from "../format";
import { useAnswer } from "../hooks";
import * as state from "../state";
import { palette } from "../theme";
import { Tool } from "../widgets";
import { FlameChart, Graph, type LaneProps } from "./lanes";

const ROWS_AT_A_TIME = 8;

type Threads = Summary["threads"];

function Row({ track, thread, pid, children, ...rest }: LaneProps & { class?: string; children: ComponentChildren }) {
  const lane = state.lane.value;
  const isCurrent =
    state.track.value?.index === track.index && (lane?.thread ?? 0) === thread && (lane?.pid ?? 0) === pid;
  const Lane = thread && nests(track) ? FlameChart : Graph;
  return (
    <div
      class={`row ${rest.class ?? ""} ${isCurrent ? "current" : ""}`}
      onClick={() => state.selectLane(track.index, thread, pid)}
    >
      {children}
      <Lane track={track} thread={thread} pid={pid} hue={rest.hue} width={rest.width} />
    </div>
  );
}

/** The busiest few, in the order of their ids, so that they do not change places while recording. */
function Busiest<T extends { id: number; count: number }>(props: {
  items: T[];
  plural: string;
  row: (item: T) => ComponentChildren;
}) {
  const [limit, setLimit] = useState(ROWS_AT_A_TIME);
  const shown = props.items.toSorted((a, b) => b.count - a.count).slice(0, limit);
  return (
    <>
      {shown.sort((a, b) => a.id - b.id).map(props.row)}
      {props.items.length > limit && (
        <div class="row inner">
          <button class="label link" onClick={() => setLimit(limit + 2 * ROWS_AT_A_TIME)}>
            {grouped(props.items.length - limit)} more {props.plural}…
          </button>
        </div>
      )}
    </>
  );
}

function ThreadRows({ threads, ...lane }: LaneProps & { threads: Threads }) {
  const row = ({ id, count }: { id: number; count: number }) => (
    <Row key={id} {...lane} thread={id} class={lane.pid ? "inner innermost" : "inner"}>
      <div class="label">
        <button class="item lines">
          <span>{threadName(state.threads.value.get(id))}</span>
          <small>{counted(count, "event")}</small>
        </button>
      </div>
    </Row>
  );
  return <Busiest items={threads.map(({ thread, count }) => ({ id: thread, count }))} plural="threads" row={row} />;
}

function Opener({ isOpen, what, setOpen }: { isOpen: boolean; what: string; setOpen: (isOpen: boolean) => void }) {
  return (
    <Tool
      icon={isOpen ? "down" : "right"}
      label={`${isOpen ? "Hide" : "Show"} ${what}`}
      onClick={() => setOpen(!isOpen)}
    />
  );
}

function ProcessRows({ threads, count, ...lane }: LaneProps & { threads: Threads; count: number }) {
  const [isOpen, setOpen] = useState(false);
  const name = state.processName(lane.pid);
  return (
    <>
      <Row {...lane} class="inner process">
        <div class="label">
          <Opener isOpen={isOpen} what={`the threads of ${name}`} setOpen={setOpen} />
          <button class="item lines">
            <span>{name}</span>
            <small>{counted(count, "event")}</small>
          </button>
        </div>
      </Row>
      {isOpen && <ThreadRows {...lane} threads={threads} />}
    </>
  );
}

function InnerRows(lane: LaneProps) {
  const question = { run: state.runNumber.value, track: lane.track.index };
  const threads = useAnswer("summary", question, { revision: state.revision.value }).data?.summary.threads ?? [];
  if (!state.hasProcesses.value) return <ThreadRows {...lane} threads={threads} />;
  const processes = new Map<number, { id: number; count: number; threads: Threads }>();
  for (const each of threads) {
    const id = state.threads.value.get(each.thread)?.pid;
    if (!id) continue; // an idle CPU, or a thread that the page has yet to hear of
    const process = processes.get(id) ?? { id, count: 0, threads: [] };
    process.count += each.count;
    process.threads.push(each);
    processes.set(id, process);
  }
  return (
    <Busiest
      items={[...processes.values()]}
      plural="processes"
      row={({ id, ...process }) => <ProcessRows key={id} {...lane} pid={id} {...process} />}
    />
  );
}

export function TrackRows(
  props: Omit<LaneProps, "thread" | "pid"> & { instrument: RecordedInstrument; isAlone: boolean },
) {
  const { instrument, track, hue, width } = props;
  const lane = { track, thread: 0, pid: 0, hue, width };
  const [isOpen, setOpen] = useState(props.isAlone && (nests(track) || state.hasProcesses.value));
  const edit = () =>
    instrument.source && (state.dialog.value = { kind: "builder", instrument: state.withOrigin(instrument) });
  const isAlarming = track.kind === "assertion" && track.event_count > 0;
  const what = `the ${state.hasProcesses.value ? "processes" : "threads"} of ${track.name}`;
  return (
    <>
      <Row {...lane}>
        <div class="label" style={{ borderLeftColor: palette.value.strong(hue) }} onDblClick={edit}>
          <Opener isOpen={isOpen} what={what} setOpen={setOpen} />
          <button class="item lines" title={instrument.description}>
            <strong>{instrument.name}</strong>
            <small class={isAlarming ? "bad" : ""}>
              {track.name} · {counted(track.event_count, "event")}
            </small>
          </button>
        </div>
      </Row>
      {isOpen && <InnerRows {...lane} />}
    </>
  );
}
