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

/** The source that is open at first is that of `subject` if it is the program's own, else of the innermost that is. */
function Frames({ frames, subject }: { frames: Frame[]; subject?: string }) {
  const [picked, setPicked] = useState<number>();
  const own = frames.filter((frame) => frame.line && !isSystem(frame.module));
  const first = own.find((frame) => frame.function === subject) ?? own[0];
  const open = picked ?? (first ? frames.indexOf(first) : -1);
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

function Stack({ title, stack, subject }: { title: string; stack: number; subject?: string }) {
  const { data, failure, isStale } = useAnswer("stack", { run: runNumber.value, stack });
  return (
    <>
      <h4>{title}</h4>
      <Problem failure={failure} />
      {data && !isStale && <Frames key={`${stack} ${subject}`} frames={data.frames} subject={subject} />}
    </>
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
      {event.stack ? <Stack title="Stack" stack={event.stack} /> : <h4>Recorded without a stack</h4>}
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
      {shown && "stack" in shown && shown.stack > 0 && (
        <Stack title="Heaviest stack" stack={shown.stack} subject={shown.title} />
      )}
    </aside>
  );
}
