// From the builder's form to the file that `dowse record` takes, and from the compiler's errors back to the form.
import type { ColumnDraft, Draft } from "./draft";
import { mask } from "./scan";

/** Where a line of the file came from: a part of the form, a line of that, and how far it was shifted. */
export interface Origin {
  part: string;
  line: number;
  shift: number;
}

export interface Mistake {
  line: number;
  column: number;
  length: number;
  severity: "error" | "warning";
  message: string;
}

const INDENT = "    ";

const quoted = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replace(/\s+/g, " ")}"`;
const columnList = (columns: ColumnDraft[]) =>
  `(${columns.map(({ roles, type, name }) => [...roles, type, name].join(" ")).join(", ")})`;

function headLines(draft: Draft) {
  const texts = (["name", "category", "description"] as const).flatMap((key) =>
    draft[key] ? [`${key} ${quoted(draft[key])}`] : [],
  );
  const tracks = draft.tracks.map(
    ({ kind, name, first, second }) =>
      `${kind} ${name}${columnList(first)}${second.length ? ` -> ${columnList(second)}` : ""}`,
  );
  return [...texts, ...draft.settings, ...tracks].map((line) => `#pragma instrument ${line}`);
}

/** D lets a clause's last statement go without its semicolon, but a record is about to follow it. */
function terminated(action: string) {
  const code = mask(action).trimEnd();
  return /(^|[;}])$/.test(code) ? action : `${action.slice(0, code.length)};${action.slice(code.length)}`;
}

export function writeDraft(draft: Draft) {
  const lines: string[] = [];
  const origins: Origin[] = [];
  const add = (part: string, text: string, prefix = "", suffix = "") => {
    if (!text.trim()) return;
    (text + suffix).split("\n").forEach((line, index) => {
      const shift = index && prefix !== INDENT ? "" : prefix;
      lines.push((shift + line).trimEnd());
      origins[lines.length] = { part, line: index + 1, shift: shift.length };
    });
  };
  const addSpecial = (part: "begin" | "end") => {
    if (!draft[part].trim()) return;
    lines.push("", part.toUpperCase(), "{");
    add(part, draft[part], INDENT);
    lines.push("}");
  };
  add("head", draft.preface);
  add("head", headLines(draft).join("\n"));
  if (draft.data.trim()) lines.push("");
  add("data", draft.data);
  addSpecial("begin");
  draft.clauses.forEach(({ comment, probes, predicate, action, record }, index) => {
    lines.push("");
    add(`${index}`, comment);
    add(`${index}`, probes.join(",\n"));
    add(`${index}.predicate`, predicate, "/", "/");
    add(`${index}`, "{");
    add(`${index}.action`, record ? terminated(action) : action, INDENT);
    if (record) add(`${index}`, `${record.name}(${record.values.join(", ")});`, INDENT);
    add(`${index}`, "}");
  });
  addSpecial("end");
  return { source: `${lines.join("\n")}\n`, origins };
}

/** Reads "draft.d:3:12: error: MESSAGE", the quoted line, and the caret with its hint. */
export function readMistakes(diagnostics: string): Mistake[] {
  return diagnostics
    .split(/^(?=draft\.d:)/m)
    .filter((block) => block.trim())
    .map((block) => {
      const [, line = 1, column = 1, severity, message = block, rest = ""] =
        /^draft\.d:(\d+):(?:(\d+):)? (?:(error|warning): )?(.*)([^]*)/.exec(block) ?? [];
      const [, caret = "", hint = rest] = /^ +\|\s+(\^~*)(.*)/m.exec(rest) ?? [];
      return {
        line: Number(line),
        column: Number(column),
        length: caret.length,
        severity: severity === "warning" ? severity : "error",
        message: [message.trim(), hint.trim()].filter(Boolean).join("; "),
      };
    });
}

/** The mistakes in one part of the form, placed within it. Those in no part belong to the head. */
export function mistakesIn(part: string, mistakes: Mistake[], origins: Origin[]) {
  return mistakes.flatMap((mistake) => {
    const origin = origins[mistake.line] ?? { part: "head", line: 1, shift: 0 };
    return origin.part === part ? [{ ...mistake, line: origin.line, column: mistake.column - origin.shift }] : [];
  });
}
