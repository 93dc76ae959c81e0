// An instrument as the builder's form holds it, and the rules that keep its tracks and its calls in step.
import { findCalls } from "./scan";

export interface ColumnDraft {
  roles: string[];
  type: string;
  name: string;
}

export interface TrackDraft {
  kind: string;
  name: string;
  first: ColumnDraft[];
  second: ColumnDraft[];
}

export interface Clause {
  comment: string;
  probes: string[];
  predicate: string;
  action: string;
  /** Its last statement, if that adds to a track. */
  record?: { name: string; values: string[] };
}

export interface Draft {
  /** The comment at the top of the file. */
  preface: string;
  name: string;
  category: string;
  description: string;
  /** Other lines of the head, such as "nostacks". */
  settings: string[];
  tracks: TrackDraft[];
  data: string;
  begin: string;
  clauses: Clause[];
  end: string;
}

/** An action that a track gives to the script. */
export interface Verb {
  name: string;
  title: string;
  track: TrackDraft;
  /** What it takes, in order. */
  columns: ColumnDraft[];
  /** The list that it can add a column to. */
  list?: ColumnDraft[];
}

const DURATION: ColumnDraft = { roles: [], type: "time", name: "duration" };

function verbsOfTrack(track: TrackDraft): Verb[] {
  const { first, second } = track;
  const key = first.filter(({ roles }) => roles.includes("key"));
  const verb = (ending: string, title: string, columns: ColumnDraft[], list?: ColumnDraft[]) => ({
    name: track.name + ending,
    title: `${track.name}: ${title}`,
    track,
    columns: [...columns],
    list,
  });
  if (track.kind === "calls")
    return [verb("_enter", "a call", first, first), verb("_return", "its return", second, second)];
  if (track.kind === "allocations") return [verb("_alloc", "a block", first, first), verb("_free", "its release", key)];
  if (track.kind !== "interval")
    return [verb("", track.kind === "assertion" ? "a failed assertion" : "an event", first, first)];
  return [
    verb("_begin", "an interval begins", first, first),
    verb("_end", "it ends", [...key, ...second], second),
    verb("_ended", "a whole interval", [DURATION, ...first, ...second], second),
  ];
}

export const verbsOf = (draft: Draft) => draft.tracks.flatMap(verbsOfTrack);

export const blankValue = (column: ColumnDraft) => (column.type === "string" ? '""' : "0");

/** Changes the tracks, then gives every call the values that its verb now takes. */
export function reshape(draft: Draft, change: () => void) {
  const before = verbsOf(draft);
  change();
  const after = verbsOf(draft);
  const remap = (name: string, values: string[]) => {
    const old = before.find((verb) => verb.name === name)?.columns ?? [];
    return (
      after
        .find((verb) => verb.name === name)
        ?.columns.map((column) => values[old.indexOf(column)] ?? blankValue(column)) ?? values
    );
  };
  const rewrite = (text: string) =>
    findCalls(
      text,
      before.map(({ name }) => name),
    ).reduceRight((edited, { name, values, start, end }) => {
      const remapped = remap(name, values).join(", ");
      return remapped === values.join(", ")
        ? edited
        : `${edited.slice(0, start)}${name}(${remapped})${edited.slice(end)}`;
    }, text);
  draft.begin = rewrite(draft.begin);
  draft.end = rewrite(draft.end);
  for (const clause of draft.clauses) {
    clause.action = rewrite(clause.action);
    if (clause.record) clause.record.values = remap(clause.record.name, clause.record.values);
  }
}

export function unusedName(wanted: string, taken: { name: string }[]) {
  let name = wanted;
  for (let number = 2; taken.some((other) => other.name === name); number++) name = `${wanted}${number}`;
  return name;
}

/** The clause records `value` in the new column, and the others a blank. */
export function addColumn(draft: Draft, clause: Clause, column: ColumnDraft, value: string) {
  const verb = verbsOf(draft).find(({ name }) => name === clause.record?.name);
  if (!verb?.list) return;
  const added = { ...column, name: unusedName(column.name, [...verb.track.first, ...verb.track.second]) };
  reshape(draft, () => verb.list?.push(added));
  clause.record?.values.splice(-1, 1, value);
}

export function removeColumn(draft: Draft, track: TrackDraft, column: ColumnDraft) {
  reshape(draft, () => {
    track.first = track.first.filter((other) => other !== column);
    track.second = track.second.filter((other) => other !== column);
  });
}

/** Makes the clause record with a verb, or with the first verb of a new track of a kind, or not at all. */
export function setRecord(draft: Draft, clause: Clause, choice: { verb?: string; kind?: string }) {
  let verb = verbsOf(draft).find(({ name }) => name === choice.verb);
  if (choice.kind) {
    const first = choice.kind === "value" ? [{ roles: ["weight"], type: "int", name: "amount" }] : [];
    const stem = { value: "graph", interval: "span", assertion: "failure" }[choice.kind] ?? "event";
    const track = { kind: choice.kind, name: unusedName(stem, draft.tracks), first, second: [] };
    draft.tracks.push(track);
    verb = verbsOfTrack(track)[0];
  }
  const left = verbsOf(draft).find(({ name }) => name === clause.record?.name)?.track;
  clause.record = verb && { name: verb.name, values: verb.columns.map(blankValue) };
  if (left) dropIfUnused(draft, left);
}

function dropIfUnused(draft: Draft, track: TrackDraft) {
  const names = verbsOfTrack(track).map(({ name }) => name);
  const scripts = [
    draft.begin,
    draft.end,
    ...draft.clauses.map(({ action, record }) => `${action}\n${record?.name}()`),
  ];
  const isFilledNatively = draft.settings.some((setting) => setting.startsWith("native"));
  if (!isFilledNatively && !findCalls(scripts.join("\n"), names).length)
    draft.tracks = draft.tracks.filter((other) => other !== track);
}

/** Provider, module, function and name. A C++ function has colons of its own. */
export function probeFields(description: string) {
  const parts = description.split(":");
  while (parts.length < 4) parts.unshift("");
  return [parts[0] ?? "", parts[1] ?? "", parts.slice(2, -1).join(":"), parts.at(-1) ?? ""];
}

/** A selector's colons become `?`, as they would end the field. */
export const probeOf = (fields: string[]) => fields.map((field) => field.replace(/[:\s,]/g, "?")).join(":");
