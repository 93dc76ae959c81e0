// The instruments, by category.
import { useEffect, useState } from "preact/hooks";
import { call, Failure, type Instrument } from "../api";
import { matchesWords } from "../format";
import {
  attempt,
  choose,
  chosen,
  dialog,
  library,
  libraryProblems,
  refreshLibrary,
  suitsTarget,
  unchoose,
} from "../state";
import { closeDialog, Empty, Input, Problem, Sheet, Tool } from "../widgets";

function Entry({ instrument }: { instrument: Instrument }) {
  const { id, name, description, path } = instrument;
  const remove = () =>
    confirm(`Delete ${path}?`) && attempt(() => call("remove-instrument", { id }).then(refreshLibrary));
  return (
    <li>
      <label>
        <input
          type="checkbox"
          aria-label={name}
          checked={chosen.value.some((other) => other.id === id)}
          onChange={(event) => (event.currentTarget.checked ? choose : unchoose)(instrument)}
        />
        <span>
          <strong>{name}</strong>
          <small>
            {description}
            {!suitsTarget(instrument) && <span class="warning"> Not for all processes.</span>}
          </small>
        </span>
      </label>
      {path && <Tool icon="trash" label={`Delete ${name}`} onClick={remove} />}
      <Tool icon="edit" label={`Edit ${name}`} onClick={() => (dialog.value = { kind: "builder", instrument })} />
    </li>
  );
}

export function LibrarySheet() {
  const [search, setSearch] = useState("");
  useEffect(() => void attempt(refreshLibrary), []);
  const shown = library.value.filter(({ id, name, category, description }) =>
    matchesWords(`${id} ${name} ${category} ${description}`, search),
  );
  const footer = (
    <>
      <button type="button" onClick={() => (dialog.value = { kind: "symbol" })}>
        Trace Symbol…
      </button>
      <button type="button" onClick={() => (dialog.value = { kind: "builder" })}>
        Build an instrument…
      </button>
      <span class="spacer" />
      <button class="primary">Done</button>
    </>
  );
  return (
    <Sheet title="Library" class="wide" onSubmit={closeDialog} footer={footer}>
      <Input
        label="Search the library"
        placeholder="Search by name or description"
        autofocus
        value={search}
        onInput={setSearch}
      />
      <div class="library">
        {libraryProblems.value.map((problem) => (
          <Problem key={problem} failure={new Failure(problem)} />
        ))}
        {[...new Set(shown.map(({ category }) => category))].map((category) => (
          <section key={category}>
            <h4>{category}</h4>
            <ul>
              {shown
                .filter((each) => each.category === category)
                .map((each) => (
                  <Entry key={each.id} instrument={each} />
                ))}
            </ul>
          </section>
        ))}
        {!shown.length && (
          <Empty title="No instrument matches">Trace a symbol, or build an instrument of your own.</Empty>
        )}
      </div>
    </Sheet>
  );
}
