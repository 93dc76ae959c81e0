// Numbers and names as people read them.
import type { ColumnType, Thread, Track, Value } from "./api";

const grouping = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

export const grouped = (value: number | bigint) => grouping.format(value);
export const counted = (count: number, one: string, many = `${one}s`) =>
  `${grouped(count)} ${count === 1 ? one : many}`;
export const percent = (part: number, whole: number) => `${whole ? ((100 * part) / whole).toFixed(1) : "0.0"}%`;
export const clamp = (value: number, least: number, most: number) => Math.max(least, Math.min(most, value));
export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const heading = (name: string) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const threadName = (thread?: Thread) => (thread ? `${thread.name || "thread"} ${thread.tid}` : "");

/** As a shell would take it. */
export const commandLine = (words: string[]) =>
  words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");

function scaled(value: number, step: number, units: string[]) {
  let size = Math.abs(value);
  let unit = 0;
  for (; size >= step - 0.5 && unit + 1 < units.length; unit++) size /= step;
  const decimals = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${value < 0 ? "-" : ""}${size.toFixed(decimals)} ${units[unit]}`;
}

export const duration = (nanoseconds: number) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
export const bytes = (count: number) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** A moment, with enough decimals to tell it from one that is `step` later. */
export function moment(nanoseconds: number, step = 1000) {
  const decimals = clamp(9 - Math.floor(Math.log10(step)), 0, 9);
  return `${(nanoseconds / 1e9).toFixed(decimals).replace(/(?<=\.(\d{3})+)(?=\d)/g, "\u202f")} s`;
}

/** A stretch of time, to a hundredth of its length. */
export function stretch(from: number, to: number) {
  const step = clamp((to - from) / 100, 1, 1e7);
  return `${moment(from, step).slice(0, -2)} – ${moment(to, step)}`;
}

export function quantity(unit: ColumnType, value: Value | undefined) {
  if (unit === "time") return duration(Number(value));
  return unit === "bytes" ? bytes(Number(value)) : grouped(typeof value === "bigint" ? value : Number(value));
}

export function cell(type: ColumnType, value: Value | undefined) {
  if (value === null || value === undefined) return "";
  return type === "time" || type === "bytes" ? quantity(type, value) : String(value);
}

export const isNumeric = (type: ColumnType) => !["string", "symbol", "selector", "pointer"].includes(type);
export const isTimed = (track: Track) => track.kind === "interval" || track.kind === "calls";
export const nests = (track: Track) => isTimed(track) && !track.columns.some((column) => column.is_key);
export const weightOf = (track: Track) => track.columns.find((column) => column.is_weight);

export function matchesWords(text: string, search: string) {
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));
}
