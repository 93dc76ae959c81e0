// The ruler, the rows, and what lies across them.
import { useRef } from "preact/hooks";
import type { Note, RecordedInstrument } from "../api";
import { Canvas, type Pen } from "../canvas";
import { clamp, duration, moment, stretch } from "../format";
import { useSize } from "../hooks";
import * as state from "../state";
import { AMBER, hueAt, palette, RED } from "../theme";
import { Tool } from "../widgets";
import { onKey, onPress, onWheel, zoomBy, zoomToSelection } from "./gestures";
import { TrackRows } from "./rows";
import { drawGrid, Scale } from "./scale";

const RULER_HEIGHT = 30;
/** Within this many ns of the start, seconds would be mostly zeroes. */
const SHORT_RUN = 1e8;
const NARROWEST_BAND = 3;

const notesInView = ({ range }: Scale) =>
  (state.contents.value?.notes ?? []).filter(({ since, time }) => time >= range.from && since <= range.to);

/** A note at either end of the view is moved in far enough for its mark to show whole. */
const placeOf = ({ since, time }: Note, scale: Scale) => clamp(scale.x((since + time) / 2), 5, scale.width - 6);

/** The pixels in which drops may have happened, with neighbours joined. */
function dropBands(scale: Scale) {
  const bands: { left: number; right: number }[] = [];
  const drops = notesInView(scale).filter(({ kind }) => kind === "drop");
  for (const { since, time } of drops.sort((a, b) => a.since - b.since)) {
    const left = clamp(Math.floor(scale.x(since)), 0, scale.width - NARROWEST_BAND);
    const right = clamp(Math.ceil(scale.x(time)), left + NARROWEST_BAND, scale.width);
    const last = bands.at(-1);
    if (last && left <= last.right) last.right = Math.max(last.right, right);
    else bands.push({ left, right });
  }
  return bands;
}

function Ruler({ scale }: { scale: Scale }) {
  const notes = notesInView(scale);
  const draw = (pen: Pen) => {
    drawGrid(pen, scale, RULER_HEIGHT);
    pen.fillStyle = palette.value.faint;
    for (const time of scale.ticks()) {
      const label =
        scale.range.to < SHORT_RUN && scale.step * 100 > scale.range.to ? duration(time) : moment(time, scale.step);
      const left = scale.x(time) + 5;
      if (left >= 0 && left + pen.measureText(label).width < scale.width) pen.fillText(label, left, 11);
    }
    for (const note of notes.filter(({ kind }) => kind !== "drop")) {
      pen.fillStyle = palette.value.strong(note.kind === "notice" ? AMBER : RED);
      pen.fill(new Path2D(`M${placeOf(note, scale)} ${RULER_HEIGHT}l-5 -9h10z`));
    }
  };
  const describe = (x: number) => {
    const near = notes.filter(
      (note) => Math.abs(placeOf(note, scale) - x) < 7 || (scale.x(note.since) <= x && x <= scale.x(note.time)),
    );
    const lines = near
      .slice(0, 5)
      .map(({ since, time, text }) => (since < time ? `${stretch(since, time)}: ${text}` : text));
    return lines.length ? lines : undefined;
  };
  return <Canvas label="Time ruler" width={scale.width} height={RULER_HEIGHT} draw={draw} describe={describe} />;
}

/** What lies across all rows: the selection, the drops, the inspected event and the present. */
function Overlay({ scale }: { scale: Scale }) {
  const { selection, inspected, contents, run } = state;
  const at = (time: number) => ({ left: `${scale.x(time)}px` });
  const range = selection.value;
  const left = range ? Math.max(scale.x(range.from), -2) : 0;
  return (
    <div class="overlay" style={{ width: `${scale.width}px` }}>
      {dropBands(scale).map((band) => (
        <div key={band.left} class="drops" style={{ left: `${band.left}px`, width: `${band.right - band.left}px` }} />
      ))}
      {range && (
        <div
          class="selection"
          style={{ left: `${left}px`, width: `${Math.max(Math.min(scale.x(range.to), scale.width + 2) - left, 0)}px` }}
        />
      )}
      {inspected.value && "event" in inspected.value && <div class="mark" style={at(inspected.value.event.time)} />}
      {run.value?.recording && <div class="mark now" style={at(contents.value?.duration ?? 0)} />}
    </div>
  );
}

/** That a track is empty is an answer if it is an assertion or its instrument's first, such as that of leaks. */
const shownTracks = ({ tracks }: RecordedInstrument) =>
  tracks.filter(
    (track, place) =>
      !place || track.event_count || track.kind === "assertion" || track.index === state.track.value?.index,
  );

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
