// The ruler, and a row for each track that opens into a row for each of its threads.
import { useRef, useState } from "preact/hooks";
import type { Note, RecordedInstrument, Track } from "../api";
import { Canvas, type Pen } from "../canvas";
import { clamp, counted, duration, grouped, moment, nests, threadName } from "../format";
import { useAnswer, useSize } from "../hooks";
import * as state from "../state";
import { hueAt, palette } from "../theme";
import { Tool } from "../widgets";
import { onKey, onPress, onWheel, zoomBy, zoomToSelection } from "./gestures";
import { FlameChart, Graph } from "./lanes";
import { drawGrid, Scale } from "./scale";

const RULER_HEIGHT = 30;
const THREADS_AT_A_TIME = 8;

/** A note at either end of the view is moved in far enough for its mark to show whole. */
function placeOf({ time }: Note, scale: Scale) {
  const isInView = time >= scale.range.from && time <= scale.range.to;
  return isInView ? clamp(scale.x(time), 5, scale.width - 6) : scale.x(time);
}

function Ruler({ scale }: { scale: Scale }) {
  const notes = state.contents.value?.notes ?? [];
  const noteX = (note: Note) => placeOf(note, scale);
  const draw = (pen: Pen) => {
    drawGrid(pen, scale, RULER_HEIGHT);
    pen.fillStyle = palette.value.faint;
    for (const time of scale.ticks()) pen.fillText(moment(time, scale.step), scale.x(time) + 5, 11);
    for (const note of notes) {
      pen.fillStyle = palette.value.strong(note.kind === "notice" ? 40 : 0);
      pen.fill(new Path2D(`M${noteX(note)} ${RULER_HEIGHT}l-5 -9h10z`));
    }
  };
  const describe = (x: number) => {
    const near = notes.filter((note) => Math.abs(noteX(note) - x) < 7);
    return near.length ? near.slice(0, 5).map((note) => note.text) : undefined;
  };
  return <Canvas label="Time ruler" width={scale.width} height={RULER_HEIGHT} draw={draw} describe={describe} />;
}

/** What lies across all rows: the selection, the drops, the inspected event and the present. */
function Overlay({ scale }: { scale: Scale }) {
  const { selection, inspected, contents, run } = state;
  const at = (time: number) => ({ left: `${scale.x(time)}px` });
  const range = selection.value;
  const left = range ? Math.max(scale.x(range.from), -2) : 0;
  const drops = (contents.value?.notes ?? [])
    .filter((note) => note.kind === "drop")
    .map((note) => Math.round(placeOf(note, scale)));
  return (
    <div class="overlay" style={{ width: `${scale.width}px` }}>
      {[...new Set(drops)].map((x) => (
        <div key={x} class="mark drop" style={{ left: `${x}px` }} />
      ))}
      {range && (
        <div
          class="selection"
          style={{ left: `${left}px`, width: `${Math.max(Math.min(scale.x(range.to), scale.width + 2) - left, 0)}px` }}
        >
          <span>{duration(range.to - range.from)}</span>
        </div>
      )}
      {inspected.value && "event" in inspected.value && <div class="mark" style={at(inspected.value.event.time)} />}
      {run.value?.recording && <div class="mark now" style={at(contents.value?.duration ?? 0)} />}
    </div>
  );
}

const isCurrent = (track: Track, thread: number) =>
  state.track.value?.index === track.index && (state.lane.value?.thread ?? 0) === thread;

function ThreadRows({ track, hue, width }: { track: Track; hue: number; width: number }) {
  const [limit, setLimit] = useState(THREADS_AT_A_TIME);
  const { data } = useAnswer(
    "summary",
    { run: state.runNumber.value, track: track.index },
    { revision: state.revision.value },
  );
  const threads = (data?.summary.threads ?? []).toSorted((a, b) => b.count - a.count);
  const Lane = nests(track) ? FlameChart : Graph;
  return (
    <>
      {threads
        .slice(0, limit)
        .sort((a, b) => a.thread - b.thread)
        .map(({ thread, count }) => (
          <div
            key={thread}
            class={`row thread ${isCurrent(track, thread) ? "current" : ""}`}
            onClick={() => state.selectLane(track.index, thread)}
          >
            <div class="label">
              <button class="item lines">
                <span>{threadName(state.contents.value?.threads.find(({ id }) => id === thread))}</span>
                <small>{counted(count, "event")}</small>
              </button>
            </div>
            <Lane track={track} thread={thread} hue={hue} width={width} />
          </div>
        ))}
      {threads.length > limit && (
        <div class="row thread">
          <button class="label link" onClick={() => setLimit(limit + 2 * THREADS_AT_A_TIME)}>
            {grouped(threads.length - limit)} more threads…
          </button>
        </div>
      )}
    </>
  );
}

function TrackRows(props: {
  instrument: RecordedInstrument;
  track: Track;
  hue: number;
  width: number;
  isAlone: boolean;
}) {
  const { instrument, track, hue, width } = props;
  const [isOpen, setOpen] = useState(props.isAlone && nests(track));
  const edit = () => (state.dialog.value = { kind: "builder", instrument });
  const isAlarming = track.kind === "assertion" && track.event_count > 0;
  return (
    <>
      <div class={`row ${isCurrent(track, 0) ? "current" : ""}`} onClick={() => state.selectLane(track.index)}>
        <div class="label" style={{ borderLeftColor: palette.value.strong(hue) }} onDblClick={edit}>
          <Tool
            icon={isOpen ? "down" : "right"}
            label={`${isOpen ? "Hide" : "Show"} the threads of ${track.name}`}
            onClick={() => setOpen(!isOpen)}
          />
          <button class="item lines" title={instrument.description}>
            <strong>{instrument.name}</strong>
            <small class={isAlarming ? "bad" : ""}>
              {track.name} · {counted(track.event_count, "event")}
            </small>
          </button>
        </div>
        <Graph track={track} thread={0} hue={hue} width={width} />
      </div>
      {isOpen && <ThreadRows track={track} hue={hue} width={width} />}
    </>
  );
}

/** An empty track is worth a row only if it is an assertion, or if its instrument would have none. */
function shownTracks({ tracks }: RecordedInstrument) {
  const telling = tracks.filter(
    (track) => track.event_count || track.kind === "assertion" || track.index === state.track.value?.index,
  );
  return telling.length ? telling : tracks.slice(0, 1);
}

export function Timeline({ height }: { height?: number }) {
  const ruler = useRef<HTMLDivElement>(null);
  const scale = new Scale(state.view.value, useSize(ruler).width);
  const left = () => ruler.current?.getBoundingClientRect().left ?? 0;
  const instruments = state.contents.value?.instruments ?? [];
  const isAlone = instruments.flatMap(shownTracks).length === 1;
  const press = (event: PointerEvent) => {
    if (!(event.target instanceof HTMLCanvasElement)) return;
    (event.currentTarget as HTMLElement).focus();
    onPress(event, scale, left());
  };
  return (
    <section
      class="timeline"
      aria-label="Timeline"
      tabIndex={0}
      style={height ? { height: `${height}px`, maxHeight: "none" } : {}}
      onKeyDown={onKey}
      onPointerDown={press}
      onWheel={(event) => onWheel(event, scale, left(), event.target === ruler.current?.firstChild)}
    >
      <div class="rows">
        <div class="row ruler">
          <div class="label">
            <Tool icon="plus" label="Zoom in" onClick={() => zoomBy(0.5)} />
            <Tool icon="minus" label="Zoom out" onClick={() => zoomBy(2)} />
            <Tool
              icon="target"
              label="Zoom to the selection"
              disabled={!state.selection.value}
              onClick={zoomToSelection}
            />
            <Tool
              icon="fit"
              label="Show the whole run"
              disabled={!state.zoom.value}
              onClick={() => (state.zoom.value = null)}
            />
            <small>{duration(scale.range.to - scale.range.from)}</small>
          </div>
          <div ref={ruler} class="scale">
            <Ruler scale={scale} />
          </div>
        </div>
        {instruments.map((instrument, index) =>
          shownTracks(instrument).map((track) => (
            <TrackRows
              key={track.index}
              instrument={instrument}
              track={track}
              hue={hueAt(index)}
              width={scale.width}
              isAlone={isAlone}
            />
          )),
        )}
        <Overlay scale={scale} />
      </div>
    </section>
  );
}
