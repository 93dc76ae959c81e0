// The server's routes and their answers. Times are nanoseconds since the start of the recording.

export type Target =
  { all: true } | { pid: number; name: string } | { command: string; directory: string; environment: string };

export interface Process {
  pid: number;
  name: string;
  user: string;
  command: string;
  started: number;
}

export interface Instrument {
  id: string;
  name: string;
  category: string;
  description: string;
  source: string;
  path?: string | null;
  needs_target?: boolean;
  /** The opened file that it came from, until the user has said that it may run. */
  untrusted?: string;
}

export interface Run {
  number: number;
  created: number;
  recording: boolean;
  size: number;
  status: number | null;
  /** Only a log of probes in C has `unrun_formatters`. */
  about: { title: string; file?: string; unrun_formatters?: string[]; target?: Target } | null;
}

export type TrackKind = "point" | "interval" | "calls" | "value" | "assertion" | "samples" | "allocations" | "log";
export type ColumnType = "int" | "uint" | "pointer" | "bytes" | "time" | "double" | "string" | "symbol" | "selector";
/** An integer that a double cannot hold is a bigint. */
export type Value = number | bigint | string | null;

export interface Column {
  name: string;
  type: ColumnType;
  is_key: boolean;
  is_name: boolean;
  is_weight: boolean;
}

export interface Track {
  index: number;
  name: string;
  kind: TrackKind;
  columns: Column[];
  event_count: number;
  unmatched: number;
  overwritten: number;
}

export interface RecordedInstrument extends Instrument {
  probes: number;
  tracks: Track[];
}

export interface Thread {
  id: number;
  pid: number;
  tid: number;
  name: string;
}

export interface Note {
  kind: "notice" | "drop" | "fault";
  /** It happened between these two. */
  since: number;
  time: number;
  count: number;
  text: string;
}

export interface Contents {
  complete: boolean;
  duration: number;
  host: string;
  directory: string;
  command: string[];
  options: string[];
  threads: Thread[];
  modules: { name: string; path: string }[];
  notes: Note[];
  instruments: RecordedInstrument[];
}

export interface Series {
  name: string;
  start: number;
  width: number;
  buckets: Bucket[];
}
export type Bucket = [count: number, busy: number, weight: Value, live: Value];
export type Span = [time: number, duration: number, count: number, depth: number, name: number];

export interface TraceEvent {
  serial: number;
  time: number;
  duration: number;
  thread: number;
  tid: number;
  name: string;
  depth: number;
  state: "whole" | "open" | "unwound" | "unread";
  values: Record<string, Value>;
  stack: number;
}

export interface Frame {
  function: string;
  module: string;
  file?: string;
  line?: number;
  inlined?: boolean;
}

export interface Tally {
  count: number;
  time?: number;
  self_time?: number;
  shortest?: number;
  longest?: number;
  weight?: Value;
  least?: Value;
  greatest?: Value;
  live_count?: number;
  live_weight?: Value;
}

export interface Summary extends Tally {
  names: (Tally & { name: string; module: string })[];
  threads: (Tally & { thread: number })[];
}

export interface Aggregation {
  name: string;
  function: string;
  /** Why there is no figure for the selection. */
  unknown?: string;
  rows: { keys: string[]; value: Value; buckets?: { from: Value; count: number }[] }[];
}

export interface TreeEntry {
  depth: number;
  name: string;
  module: string;
  stack: number;
  count: number;
  total: number;
  self: number;
  child_count: number;
}

export interface Change {
  before: number;
  after: number;
}

export interface Difference {
  assertions: Change;
  lacks_events: { before: boolean; after: boolean };
  complete: { before: boolean; after: boolean };
  tracks: {
    name: string;
    in_before: boolean;
    in_after: boolean;
    rows: { name: string; count?: Change; time?: Change; bytes?: Change }[];
  }[];
}

export interface Obstacle {
  message: string;
  needs_root: boolean;
}

interface Answers {
  session: { directory: string; first_run: number; obstacle_to_all: Obstacle | null };
  processes: { processes: Process[] };
  probes: { count: number; names: string[] };
  library: { instruments: Instrument[]; problems: string[] };
  symbol: { instrument: Instrument };
  check: { ok: boolean; diagnostics: string };
  "save-instrument": { instrument: Instrument };
  "remove-instrument": object;
  runs: { runs: Run[] };
  record: { run: number };
  replay: { run: number };
  stop: object;
  remove: object;
  output: { text: string; skipped: number; path: string };
  input: object;
  files: { folder: string; entries: { name: string; folder: boolean; size: number }[] };
  open: { run: number };
  save: object;
  compare: { difference: Difference };
  source: { first: number; lines: string[] };
  contents: Contents;
  timeline: { series: Series[]; left_out: number };
  chart: { spans: Span[]; names: string[] };
  events: { offset: number; total: number; partial: boolean; events: TraceEvent[] };
  stack: { frames: Frame[] };
  summary: { rows: number; summary: Summary };
  aggregations: { aggregations: { rows: number; from?: number; to?: number; aggregation: Aggregation }[] };
  tree: { unit: ColumnType; nodes: TreeEntry[] };
}

export type Route = keyof Answers;
export type Answer<R extends Route> = Answers[R];

export class Failure extends Error {
  constructor(
    message: string,
    readonly remedy = "",
    readonly exists = false,
  ) {
    super(message);
  }
}

export class Silence extends Failure {}

export const asFailure = (thrown: unknown) => (thrown instanceof Failure ? thrown : new Failure(String(thrown)));

function keepBits(_key: string, value: unknown, context?: { source?: string }) {
  const source = context?.source ?? "";
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

async function answerOf(pending: Promise<Response>) {
  try {
    return await (await pending).text();
  } catch {
    throw new Silence(
      "dowse ui is not answering",
      "start it again and open its new address; recordings carry on meanwhile",
    );
  }
}

/** A browser has six connections to a server. Listings take seconds, and must leave some for Stop and the compiler. */
const LISTINGS_AT_A_TIME = 2;
const listings = new Set<Promise<unknown>>();

async function inTurn(send: () => Promise<string>) {
  while (listings.size >= LISTINGS_AT_A_TIME) await Promise.race(listings);
  const answer = send();
  const over: Promise<unknown> = Promise.allSettled([answer]).then(() => listings.delete(over));
  listings.add(over);
  return answer;
}

export async function call<R extends Route>(
  route: R,
  parameters: object = {},
  signal?: AbortSignal,
): Promise<Answer<R>> {
  const send = () => answerOf(fetch(`api/${route}`, { method: "POST", body: JSON.stringify(parameters), signal }));
  const text = await (route === "probes" ? inTurn(send) : send());
  // A reviver is slow, so it runs only where a number may be too long.
  const answer = JSON.parse(text, /\d{16}/.test(text) ? keepBits : undefined);
  if (answer.error) throw new Failure(answer.error.message, answer.error.remedy, answer.error.exists);
  return answer;
}
