// A D editor with the compiler's errors in place.
import { autocompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { clamp } from "../format";
import { dLanguage } from "./language";
import type { Mistake } from "./write";

const theme = EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "12px/1.5 var(--mono)" },
  ".cm-content": { caretColor: "var(--text)" },
  ".cm-placeholder": { color: "var(--faint)" },
  // Its own underline is a data: image, which the CSP forbids.
  ".cm-lintRange.cm-lintRange": { backgroundImage: "none", textDecoration: "underline wavy var(--bad)" },
  ".cm-gutters": { background: "var(--panel)", color: "var(--faint)", border: "none" },
  ".cm-tooltip": { background: "var(--page)", border: "1px solid var(--edge)", borderRadius: "6px" },
});

export function Mistakes({ mistakes, showsLines }: { mistakes: Mistake[]; showsLines?: boolean }) {
  return (
    <>
      {mistakes.map(({ severity, line, message }, index) => (
        <div key={index} role="alert" class={`mistake ${severity}`}>
          {showsLines && `Line ${line}: `}
          {message}
        </div>
      ))}
    </>
  );
}

interface EditorProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  mistakes: Mistake[];
  hint?: string;
  isWhole?: boolean;
}

export function Editor(props: EditorProps) {
  const { label, value, mistakes, isWhole } = props;
  const host = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;

  useEffect(() => {
    // In a shadow root CodeMirror adopts its style sheet, where otherwise it would add one that the CSP forbids.
    const root = host.current?.attachShadow({ mode: "open" });
    const report = EditorView.updateListener.of(({ docChanged, state }) => {
      if (docChanged && state.doc.toString() !== latest.current.value) latest.current.onChange(state.doc.toString());
    });
    const extensions = [
      [dLanguage, theme, history(), bracketMatching(), autocompletion({ icons: false }), report],
      keymap.of([...defaultKeymap, ...historyKeymap]),
      isWhole ? lineNumbers() : [placeholder(props.hint ?? ""), EditorView.lineWrapping],
      EditorView.contentAttributes.of({ "aria-label": label }),
    ];
    editor.current = new EditorView({ doc: value, extensions, root, parent: root });
    return () => editor.current?.destroy();
  }, []);
  // Any later, and the next key may have been typed, which this would undo.
  useLayoutEffect(() => {
    const text = editor.current?.state.doc;
    const insert = latest.current.value;
    if (text && text.toString() !== insert) editor.current?.dispatch({ changes: { from: 0, to: text.length, insert } });
  }, [value]);
  useEffect(() => {
    const state = editor.current?.state;
    if (!state) return;
    const marks = mistakes.map(({ line, column, length, severity, message }) => {
      const { from, to } = state.doc.line(clamp(line, 1, state.doc.lines));
      const start = clamp(from + column - 1, from, to);
      return { from: start, to: length ? Math.min(start + length, to) : to, severity, message };
    });
    // The messages take room from the editor, and may cover the line that is being typed.
    editor.current?.dispatch(setDiagnostics(state, marks), { scrollIntoView: isWhole && editor.current.hasFocus });
  }, [JSON.stringify(mistakes)]);

  return (
    <div class={isWhole ? "whole" : ""}>
      <div ref={host} class="editor" />
      <Mistakes mistakes={mistakes} showsLines={isWhole} />
    </div>
  );
}
