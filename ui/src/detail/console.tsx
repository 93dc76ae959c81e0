// What dowse and a launched program printed, and a line for typing to the program.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "../api";
import { bytes } from "../format";
import { useAnswer, useTicks } from "../hooks";
import { attempt, contents, run, runNumber, selection } from "../state";
import { Empty, Input, Problem } from "../widgets";

// eslint-disable-next-line no-control-regex -- these are what it removes
const TERMINAL_CODES = /\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f]/g;

export function Console() {
  const isLive = Boolean(run.value?.recording);
  const ticks = useTicks(isLive ? 250 : 0);
  const { data, failure } = useAnswer("output", { run: runNumber.value }, { revision: `${ticks} ${isLive}` });
  const [line, setLine] = useState("");
  const scroller = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  }, [data?.text]);
  const onScroll = ({ scrollTop, clientHeight, scrollHeight }: HTMLElement) =>
    (isAtEnd.current = scrollTop + clientHeight > scrollHeight - 20);
  const type = (text: string) => attempt(() => call("input", { run: runNumber.value, text }));
  const submit = (event: Event) => {
    event.preventDefault();
    setLine("");
    void type(`${line}\n`);
  };
  return (
    <>
      <Problem failure={failure} />
      <pre
        ref={scroller}
        class="document console"
        aria-label="Output"
        tabIndex={0}
        onScroll={(event) => onScroll(event.currentTarget)}
      >
        {Boolean(data?.skipped) && (
          <div class="faint">
            The first {bytes(data?.skipped ?? 0)} are in {data?.path}
          </div>
        )}
        {data?.text.replace(TERMINAL_CODES, "")}
        {data?.text === "" && <Empty title="No output">A program that is launched from this page prints here.</Empty>}
      </pre>
      {selection.value && (
        <footer class="bar">All of the output: it has no times, so the selection does not narrow it.</footer>
      )}
      {isLive && Boolean(contents.value?.command.length) && (
        <form class="bar" onSubmit={submit}>
          <Input
            label="Input"
            class="mono spacer"
            placeholder="Type a line for the program, then press Enter"
            value={line}
            onInput={setLine}
          />
          <button type="button" onClick={() => type("\x04")}>
            End input
          </button>
        </form>
      )}
    </>
  );
}
