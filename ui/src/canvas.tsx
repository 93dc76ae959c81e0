// A canvas that is as wide as its parent, sharp on any screen, and drawn again with each render.
import { useLayoutEffect, useRef } from "preact/hooks";
import { palette } from "./theme";
import { showTip } from "./widgets";

export type Pen = CanvasRenderingContext2D;

export const ROW_HEIGHT = 17;
const CHARACTER_WIDTH = 6.2;

interface CanvasProps {
  label: string;
  width: number;
  height: number;
  draw: (pen: Pen) => void;
  describe?: (x: number, y: number) => string[] | undefined;
  onClick?: (x: number, y: number) => void;
  onDoubleClick?: (x: number, y: number) => void;
}

export function Canvas({ label, width, height, draw, describe, onClick, onDoubleClick }: CanvasProps) {
  const element = useRef<HTMLCanvasElement>(null);
  const { text } = palette.value;
  useLayoutEffect(() => {
    const pen = element.current?.getContext("2d");
    if (!pen) return;
    pen.canvas.width = width * devicePixelRatio;
    pen.canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px Inter, system-ui, sans-serif";
    pen.textBaseline = "middle";
    pen.fillStyle = text;
    draw(pen);
  });
  return (
    <canvas
      ref={element}
      role="img"
      aria-label={label}
      style={{ width: `${width}px`, height: `${height}px` }}
      onPointerMove={(event) => showTip(event, event.buttons ? undefined : describe?.(event.offsetX, event.offsetY))}
      onPointerLeave={(event) => showTip(event)}
      onClick={(event) => onClick?.(event.offsetX, event.offsetY)}
      onDblClick={(event) => onDoubleClick?.(event.offsetX, event.offsetY)}
    />
  );
}

/** One box of a flame chart or graph, with as much of its name as fits. */
export function drawBox(pen: Pen, left: number, right: number, top: number, colour: string, name: string) {
  const width = right - left;
  pen.fillStyle = colour;
  pen.fillRect(left, top, width > 3 ? width - 1 : Math.max(width, 1), ROW_HEIGHT - 1);
  const room = Math.floor((width - 8) / CHARACTER_WIDTH);
  if (room < 3) return;
  pen.fillStyle = palette.value.text;
  pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, left + 4, top + ROW_HEIGHT / 2, width - 8);
}
