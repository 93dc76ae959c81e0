// Extended detail: the selected event or node, its stack, and the source around a frame.
import { useState } from "preact/hooks";
import type { Frame, TraceEvent } from "../api";
import { baseName, cell, duration, heading, moment, threadName } from "../format";
import { useAnswer } from "../hooks";
import { hasProcesses, inspected, isSystem, processName, runNumber, threads, track } from "../state";
import { Empty, Problem } from "../widgets";

const ENDINGS = { whole: "", unread: "", open: ", and not over", unwound: ", and left without a return" };

function Source({ file, line }: { file: string; line: number }) {
  const { data, failure } = useAnswer("source", { run: runNumber.value, file, line });
  if (!data) return <p class="faint">{failure?.message}</p>;
  const indent = Math.min(...data.lines.map((text) => (text.trim() ? text.search(/\S/) : Infinity)));
  return (
    <pre class="source" aria-label="Source">
      {data.lines.map((text, offset) => (
        <div key={offset} class={data.first + offset === line ? "here" : ""}>
          <span>{data.first + offset}</span>
          {text.slice(indent)}
        </div>
      ))}
    </pre>
  );
}

function Stack({ frames }: { frames: Frame[] }) {
  const [picked, setPicked] = useState<number>();
  const open = picked ?? frames.findIndex((frame) => frame.line && !isSystem(frame.module));
  return (
    <ol class="stack" aria-label="Stack">
      {frames.map((frame, index) => (
        <li key={index} class={isSystem(frame.module) ? "system" : ""}>
          <button
            class="item"
            aria-expanded={frame.line ? index === open : undefined}
            title={`${frame.function}\n${frame.file || frame.module}`}
            onClick={() => setPicked(index === open ? -1 : index)}
          >
            <span>
              {frame.function}
              {frame.inlined && <span class="faint"> inlined</span>}
            </span>
            <small>{frame.file && frame.line ? `${baseName(frame.file)}:${frame.line}` : frame.module}</small>
          </button>
          {index === open && frame.file && frame.line ? <Source file={frame.file} line={frame.line} /> : null}
        </li>
      ))}
    </ol>
  );
}

function Facts({ title, facts }: { title: string; facts: [string, string][] }) {
  return (
    <>
      <h3>{title}</h3>
      <dl>
        {facts
          .filter(([, text]) => text)
          .map(([name, text], index) => (
            <div key={index}>
              <dt>{name}</dt>
              <dd>{text}</dd>
            </div>
          ))}
      </dl>
    </>
  );
}

function EventDetail({ event }: { event: TraceEvent }) {
  const { data, failure, isStale } = useAnswer(
    "stack",
    event.stack ? { run: runNumber.value, stack: event.stack } : null,
  );
  const thread = threads.value.get(event.thread);
  const facts: [string, string][] = [
    ["Time", moment(event.time, 1)],
    ["Duration", event.duration ? duration(event.duration) + ENDINGS[event.state] : ""],
    ["Process", thread && hasProcesses.value ? processName(thread.pid) : ""],
    ["Thread", threadName(thread)],
    ...(track.value?.columns ?? []).map(({ name, type }): [string, string] => [
      heading(name),
      cell(type, event.values[name]),
    ]),
  ];
  return (
    <>
      <Facts title={event.name} facts={facts} />
      <h4>Stack</h4>
      <Problem failure={failure} />
      {!event.stack && <p class="faint">This event was recorded without one.</p>}
      {data && !isStale && <Stack key={event.stack} frames={data.frames} />}
    </>
  );
}

export function Inspector({ width }: { width?: number }) {
  const shown = inspected.value;
  return (
    <aside class="inspector" aria-label="Extended detail" style={width ? { width: `${width}px` } : {}}>
      {!shown && <Empty title="Extended detail">Select a row to see its stack and source.</Empty>}
      {shown && "event" in shown && <EventDetail event={shown.event} />}
      {shown && "facts" in shown && <Facts {...shown} />}
      {shown && "frames" in shown && shown.frames.length > 0 && (
        <>
          <h4>Stack</h4>
          <Stack key={shown.title + shown.frames.length} frames={shown.frames} />
        </>
      )}
    </aside>
  );
}
