// Between moments and pixels.
import type { Pen } from "../canvas";
import type { Range } from "../state";
import { palette } from "../theme";

const TICK_SPACING = 110;

export class Scale {
  readonly perPixel: number;
  /** Between ticks: 1, 2 or 5 times a power of ten. */
  readonly step: number;

  constructor(
    readonly range: Range,
    readonly width: number,
  ) {
    this.perPixel = (range.to - range.from) / Math.max(width, 1);
    const least = Math.max(this.perPixel * TICK_SPACING, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    this.step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  }

  x(time: number) {
    return (time - this.range.from) / this.perPixel;
  }

  time(x: number) {
    return this.range.from + x * this.perPixel;
  }

  *ticks() {
    for (let time = Math.floor(this.range.from / this.step) * this.step; time < this.range.to; time += this.step)
      yield time;
  }
}

export function drawGrid(pen: Pen, scale: Scale, height: number) {
  pen.save();
  pen.fillStyle = palette.value.grid;
  for (const time of scale.ticks()) pen.fillRect(Math.round(scale.x(time)), 0, 1, height);
  pen.restore();
}
