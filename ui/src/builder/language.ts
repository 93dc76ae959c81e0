// Highlighting and completion for D.
import { completeFromList } from "@codemirror/autocomplete";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { tags } from "@lezer/highlight";

const words = (text: string) => new Set(text.split(" "));

const KEYWORDS = words(
  "BEGIN END ERROR if else self this inline typedef struct union enum sizeof offsetof stringof translator xlate const",
);
const TYPES = words(
  "void char short int long signed unsigned float double string size_t pid_t uintptr_t intptr_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t",
);
const VARIABLES = words(
  "arg0 arg1 arg2 arg3 arg4 arg5 arg6 arg7 arg8 arg9 args cpu errno execname pid ppid tid uid probeprov probemod probefunc probename timestamp vtimestamp walltimestamp ucaller uregs",
);
const FUNCTIONS = words(
  "copyin copyinstr printf printa trace ustack exit count sum avg min max stddev quantize lquantize strlen strjoin strstr substr basename dirname objc_classname",
);

const language = StreamLanguage.define({
  startState: () => ({ isInComment: false }),
  token(stream, state) {
    if (state.isInComment || stream.match("/*")) {
      state.isInComment = !stream.match(/^.*?\*\//);
      if (state.isInComment) stream.skipToEnd();
      return "comment";
    }
    if (stream.match(/^\/\/.*/)) return "comment";
    if (stream.match(/^#\s*\w+( instrument \w+| D \w+)?/)) return "keyword";
    if (stream.match(/^"(\\.|[^"\\])*"?|^'(\\.|[^'\\])*'/)) return "string";
    if (stream.match(/^[\w$*?]*:[^\s:]*:[^\s,/{]+|^@\w*|^\$\w+/)) return "atom";
    if (stream.match(/^\d\w*/)) return "number";
    if (!stream.match(/^\w+/)) return (stream.next(), null);
    const word = stream.current();
    return KEYWORDS.has(word)
      ? "keyword"
      : TYPES.has(word)
        ? "typeName"
        : VARIABLES.has(word) || FUNCTIONS.has(word)
          ? "atom"
          : null;
  },
  languageData: {
    commentTokens: { block: { open: "/*", close: "*/" } },
    autocomplete: completeFromList([...KEYWORDS, ...TYPES, ...VARIABLES, ...FUNCTIONS]),
  },
});

const colours = HighlightStyle.define([
  { tag: tags.comment, color: "var(--faint)", fontStyle: "italic" },
  { tag: [tags.keyword, tags.typeName], color: "var(--keyword)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.number, color: "var(--warning)" },
  { tag: tags.atom, color: "var(--link)" },
]);

export const dLanguage = [language, syntaxHighlighting(colours)];
