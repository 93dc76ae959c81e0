// What the whole page shares: the set-up for the next recording, the runs, and what is being looked at.
import { batch, computed, signal } from "@preact/signals";
import {
  asFailure,
  call,
  type Contents,
  Failure,
  type Instrument,
  type Obstacle,
  type Run,
  Silence,
  type Thread,
  type Target,
  type TraceEvent,
} from "./api";
import type { Review } from "./dialogs/review";
import { baseName, clamp, commandLine } from "./format";

export interface Range {
  from: number;
  to: number;
}

export type Dialog =
  | { kind: "target"; thenRecord?: boolean }
  | { kind: "restarted"; name: string; oldPid: number; pid: number }
  | ({ kind: "review" } & Review)
  | { kind: "builder"; instrument?: Instrument }
  | { kind: "library" | "symbol" | "open" | "save" | "export" | "keys" };

export type Inspected = { event: TraceEvent } | { title: string; facts: [string, string][]; stack: number };

export type View = "events" | "summary" | "tree" | "flame" | "aggregations" | "compare" | "console" | "notes";

export const directory = signal("");
/** Null if every process of the machine can be recorded. */
export const obstacleToAll = signal<Obstacle | null>(null);
export const library = signal<Instrument[]>([]);
export const libraryProblems = signal<string[]>([]);
export const target = signal<Target | null>(null);
export const chosen = signal<Instrument[]>([]);
export const options = signal({ no_stacks: false, follow: false, keep_input: false, settings: "" });
export const dialog = signal<Dialog | null>(null);
export const trouble = signal<Failure | null>(null);
export const isStarted = signal(false);

export const runs = signal<Run[]>([]);
/** 0 shows the set-up. */
export const runNumber = signal(0);
export const contents = signal<Contents | null>(null);
export const contentsFailure = signal<Failure | null>(null);
/** Null shows the whole recording, however it grows. */
export const zoom = signal<Range | null>(null);
export const selection = signal<Range | null>(null);
export const lane = signal<{ track: number; thread: number; pid: number } | null>(null);
/** Null shows the one that suits the track. */
export const pickedView = signal<View | null>(null);
export const filterText = signal("");
/** Of a profile: only the samples in this state, such as "running". */
export const sampleState = signal("");
export const inspected = signal<Inspected | null>(null);

export const run = computed(() => runs.value.find(({ number }) => number === runNumber.value));
export const liveRun = computed(() =>
  run.value?.recording ? run.value : runs.value.findLast((each) => each.recording),
);
export const tracks = computed(() => contents.value?.instruments.flatMap((instrument) => instrument.tracks) ?? []);
export const track = computed(() => {
  const all = tracks.value;
  return all.find(({ index }) => index === lane.value?.track) ?? all.find((each) => each.event_count) ?? all[0];
});
export const threads = computed(() => new Map(contents.value?.threads.map((thread) => [thread.id, thread])));
/** For each pid, the thread that stands for the process. */
const leaders = computed(() => {
  const found = new Map<number, Thread>();
  for (const thread of threads.value.values())
    if (thread.tid === thread.pid || !found.has(thread.pid)) found.set(thread.pid, thread);
  return found;
});
export const processName = (pid: number) => `${leaders.value.get(pid)?.name || "process"} ${pid}`;
/** On that engine, samples and system calls are those of every process, whatever the target. */
export function usesKernel(setUp: { options: string[]; instruments: Instrument[] } | null) {
  if (!setUp) return false;
  const overruling = setUp.options.findLast((option) => option.startsWith("engine="));
  if (overruling) return overruling === "engine=kernel";
  return setUp.instruments.some(({ source }) => /^\s*#\s*pragma\s+D\s+option\s+engine=kernel\b/m.test(source));
}
export const willUseKernel = computed(() =>
  usesKernel({ options: options.value.settings.split(/\s/), instruments: chosen.value }),
);
/** BEGIN, END and ticks fire in dowse itself, which does not count. */
export const hasProcesses = computed(
  () => usesKernel(contents.value) || [...leaders.value.values()].filter(({ name }) => name !== "dowse").length > 1,
);
/** Changes whenever answers about the run may have. */
export const revision = computed(() => `${contents.value?.duration} ${contents.value?.complete}`);

const LIVE_WINDOW = 10e9;
const NARROWEST_VIEW = 100;

/** While recording it doubles now and then, which is calmer than growing all the time. */
export const extent = computed(() => {
  const length = Math.max(contents.value?.duration ?? 0, NARROWEST_VIEW);
  return run.value?.recording ? LIVE_WINDOW * 2 ** Math.max(0, Math.ceil(Math.log2(length / LIVE_WINDOW))) : length;
});
export const view = computed<Range>(() => zoom.value ?? { from: 0, to: extent.value });

export const wholeRange = (range: Range) => ({ from: Math.floor(range.from), to: Math.ceil(range.to) });

/** What the detail views ask about. */
export const filters = computed(() => ({
  run: runNumber.value,
  track: track.value?.index,
  thread: lane.value?.thread ?? 0,
  pid: lane.value?.pid ?? 0,
  name: track.value?.kind === "samples" ? sampleState.value : "",
  text: filterText.value,
  ...(selection.value && wholeRange(selection.value)),
}));

export function isSystem(module: string) {
  return contents.value?.modules.some(({ name, path }) => name === module && /^(\/usr(\/local)?)?\/lib/.test(path));
}

export function zoomTo(from: number, to: number) {
  const width = clamp(to - from, NARROWEST_VIEW, extent.value);
  const start = clamp((from + to - width) / 2, 0, extent.value - width);
  zoom.value = width < extent.value ? { from: start, to: start + width } : null;
}

export function selectLane(index: number, thread = 0, pid = 0) {
  if (index !== track.value?.index) inspected.value = null;
  lane.value = { track: index, thread, pid };
}

/** Runs something that the user asked for, and shows why if it fails. */
export async function attempt(action: () => Promise<unknown>) {
  try {
    trouble.value = null;
    await action();
  } catch (thrown) {
    trouble.value = asFailure(thrown);
  }
}

const inLibrary = (source: string) => library.value.find((instrument) => instrument.source === source);

/** One of a run's instruments, as the library has it, or else marked with the opened file that it came from. */
export const withOrigin = (instrument: Instrument, shown = run.value): Instrument =>
  inLibrary(instrument.source) ?? { ...instrument, untrusted: shown?.about?.file };

/** The instruments that would repeat a run. Input is recorded only when asked for. */
const instrumentsOf = (shown: Run, recorded: Contents) =>
  recorded.instruments
    .filter(({ id, source }) => source && !/^input-(terminal|x11)$/.test(id))
    .map((instrument) => withOrigin(instrument, shown));

let lastRead = "";

async function refreshContents(shown?: Run) {
  const state = JSON.stringify(shown);
  if (!shown || state === lastRead || (!shown.size && !shown.about?.file)) return;
  try {
    const answer = await call("contents", { run: shown.number });
    if (shown.number !== runNumber.value) return;
    if (shown.recording && !answer.duration) return; // the file is begun before the probes are armed
    if (!contents.value && !chosen.value.length) chosen.value = instrumentsOf(shown, answer);
    lastRead = state;
    contents.value = answer;
    contentsFailure.value = null;
    target.value ??= shown.about?.target ?? null;
  } catch (thrown) {
    if (shown.number === runNumber.value && !shown.recording) contentsFailure.value = asFailure(thrown);
  }
}

let refreshes = 0;

/** A run in view is said to be over only once its last contents are in, or it would look cut off for a moment. */
export async function refresh() {
  const turn = ++refreshes;
  const answer = await call("runs");
  const list = () => {
    if (turn === refreshes && JSON.stringify(answer.runs) !== JSON.stringify(runs.value)) runs.value = answer.runs;
  };
  if (!contents.value) list();
  await refreshContents(answer.runs.find(({ number }) => number === runNumber.value));
  list();
}

export function showRun(number: number) {
  batch(() => {
    runNumber.value = number;
    contents.value = contentsFailure.value = zoom.value = selection.value = lane.value = inspected.value = null;
    pickedView.value = null;
    filterText.value = sampleState.value = lastRead = "";
  });
  history.replaceState(null, "", `#${number}`);
  return attempt(refresh);
}

export async function refreshLibrary() {
  const answer = await call("library");
  library.value = answer.instruments;
  libraryProblems.value = answer.problems;
}

function keepRefreshing() {
  setTimeout(async () => {
    try {
      await refresh();
      if (trouble.value instanceof Silence) trouble.value = null; // a tunnel has come back
    } catch (thrown) {
      trouble.value = asFailure(thrown);
    }
    keepRefreshing();
  }, 300);
}

export async function start() {
  const session = await call("session");
  directory.value = session.directory;
  obstacleToAll.value = session.obstacle_to_all;
  await refreshLibrary();
  await showRun(location.hash ? Number(location.hash.slice(1)) : session.first_run);
  isStarted.value = true;
  keepRefreshing();
}

export function choose(instrument: Instrument, replacedId = instrument.id) {
  const others = chosen.value.filter(({ id }) => id !== instrument.id || id === replacedId);
  const isThere = others.some(({ id }) => id === replacedId);
  chosen.value = isThere ? others.map((old) => (old.id === replacedId ? instrument : old)) : [...others, instrument];
}

export function unchoose(instrument: Instrument) {
  chosen.value = chosen.value.filter(({ id }) => id !== instrument.id);
}

/** An id like `name` that no instrument has. */
export function freshId(name: string) {
  const stem =
    name
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-")
      .slice(0, 60) ?? "instrument";
  const taken = new Set([...library.value, ...chosen.value].map(({ id }) => id));
  let id = stem;
  for (let number = 2; taken.has(id); number++) id = `${stem}-${number}`;
  return id;
}

export function targetName(named: Target) {
  if ("all" in named) return "All processes";
  return "pid" in named ? `${named.name} (${named.pid})` : named.command.trim().replace(/^\S+/, baseName);
}

/** False if the process has ended; the user is then offered its successor, or the list. */
async function confirmRunning(old: { pid: number; name: string }) {
  const namesakes = (await call("processes")).processes.filter(({ name }) => name === old.name);
  if (namesakes.some(({ pid }) => pid === old.pid)) return true;
  const newest = namesakes.sort((a, b) => b.started - a.started)[0];
  dialog.value = { kind: "restarted", name: old.name, oldPid: old.pid, pid: newest?.pid ?? 0 };
  return false;
}

export const suitsTarget = ({ needs_target }: Instrument) => !(needs_target && target.value && "all" in target.value);

const watches = (isWide: boolean): [string, string] => ["Watches", isWide ? "every process on this machine" : ""];

function reviewInstruments(instruments: Instrument[]) {
  const files = [...new Set(instruments.map(({ untrusted }) => untrusted))].join("\n");
  const proceed = () => {
    chosen.value = chosen.value.map((instrument) => ({ ...instrument, untrusted: undefined }));
    return record();
  };
  const facts: Review["facts"] = [["File", files], watches(willUseKernel.value)];
  dialog.value = { kind: "review", instruments, facts, verb: "record", proceed };
}

export const record = (): Promise<void> =>
  attempt(async () => {
    const wanted = target.value;
    const misfit = chosen.value.find((instrument) => !suitsTarget(instrument));
    if (misfit)
      throw new Failure(
        `${misfit.name} watches one program, not all processes`,
        "remove it in the sidebar, or choose a process or a command as the target",
      );
    const untrusted = chosen.value.filter((instrument) => instrument.untrusted);
    if (!chosen.value.length) dialog.value = { kind: "library" };
    else if (!wanted) dialog.value = { kind: "target", thenRecord: true };
    else if (untrusted.length) reviewInstruments(untrusted);
    else if (!("pid" in wanted) || (await confirmRunning(wanted))) {
      const instruments = chosen.value.map(({ id, source }) => ({ id, source }));
      await showRun(
        (await call("record", { title: targetName(wanted), target: wanted, instruments, ...options.value })).run,
      );
    }
  });

export const stop = () => attempt(() => call("stop", { run: liveRun.value?.number }));

export function replay(earlier: Run, recorded: Contents) {
  const { title, target, file } = earlier.about ?? {};
  const proceed = () =>
    attempt(async () => showRun((await call("replay", { run: earlier.number, title, target })).run));
  if (!file) return void proceed();
  const facts: Review["facts"] = [
    ["File", file],
    ["Command", commandLine(recorded.command)],
    ["Folder", recorded.directory],
    ["Options", commandLine(recorded.options)],
    watches(usesKernel(recorded)),
  ];
  const instruments = recorded.instruments.filter(({ source }) => source && !inLibrary(source));
  dialog.value = { kind: "review", instruments, facts, verb: "replay", proceed };
}

/** Reads a log again, with the format routines that it names. */
export const formatLog = (log: Run) =>
  attempt(async () => showRun((await call("open", { path: log.about?.file, trust: true })).run));

export const removeRun = (unwanted: Run) =>
  attempt(async () => {
    await call("remove", { run: unwanted.number });
    await (unwanted.number === runNumber.value ? showRun(0) : refresh());
  });
