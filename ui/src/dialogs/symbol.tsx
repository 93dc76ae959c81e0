// Trace Symbol: a function or method becomes an instrument.
import { useState } from "preact/hooks";
import { asFailure, call, type Failure } from "../api";
import { readDraft } from "../builder/read";
import { writeDraft } from "../builder/write";
import { Grid } from "../detail/grid";
import { counted } from "../format";
import { useAnswer } from "../hooks";
import { choose, freshId, target, targetName } from "../state";
import { closeDialog, Empty, Input, Problem, Sheet } from "../widgets";

const TYPING_PAUSE = 200;

/** A pattern for whatever an unfinished symbol could become. */
function widened(symbol: string) {
  const [, sign, owner = "", selector = ""] = /^([-+*])\[\s*([^\s\]]*)\s*([^\s\]]*)/.exec(symbol) ?? [];
  if (sign) return `${sign}[${owner}${/\s/.test(symbol) ? "" : "*"} ${selector}*]`;
  return symbol.replace(/^([^:]*:(?!:))?(.*)$/, "$1*$2*");
}

export function SymbolSheet() {
  const [typed, setTyped] = useState("");
  const [failure, setFailure] = useState<Failure>();
  const symbol = typed.trim();
  const isFinished = !/^[-+*]\[[^\]]*$/.test(symbol);
  const program = target.value && !("all" in target.value) ? target.value : null;
  const ask = (pattern: string) => (program && pattern ? { target: program, symbol: pattern } : null);
  const matched = useAnswer("probes", ask(isFinished ? symbol : ""), { delay: TYPING_PAUSE });
  const offered = useAnswer("probes", ask(symbol ? widened(typed.trimStart()) : "a.out:*"), { delay: TYPING_PAUSE });
  const [picked, setPicked] = useState("");
  const names = (offered.data?.names ?? []).toSorted((a, b) => a.length - b.length || a.localeCompare(b));

  const add = async () => {
    try {
      const { instrument } = await call("symbol", { symbol });
      const { source } = writeDraft({ ...readDraft(instrument.source), name: symbol });
      choose({ ...instrument, id: freshId(symbol), name: symbol, source });
      closeDialog();
    } catch (thrown) {
      setFailure(asFailure(thrown));
    }
  };
  const count = matched.isStale ? undefined : matched.data?.count;
  const footer = (
    <>
      <span class={`spacer ${count === 0 ? "bad" : "faint"}`} role="status">
        {target.value && count !== undefined && `${counted(count, "match", "matches")} in ${targetName(target.value)}`}
      </span>
      <button class="primary" disabled={!symbol || !isFinished}>
        Add track
      </button>
    </>
  );
  return (
    <Sheet title="Trace Symbol" class="symbol" onSubmit={add} footer={footer}>
      <Input
        label="Symbol"
        class="mono"
        placeholder="malloc, libc:str*, -[Word *]"
        autofocus
        value={typed}
        onInput={setTyped}
      />
      <small>A function, module:function or -[Class selector]. * matches any text.</small>
      <Problem failure={failure ?? matched.failure ?? offered.failure} />
      <Grid
        label="Completions"
        columns={[{ title: "In the target", width: 200, grows: true, class: "mono" }]}
        count={names.length}
        cells={(index) => [<span onClick={() => setTyped(names[index] ?? "")}>{names[index]}</span>]}
        selected={names.indexOf(picked)}
        onSelect={(index) => setPicked(names[index] ?? "")}
        onActivate={() => setTyped(picked)}
      >
        {!program && (
          <Empty title={target.value ? "Trace Symbol needs one program" : "No target yet"}>
            Choose a process or a command as the target, to get completions and the number of matches.
          </Empty>
        )}
        {offered.data && !offered.isStale && !names.length && (
          <Empty title={symbol ? "Nothing has such a name" : "Type a name"}>
            A library that is loaded later may still have it.
          </Empty>
        )}
      </Grid>
    </Sheet>
  );
}
