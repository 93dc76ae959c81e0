// What is drawn in one row of the timeline: a graph of a track, or the flame chart of one of its threads.
import { useRef } from "preact/hooks";
import { type Bucket, call, type Series, type Span, type Track } from "../api";
import { Canvas, drawBox, type Pen, ROW_HEIGHT } from "../canvas";
import { counted, duration, grouped, isTimed, moment, quantity, weightOf } from "../format";
import { useAnswer } from "../hooks";
import {
  attempt,
  contents,
  hasProcesses,
  inspected,
  processName,
  revision,
  runNumber,
  selection,
  view,
  wholeRange,
  zoomTo,
} from "../state";
import { hueOfName, palette, RED } from "../theme";
import { drawGrid, Scale } from "./scale";

export interface LaneProps {
  track: Track;
  thread: number;
  pid: number;
  hue: number;
  width: number;
}

const PIXELS_PER_BAR = 3;
const DEPTH_LIMIT = 200;
/** What the legend leaves free, for the number of other series and the peak. */
const LEGEND_MARGIN = 240;

interface Plot {
  isLine: boolean;
  /** A line that stops getting readings may be that of a process that has ended. */
  mayEnd?: boolean;
  value: (bucket: Bucket, width: number) => number;
  spell: (value: number) => string;
}

function plotOf(track: Track): Plot {
  const unit = weightOf(track)?.type;
  const sign = weightOf(track)?.name === "percent" ? "%" : "";
  const spell = (value: number) => quantity(unit ?? "int", value) + sign;
  const share = (value: number) => `${grouped(Number((100 * value).toPrecision(3)))}%`;
  if (track.kind === "allocations") return { isLine: true, value: (bucket) => Number(bucket[3]), spell };
  if (track.kind === "value")
    return { isLine: true, mayEnd: hasProcesses.value, value: (bucket) => Number(bucket[2]) / bucket[0], spell };
  if (track.kind === "samples")
    return { isLine: false, value: (bucket, width) => Number(bucket[2]) / width, spell: share };
  if (isTimed(track))
    return { isLine: false, value: (bucket, width) => bucket[1] / width, spell: (value) => `${share(value)} busy` };
  if (unit) return { isLine: false, value: (bucket) => Number(bucket[2]), spell };
  return { isLine: false, value: (bucket) => bucket[0], spell: (value) => counted(value, "event") };
}

/** A bucket with no reading gives NaN, and the line keeps its height across it. */
function drawLine(
  pen: Pen,
  scale: Scale,
  series: Series,
  heights: number[],
  floor: number,
  hue: number,
  mayEnd = false,
) {
  const first = heights.findIndex((y) => !Number.isNaN(y));
  if (first < 0) return;
  const x = (index: number) => scale.x(Math.min(series.start + index * series.width, contents.value?.duration ?? 0));
  const end = x(mayEnd ? heights.findLastIndex((y) => !Number.isNaN(y)) + 1 : heights.length);
  let last = heights[first] ?? floor;
  pen.beginPath();
  heights.forEach((y, index) => {
    if (Number.isNaN(y)) return;
    pen.lineTo(x(index), last);
    pen.lineTo(x(index), (last = y));
  });
  pen.lineTo(end, last);
  pen.strokeStyle = palette.value.strong(hue);
  pen.lineWidth = 1.5;
  pen.stroke();
  pen.lineTo(end, floor);
  pen.lineTo(x(first), floor);
  pen.fillStyle = palette.value.strong(hue, 0.2);
  pen.fill();
  pen.setLineDash([1, 4]);
  pen.stroke(new Path2D(`M${end} ${last}H${x(heights.length)}`));
  pen.setLineDash([]);
}

/** A late sample stands for more time than its bucket holds. The excess belongs to the buckets before it. */
function spreadSamples(series: Series, threadCount: number): Series {
  let excess = 0;
  const spread = series.buckets.toReversed().map(([count, busy, weight, live]): Bucket => {
    const time = Math.min(Number(weight) + excess, series.width * threadCount);
    excess += Number(weight) - time;
    return [count, busy, time, live];
  });
  return { ...series, buckets: spread.reverse() };
}

/** A bucket holds now one sample more and now one less, which would draw teeth on a steady load. */
function smoothSamples(series: Series): Series {
  const buckets = series.buckets.map(([count, busy, weight, live], index): Bucket => {
    const near = (step: number) => Number(series.buckets[index + step]?.[2] ?? weight);
    return [count, busy, count ? (near(-1) + 2 * near(0) + near(1)) / 4 : weight, live];
  });
  return { ...series, buckets };
}

/** Activity puts a pid after each name but the target's. It is spelled out, or left out in a row of that process alone. */
function nameProcess(series: Series, isOfOne: boolean): Series {
  const [, name, pid] = /^(.*) \((\d+)\)$/.exec(series.name) ?? [];
  if (!name || !contents.value?.threads.some((thread) => thread.pid === Number(pid))) return series;
  return { ...series, name: isOfOne ? name : `${processName(Number(pid))}: ${name}` };
}

/** Of samples, those that were running come first, which puts them at the bottom in the track's own colour. */
function seriesToDraw({ track, thread, pid }: LaneProps, all: Series[]) {
  if (track.kind !== "samples") {
    const named = all.map((series) => nameProcess(series, thread + pid > 0));
    // By name, so that a series has one colour in all the inner rows.
    if (thread || pid) return named.sort((a, b) => b.name.localeCompare(a.name));
    if (named.every((series) => all.includes(series))) return named;
    return named.map((series) => (all.includes(series) ? { ...series, name: `target: ${series.name}` } : series));
  }
  const threadCount = thread ? 1 : (contents.value?.threads.filter((each) => !pid || each.pid === pid).length ?? 1);
  const sorted = all
    .map((series) => smoothSamples(spreadSamples(series, threadCount)))
    .sort((a, b) => Number(b.name === "running") - Number(a.name === "running"));
  // Each state is sampled at its own moments, so together they may claim more time than there was.
  const used: number[] = [];
  for (const { buckets, width } of sorted)
    buckets.forEach((bucket, index) => {
      bucket[2] = Math.min(Number(bucket[2]), width * threadCount - (used[index] ?? 0));
      used[index] = (used[index] ?? 0) + bucket[2];
    });
  return sorted;
}

/** Blocked samples are named even when alone, or an idle program would look busy. */
const hasLegend = (all: Series[]) => all.length > 1 || all[0]?.name === "blocked";

function styleOf({ name }: Series, order: number, plot: Plot, hue: number) {
  const ownHue = hue + (plot.isLine ? order : Math.max(order - 1, 0)) * 67;
  return { ownHue, fill: palette.value.strong(ownHue, !plot.isLine && (order || name === "blocked") ? 0.28 : 0.9) };
}

function drawLegend(pen: Pen, width: number, all: Series[], leftOut: number, plot: Plot, hue: number) {
  let left = 6;
  let named = 0;
  for (const series of all) {
    const right = left + pen.measureText(series.name).width + 22;
    if (right > width - LEGEND_MARGIN) break;
    pen.fillStyle = styleOf(series, named++, plot, hue).fill;
    pen.fillRect(left, 5, 7, 7);
    pen.fillStyle = palette.value.faint;
    pen.fillText(series.name, left + 11, 9);
    left = right;
  }
  pen.fillStyle = palette.value.faint;
  const rest = [named < all.length && "…", leftOut && `${grouped(leftOut)} not drawn`];
  pen.fillText(rest.filter(Boolean).join(" "), left, 9);
}

function drawGraph(pen: Pen, scale: Scale, height: number, all: Series[], plot: Plot, hue: number) {
  const values = all.map((series) => series.buckets.map((bucket) => plot.value(bucket, series.width)));
  const stacked = values[0]?.map((_, index) => values.reduce((sum, each) => sum + (each[index] ?? 0), 0)) ?? [];
  const known = (plot.isLine ? values.flat() : stacked).filter((value) => !Number.isNaN(value));
  const most = Math.max(0, ...known);
  const least = Math.min(0, ...known);
  const perUnit = (height - 18) / (most - least || 1);
  const floor = height - 1 + least * perUnit;
  const tops: number[] = [];
  all.forEach((series, order) => {
    const own = values[order] ?? [];
    const { ownHue, fill } = styleOf(series, order, plot, hue);
    pen.fillStyle = fill;
    if (plot.isLine)
      return drawLine(
        pen,
        scale,
        series,
        own.map((value) => floor - value * perUnit),
        floor,
        ownHue,
        plot.mayEnd,
      );
    own.forEach((value, index) => {
      if (!value && !series.buckets[index]?.[0]) return;
      const size = value < 0 ? value * perUnit : Math.max(value * perUnit, 2);
      const left = Math.round(scale.x(series.start + index * series.width));
      const right = Math.round(scale.x(series.start + (index + 1) * series.width));
      tops[index] = (tops[index] ?? floor) - size;
      const shift = left < scale.width + 1 ? Math.max(left + PIXELS_PER_BAR - scale.width, 0) : 0; // keeps the last in view
      pen.fillRect(left - shift, tops[index], Math.max(right - left, 2), size);
    });
  });
  pen.fillStyle = palette.value.faint;
  pen.textAlign = "right";
  // A line has one height for each bucket, so the true peak may lie between two of them.
  if (most) pen.fillText(`${plot.isLine ? "highest drawn" : "peak"} ${plot.spell(most)}`, scale.width - 6, 9);
}

function describeGraph(time: number, all: Series[], plot: Plot) {
  const lines = all.flatMap((series) => {
    const bucket = series.buckets[Math.floor((time - series.start) / series.width)];
    const value = bucket && plot.value(bucket, series.width);
    if (!bucket || value === undefined || Number.isNaN(value) || (!value && !bucket[0])) return [];
    const facts = new Set([plot.spell(value), counted(bucket[0], "event")]);
    return [`${series.name ? `${series.name}: ` : ""}${[...facts].join(", ")}`];
  });
  return lines.length ? [moment(time, all[0]?.width), ...lines] : undefined;
}

const questionOf = ({ track, thread, pid }: LaneProps) => ({
  run: runNumber.value,
  track: track.index,
  thread,
  pid,
  ...wholeRange(view.value),
});

export function Graph(props: LaneProps) {
  const { track, thread, pid, hue, width } = props;
  const height = thread || pid ? 40 : 60;
  // Samples come too seldom to fill narrow bars.
  const bars = track.kind === "samples" ? Math.min(width, (view.value.to - view.value.from) / 20e6) : width;
  const question = {
    ...questionOf(props),
    pixels: Math.ceil(Math.min(bars, width / PIXELS_PER_BAR)),
    by_name: track.kind === "value" || track.kind === "samples",
  };
  const { data, failure } = useAnswer("timeline", width ? question : null, {
    revision: revision.value,
    isPatient: true,
  });
  const series = seriesToDraw(props, data?.series ?? []);
  const scale = new Scale(view.value, width);
  const plot = plotOf(track);
  const leftOut = data?.left_out ?? 0;
  const draw = (pen: Pen) => {
    drawGrid(pen, scale, height);
    if (failure) pen.fillText(failure.message, 8, height / 2);
    if (hasLegend(series)) drawLegend(pen, width, series, leftOut, plot, hue);
    drawGraph(pen, scale, height, series, plot, track.kind === "assertion" ? RED : hue);
  };
  const legend = [...series.map(({ name }) => name), ...(leftOut ? [`${leftOut} not drawn`] : [])];
  return (
    <Canvas
      label={`Graph of ${track.name}${hasLegend(series) ? `: ${legend.join(", ")}` : ""}`}
      width={width}
      height={height}
      draw={draw}
      describe={(x) => describeGraph(scale.time(x), series, plot)}
    />
  );
}

async function inspectSpan(props: LaneProps, [time, , , depth]: Span) {
  const question = { ...questionOf(props), from: time, to: time + 1, depth: depth + 1, limit: DEPTH_LIMIT + 1 };
  const event = (await call("events", question)).events.findLast((each) => each.depth === depth);
  if (event) inspected.value = { event };
}

export function FlameChart(props: LaneProps) {
  const { track, hue, width } = props;
  const question = { ...questionOf(props), pixels: Math.ceil(width / 2), depth: DEPTH_LIMIT };
  const { data, failure } = useAnswer("chart", width ? question : null, { revision: revision.value, isPatient: true });
  const spans = data?.spans ?? [];
  // It never shrinks, so that the rows below stay put during a zoom.
  const rows = useRef(2);
  rows.current = spans.reduce((most, span) => Math.max(most, span[3] + 1), rows.current);
  const height = rows.current * ROW_HEIGHT + 6;
  const scale = new Scale(view.value, width);
  const nameOf = (span: Span) => data?.names[span[4]] ?? "";
  const draw = (pen: Pen) => {
    drawGrid(pen, scale, height);
    if (failure) pen.fillText(failure.message, 8, height / 2);
    for (const span of spans) {
      const [time, length, count, depth] = span;
      const colour = count > 1 ? palette.value.strong(hue, 0.45) : palette.value.box(hueOfName(nameOf(span)));
      const name = count > 1 ? counted(count, "event") : nameOf(span);
      drawBox(
        pen,
        Math.max(scale.x(time), -2),
        Math.min(scale.x(time + length), width + 2),
        3 + depth * ROW_HEIGHT,
        colour,
        name,
      );
    }
  };
  const spanAt = (x: number, y: number) =>
    spans.find(
      ([time, length, , depth]) =>
        depth === Math.floor((y - 3) / ROW_HEIGHT) && scale.x(time) - 1 <= x && x <= scale.x(time + length) + 1,
    );
  const describe = (x: number, y: number) => {
    const span = spanAt(x, y);
    return (
      span && [
        span[2] > 1 ? `${counted(span[2], "event")}, such as ${nameOf(span)}` : nameOf(span),
        `${duration(span[1])} from ${moment(span[0])}`,
      ]
    );
  };
  const enter = (x: number, y: number) => {
    const [time, length] = spanAt(x, y) ?? [];
    if (time === undefined || !length) return;
    selection.value = { from: time, to: time + length };
    zoomTo(time - length / 10, time + length * 1.1);
  };
  const inspect = (x: number, y: number) => {
    const span = spanAt(x, y);
    if (span?.[2] === 1 && !selection.value) void attempt(() => inspectSpan(props, span)); // else it ends a drag
  };
  return (
    <Canvas
      label={`Flame chart of ${track.name}`}
      width={width}
      height={height}
      draw={draw}
      describe={describe}
      onClick={inspect}
      onDoubleClick={enter}
    />
  );
}
