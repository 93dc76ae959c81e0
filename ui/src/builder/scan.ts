// Just enough of D's syntax to find its brackets, statements and calls. Checking is the compiler's job.

const COMMENT_OR_LITERAL = /\/\*[^]*?(?:\*\/|$)|\/\/.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/g;

/** The text at the same length, with comments blank and literals filled in, so that their punctuation is not seen. */
export const mask = (text: string) =>
  text.replace(COMMENT_OR_LITERAL, (found) =>
    found[0] === "/" ? found.replace(/[^\n]/g, " ") : "0".repeat(found.length),
  );

/** Where one of `marks` first stands outside brackets, in masked text; else its length. */
export function findOutside(masked: string, marks: string, from: number) {
  for (let at = from, depth = 0; at < masked.length; at++) {
    const character = masked.charAt(at);
    if (depth === 0 && marks.includes(character)) return at;
    if ("([{".includes(character)) depth++;
    else if (")]}".includes(character)) depth--;
  }
  return masked.length;
}

export function splitAtCommas(text: string) {
  const masked = mask(text);
  const parts = [];
  for (let from = 0; masked.slice(from).trim();) {
    const end = findOutside(masked, ",", from);
    parts.push(text.slice(from, end).trim());
    from = end + 1;
  }
  return parts;
}

export interface Call {
  name: string;
  values: string[];
  start: number;
  end: number;
}

/** The calls of these functions, in order. */
export function findCalls(text: string, names: string[]): Call[] {
  const masked = mask(text);
  return [...masked.matchAll(/(\w+)\s*\(/g)].flatMap(({ 0: opening, 1: name = "", index: start }) => {
    const close = findOutside(masked, ")", start + opening.length);
    if (!names.includes(name) || close === masked.length) return [];
    return [{ name, values: splitAtCommas(text.slice(start + opening.length, close)), start, end: close + 1 }];
  });
}

export function dedent(text: string) {
  if (!text.includes("\n")) return text.trim();
  const lines = text
    .replace(/^\s*\n/, "")
    .trimEnd()
    .split("\n");
  const indent = Math.min(...lines.map((line) => (line.trim() ? line.search(/\S/) : Infinity)));
  return lines.map((line) => line.slice(indent)).join("\n");
}
