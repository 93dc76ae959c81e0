// The frame of the page: the toolbar, the sidebar, and either the set-up or a run.
import { useEffect, useState } from "preact/hooks";
import { type Run, Silence } from "./api";
import { Console } from "./detail/console";
import { Detail } from "./detail/detail";
import { Dialogs } from "./dialogs/dialogs";
import { counted, duration } from "./format";
import { SetUp } from "./set_up";
import { Sidebar } from "./sidebar";
import * as state from "./state";
import { isDark } from "./theme";
import { Timeline } from "./timeline/timeline";
import { Empty, Icon, Loading, Problem, Splitter, Tip, Tool } from "./widgets";

const open = (dialog: state.Dialog) => () => (state.dialog.value = dialog);
const recordOrStop = () => (state.run.value?.recording ? state.stop() : state.record());

const SHORTCUTS: Record<string, () => unknown> = {
  r: recordOrStop,
  p: open({ kind: "target" }),
  l: open({ kind: "library" }),
  t: open({ kind: "symbol" }),
  b: open({ kind: "builder" }),
  o: open({ kind: "open" }),
  "?": open({ kind: "keys" }),
  "/": () => document.querySelector<HTMLElement>(".filter")?.focus(),
};

function onKey(event: KeyboardEvent) {
  const isTyping = (event.target as Element).matches("input:not([type=checkbox]), textarea, select");
  const action = SHORTCUTS[event.key];
  if (!action || isTyping || state.dialog.value || event.ctrlKey || event.metaKey || event.altKey || event.repeat)
    return;
  event.preventDefault();
  action();
}

function Status() {
  const run = state.run.value;
  const contents = state.contents.value;
  if (!run || !contents) return <div class="status" />;
  const events = state.tracks.value.reduce((sum, track) => sum + track.event_count, 0);
  const drops = contents.notes.reduce((sum, note) => sum + (note.kind === "drop" ? note.count : 0), 0);
  return (
    <div class="status" data-testid="status">
      {run.recording && <span class="dot" />}
      <strong>{run.recording ? "Recording" : `Run ${run.number}`}</strong>
      <span>{duration(contents.duration)}</span>
      <span>{counted(events, "event")}</span>
      {drops > 0 && (
        <button class="item bad" title="Show the notes" onClick={() => (state.pickedView.value = "notes")}>
          {counted(drops, "drop")}
        </button>
      )}
      {!run.recording && !contents.complete && <span class="bad">incomplete</span>}
    </div>
  );
}

function Toolbar() {
  const run = state.run.value;
  const contents = state.contents.value;
  const target = state.target.value;
  return (
    <header class="toolbar">
      <button class="brand" title="Set up a new recording" onClick={() => state.showRun(0)}>
        <img src="icon.svg" alt="" />
        dowse
      </button>
      <button class={`record ${run?.recording ? "stop" : ""}`} onClick={recordOrStop}>
        {run?.recording ? "Stop" : "Record"}
      </button>
      <button class="target" title="Choose the target" onClick={open({ kind: "target" })}>
        <Icon name="target" />
        <span>{target ? state.targetName(target) : "Choose a target…"}</span>
        <Icon name="down" />
      </button>
      <Status />
      <Tool icon="folder" label="Open" showsLabel onClick={open({ kind: "open" })} />
      <Tool icon="save" label="Save" showsLabel disabled={!contents} onClick={open({ kind: "save" })} />
      <Tool icon="export" label="Export" showsLabel disabled={!contents} onClick={open({ kind: "export" })} />
      <Tool
        icon="replay"
        label="Replay"
        showsLabel
        disabled={!contents?.command.length || run?.recording}
        onClick={() => run && contents && state.replay(run, contents)}
      />
      <Tool icon="theme" label="Light or dark" onClick={() => (isDark.value = !isDark.value)} />
      <Tool icon="help" label="Keys" onClick={open({ kind: "keys" })} />
    </header>
  );
}

function Unformatted({ log, libraries }: { log: Run; libraries: string[] }) {
  return (
    <div class="banner caution" role="status">
      <span class="spacer">
        This log shows plain values. Its format routines are code in <span class="mono">{libraries.join(", ")}</span>,
        which would run as you.
      </span>
      <button onClick={() => state.formatLog(log)}>Trust and format</button>
    </div>
  );
}

function Widened() {
  const target = state.run.value?.about?.target;
  if (!target || "all" in target || !state.usesKernel(state.contents.value)) return null;
  return (
    <div class="banner caution" role="status">
      This run has engine=kernel, so its samples, system calls and file activity are those of every process. Open a row
      to choose one.
    </div>
  );
}

function Gone({ run }: { run: Run }) {
  return (
    <Empty title="The file is gone">
      <p>
        <span class="mono">{run.about?.file}</span> was moved or deleted.
      </p>
      <p>
        <button onClick={open({ kind: "open" })}>Open a file…</button>{" "}
        <button onClick={() => state.removeRun(run)}>Close this run</button>
      </p>
    </Empty>
  );
}

function RunView() {
  const [height, setHeight] = useState<number>();
  const run = state.run.value;
  if (!run) return <SetUp />;
  if (state.contentsFailure.value && run.about?.file && !run.size) return <Gone run={run} />;
  if (state.contentsFailure.value) return <Problem failure={state.contentsFailure.value} />;
  if (!state.contents.value && state.trouble.value instanceof Silence) return null;
  if (!state.contents.value && (run.recording || run.size || run.about?.file))
    return <Loading text={run.recording ? "Arming the probes…" : "Opening the recording…"} />;
  if (!state.contents.value)
    return (
      <div class="failed">
        <Empty title="The recording did not start">
          <p>dowse gave the reason below. Mend that, then press Record again.</p>
          <p>
            <button onClick={open({ kind: "target", thenRecord: true })}>Change the target or its options…</button>
          </p>
        </Empty>
        <Console />
      </div>
    );
  return (
    <>
      {run.about?.unrun_formatters?.length ? <Unformatted log={run} libraries={run.about.unrun_formatters} /> : null}
      <Widened />
      <Timeline height={height} />
      <Splitter onResize={setHeight} />
      <Detail />
    </>
  );
}

export function App() {
  useEffect(() => addEventListener("keydown", onKey), []);
  return (
    <>
      <Toolbar />
      <Sidebar />
      <main>
        {state.trouble.value && (
          <div class="banner">
            <Problem failure={state.trouble.value} />
            <Tool icon="close" label="Dismiss" onClick={() => (state.trouble.value = null)} />
          </div>
        )}
        {state.isStarted.value ? <RunView key={state.runNumber.value} /> : !state.trouble.value && <Loading />}
      </main>
      <Dialogs />
      <Tip />
    </>
  );
}
