// Zooming, panning and selecting, by mouse and by keyboard.
import { clamp } from "../format";
import { drag } from "../hooks";
import { selection, view, zoom, zoomTo } from "../state";
import type { Scale } from "./scale";

const LEAST_DRAG = 3;

const viewLength = () => view.value.to - view.value.from;

export function zoomBy(factor: number, centre = (view.value.from + view.value.to) / 2) {
  zoomTo(centre + (view.value.from - centre) * factor, centre + (view.value.to - centre) * factor);
}

const panBy = (time: number) => zoomTo(view.value.from + time, view.value.to + time);

export function zoomToSelection() {
  if (selection.value) zoomTo(selection.value.from, selection.value.to);
}

/** `left` is where the scale starts in the window. */
export function onWheel(event: WheelEvent, scale: Scale, left: number, isOnRuler: boolean) {
  const pixels = event.deltaMode ? 30 : 1;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
    panBy((event.deltaX || event.deltaY) * pixels * scale.perPixel);
  else if (event.ctrlKey || event.metaKey || isOnRuler)
    zoomBy(Math.exp(clamp(event.deltaY * pixels * 0.01, -0.4, 0.4)), scale.time(event.clientX - left));
  else return;
  event.preventDefault();
}

export function onPress(press: PointerEvent, scale: Scale, left: number) {
  const timeOf = (event: PointerEvent) => scale.time(clamp(event.clientX - left, 0, scale.width));
  const isDrag = (event: PointerEvent) => Math.abs(event.clientX - press.clientX) >= LEAST_DRAG;
  if (press.button === 1 || (press.button === 0 && press.shiftKey)) {
    drag(press, (event) => {
      const shift = (press.clientX - event.clientX) * scale.perPixel;
      zoomTo(scale.range.from + shift, scale.range.to + shift);
    });
  } else if (press.button === 0) {
    const select = (event: PointerEvent) => {
      const [a, b] = [timeOf(press), timeOf(event)];
      selection.value = isDrag(event) && a !== b ? { from: Math.min(a, b), to: Math.max(a, b) } : null;
    };
    drag(press, select, select);
  }
}

/** Moves one edge of the selection, which starts as the middle third of the view. */
function moveEdge(edge: "from" | "to", direction: number) {
  const step = viewLength() / 30;
  if (!selection.value) {
    selection.value = { from: view.value.from + 10 * step, to: view.value.to - 10 * step };
    return;
  }
  const moved = { ...selection.value, [edge]: Math.max(selection.value[edge] + direction * step, 0) };
  if (moved.from < moved.to) selection.value = moved;
}

const KEYS: Record<string, () => unknown> = {
  w: () => zoomBy(1 / 1.5),
  "+": () => zoomBy(1 / 1.5),
  "=": () => zoomBy(1 / 1.5),
  s: () => zoomBy(1.5),
  "-": () => zoomBy(1.5),
  a: () => panBy(-viewLength() / 8),
  ArrowLeft: () => panBy(-viewLength() / 8),
  d: () => panBy(viewLength() / 8),
  ArrowRight: () => panBy(viewLength() / 8),
  "[": () => moveEdge("from", -1),
  "]": () => moveEdge("from", 1),
  "{": () => moveEdge("to", -1),
  "}": () => moveEdge("to", 1),
  z: zoomToSelection,
  "0": () => (zoom.value = null),
  Escape: () => (selection.value = null),
};

export function onKey(event: KeyboardEvent) {
  const action = KEYS[event.key];
  if (!action || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
}
