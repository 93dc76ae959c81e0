// From an instrument's file to the builder's form. Comments are kept, beside what they came before.
import { type Clause, type ColumnDraft, type Draft, verbsOf } from "./draft";
import { dedent, findCalls, findOutside, mask, splitAtCommas } from "./scan";

const DECLARATION = /^(typedef|struct|union|enum|inline|translator|provider|extern)\s/;
const TRACK = /^(\w+)\s+(\w+)\s*\(([^)]*)\)\s*(?:->\s*\(([^)]*)\))?\s*$/;

function readColumns(list = ""): ColumnDraft[] {
  return splitAtCommas(list).map((column) => {
    const words = column.split(/\s+/);
    return { roles: words.slice(0, -2), type: words.at(-2) ?? "", name: words.at(-1) ?? "" };
  });
}

function readHeadLine(draft: Draft, line: string) {
  const [, key, quoted] = /^(name|category|description)\s+"(.*)"\s*$/.exec(line) ?? [];
  const [, kind, name, first, second] = TRACK.exec(line) ?? [];
  const text = quoted?.replace(/\\(.)/g, "$1") ?? "";
  if (key === "description") draft.description = `${draft.description} ${text}`.trim();
  else if (key === "name" || key === "category") draft[key] = text;
  else if (kind && name) draft.tracks.push({ kind, name, first: readColumns(first), second: readColumns(second) });
  else draft.settings.push(line);
}

/** Returns where the clause ends. */
function readClause(draft: Draft, source: string, masked: string, start: number, comment: string) {
  const open = findOutside(masked, "{", start);
  const close = findOutside(masked, "}", open + 1);
  const slash = Math.min(findOutside(masked, "/", start), open);
  draft.clauses.push({
    comment,
    probes: splitAtCommas(source.slice(start, slash)),
    predicate: slash < open ? source.slice(slash + 1, masked.lastIndexOf("/", open)).trim() : "",
    action: dedent(source.slice(open + 1, close)),
  });
  return close + 1;
}

function liftRecord(clause: Clause, draft: Draft) {
  const verbs = verbsOf(draft);
  const last = findCalls(
    clause.action,
    verbs.map(({ name }) => name),
  ).at(-1);
  if (!last || !/^\s*;?\s*$/.test(clause.action.slice(last.end))) return;
  const before = clause.action.slice(0, last.start);
  const fits = verbs.some(({ name, columns }) => name === last.name && columns.length === last.values.length);
  if (!fits || !/(^|[;}])\s*$/.test(mask(before))) return;
  clause.record = { name: last.name, values: last.values };
  clause.action = before.trimEnd();
}

/** Takes out a lone, plain BEGIN or END clause. Several stay among the others, in their order. */
function liftSpecial(draft: Draft, probe: string) {
  const [clause, other] = draft.clauses.filter(({ probes }) => probes.some((each) => each.endsWith(probe)));
  if (!clause || other || clause.predicate || clause.probes.join() !== probe) return "";
  draft.clauses = draft.clauses.filter((each) => each !== clause);
  return `${clause.comment}\n${clause.action}`.trim();
}

export function readDraft(source: string): Draft {
  const draft: Draft = {
    preface: "",
    name: "",
    category: "",
    description: "",
    settings: [],
    tracks: [],
    data: "",
    begin: "",
    clauses: [],
    end: "",
  };
  const masked = mask(source);
  for (let at = 0; at < source.length;) {
    const start = at + masked.slice(at).search(/\S|$/);
    const comment = source.slice(at, start).trim();
    const directive = /^#(?:\\\n|.)*/.exec(source.slice(start))?.[0];
    const head = directive && /^#\s*pragma\s+instrument\s+([^]*)/.exec(directive)?.[1];
    const isDeclaration = DECLARATION.test(masked.slice(start)) || masked[findOutside(masked, ";{/", start)] === ";";
    if (head) {
      draft.preface = `${draft.preface}\n${comment}`.trim();
      readHeadLine(draft, head.replaceAll("\\\n", " "));
      at = start + directive.length;
    } else if (directive || isDeclaration || start === source.length) {
      const end = directive ? start + directive.length : findOutside(masked, ";", start) + 1;
      draft.data += source.slice(at, end);
      at = end;
    } else {
      at = readClause(draft, source, masked, start, comment);
    }
  }
  draft.data = draft.data.trim();
  draft.begin = liftSpecial(draft, "BEGIN");
  draft.end = liftSpecial(draft, "END");
  for (const clause of draft.clauses) liftRecord(clause, draft);
  return draft;
}
