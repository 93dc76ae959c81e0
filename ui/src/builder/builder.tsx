// The Instrument Builder: a form and an editor, which are two views of one D file.
import { useState } from "preact/hooks";
import { asFailure, call, type Failure, type Instrument } from "../api";
import { counted } from "../format";
import { useAnswer } from "../hooks";
import { choose, freshId, library, refreshLibrary } from "../state";
import { Check, closeDialog, Field, Problem, Sheet, Tabs, Tool } from "../widgets";
import { ClauseForm, type FormProps } from "./clause";
import { Editor, Mistakes } from "./editor";
import { readDraft } from "./read";
import { mistakesIn, readMistakes, writeDraft } from "./write";

const BLANK = `#pragma instrument name "New instrument"
#pragma instrument category "Custom"
#pragma instrument point event()

pid$target::main:entry
{
    event();
}
`;

const SCRIPT_HINTS = {
  data: "Declarations, if any",
  begin: "What to do before the first probe fires",
  end: "What to do at the end",
};

function Form(props: FormProps) {
  const { draft, edit, mistakesOf } = props;
  const text = (key: "name" | "category" | "description") => ({
    value: draft[key],
    onInput: (value: string) => edit(() => (draft[key] = value)),
  });
  const script = (key: "data" | "begin" | "end") => (
    <div class="parts">
      <span>{key.toUpperCase()}</span>
      <Editor
        label={key.toUpperCase()}
        hint={SCRIPT_HINTS[key]}
        value={draft[key]}
        mistakes={mistakesOf(key)}
        onChange={(value) => edit(() => (draft[key] = value))}
      />
    </div>
  );
  const addClause = () =>
    draft.clauses.push({
      comment: "",
      probes: [draft.clauses.at(-1)?.probes[0] ?? "pid$target::main:entry"],
      predicate: "",
      action: "",
    });
  return (
    <div class="form">
      <div class="identity">
        <Field label="Instrument name" {...text("name")} />
        <Field label="Category" list="categories" {...text("category")} />
        <Field label="Description" {...text("description")} />
        <datalist id="categories">
          {[...new Set(library.value.map(({ category }) => category))].map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
      </div>
      <Mistakes mistakes={mistakesOf("head")} />
      {script("data")}
      {script("begin")}
      {draft.clauses.map((clause, index) => (
        <ClauseForm key={clause} {...props} clause={clause} index={index} />
      ))}
      <div>
        <Tool icon="plus" label="Add a clause" showsLabel onClick={() => edit(addClause)} />
      </div>
      {script("end")}
    </div>
  );
}

/** A copy is told from its original by name too. */
function renamed(source: string, original: string) {
  const draft = readDraft(source);
  if (draft.name !== original) return source;
  draft.name += " copy";
  return writeDraft(draft).source;
}

export default function Builder({ instrument }: { instrument?: Instrument }) {
  const original = instrument?.source ?? BLANK;
  // The source is left just as it was written until the form changes it.
  const [{ source, draft }, setFile] = useState(() => ({ source: original, draft: readDraft(original) }));
  const [tab, setTab] = useState<"form" | "source">("form");
  const [keeps, setKeeps] = useState(true);
  const [failure, setFailure] = useState<Failure>();
  const written = writeDraft(draft);
  const checked = useAnswer("check", { source: tab === "form" ? written.source : source }, { delay: 250 });
  const mistakes = readMistakes(checked.data?.diagnostics ?? "");
  const errors = mistakes.filter(({ severity }) => severity === "error").length;

  const edit = (change: () => unknown) => {
    change();
    setFile({ source: writeDraft(draft).source, draft });
  };
  const save = async () => {
    try {
      const replace = Boolean(instrument) && !keeps;
      const text = instrument && keeps ? renamed(source, instrument.name) : source;
      const id = instrument && replace ? instrument.id : freshId(readDraft(text).name);
      const saved = (await call("save-instrument", { id, source: text, replace })).instrument;
      choose(saved, instrument?.id);
      await refreshLibrary();
      closeDialog();
    } catch (thrown) {
      setFailure(asFailure(thrown));
    }
  };
  const verb = !instrument ? "Save" : keeps ? "Save a copy" : "Replace";
  const footer = (
    <>
      {instrument && <Check label="Keep the previous instrument" checked={keeps} onChange={setKeeps} />}
      <span class={`spacer ${errors ? "bad" : "faint"}`} role="status">
        {checked.isStale ? "Compiling…" : errors ? counted(errors, "error") : checked.data?.ok && "It compiles."}
      </span>
      <button type="button" onClick={closeDialog}>
        Cancel
      </button>
      <button type="button" class="primary" disabled={checked.isStale || !checked.data?.ok} onClick={save}>
        {instrument?.untrusted ? `Trust and ${verb.toLowerCase()}` : verb}
      </button>
    </>
  );
  return (
    <Sheet
      title="Instrument Builder"
      class="builder"
      footer={footer}
      mayClose={() => source === original || confirm("Throw the changes away?")}
    >
      <Tabs
        label="Way of editing"
        value={tab}
        choices={[
          ["form", "Form"],
          ["source", "D source"],
        ]}
        onChange={setTab}
      />
      {instrument?.untrusted && (
        <p class="caution" role="note">
          This instrument came from <span class="mono">{instrument.untrusted}</span>. Once it is saved in your library
          it runs as you, unasked. Save it only if you trust whoever made the file.
        </p>
      )}
      <Problem failure={failure ?? checked.failure} />
      {tab === "form" ? (
        <Form draft={draft} edit={edit} mistakesOf={(part) => mistakesIn(part, mistakes, written.origins)} />
      ) : (
        <Editor
          label="D source"
          isWhole
          value={source}
          mistakes={mistakes}
          onChange={(text) => setFile({ source: text, draft: readDraft(text) })}
        />
      )}
    </Sheet>
  );
}
