// The instruments of the next recording, and the runs so far.
import type { Run } from "./api";
import { baseName, bytes } from "./format";
import { chosen, contents, dialog, removeRun, runNumber, runs, showRun, unchoose } from "./state";
import { hueAt, palette } from "./theme";
import { Tool } from "./widgets";

function describe(run: Run) {
  if (run.recording) return `recording · ${bytes(run.size)}`;
  if (!run.size) return run.about?.file ? "the file is gone" : "did not start";
  const when = new Date(run.created * 1000);
  const isToday = when.toDateString() === new Date().toDateString();
  return `${when.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" })} · ${bytes(run.size)}`;
}

function RunItem({ run }: { run: Run }) {
  const isOwn = run.size > 0 && !run.about?.file;
  const remove = () => (!isOwn || confirm(`Delete the recording of run ${run.number}?`)) && removeRun(run);
  return (
    <li class={run.number === runNumber.value ? "current" : ""}>
      <button class="item" title={run.about?.file ?? run.about?.title} onClick={() => showRun(run.number)}>
        <span class={`run-number ${run.recording ? "live" : ""}`}>{run.number}</span>
        <span class="lines">
          <span>{run.about?.title}</span>
          <small>{describe(run)}</small>
        </span>
      </button>
      {!run.recording && (
        <Tool
          icon={isOwn ? "trash" : "close"}
          label={`${isOwn ? "Delete" : "Close"} run ${run.number}`}
          onClick={remove}
        />
      )}
    </li>
  );
}

/** The colour of its rows; grey if the run in view was recorded without it. */
function Swatch({ id, index }: { id: string; index: number }) {
  const place = contents.value?.instruments.findIndex((recorded) => recorded.id === id) ?? index;
  if (place < 0) return <span class="swatch unrecorded" />;
  return <span class="swatch" style={{ background: palette.value.strong(hueAt(place)) }} />;
}

export function Sidebar() {
  return (
    <nav class="sidebar" aria-label="Instruments and runs">
      <h2>Instruments to record</h2>
      <ul aria-label="Instruments to record">
        {chosen.value.map((instrument, index) => (
          <li key={instrument.id}>
            <button
              class="item"
              title={`Edit ${instrument.name}`}
              onClick={() => (dialog.value = { kind: "builder", instrument })}
            >
              <Swatch id={instrument.id} index={index} />
              <span class="lines">
                <span>{instrument.name}</span>
                {instrument.untrusted && <small>from {baseName(instrument.untrusted)}</small>}
              </span>
            </button>
            <Tool icon="close" label={`Remove ${instrument.name}`} onClick={() => unchoose(instrument)} />
          </li>
        ))}
      </ul>
      <Tool icon="library" label="Library" showsLabel onClick={() => (dialog.value = { kind: "library" })} />
      <Tool icon="symbol" label="Trace Symbol" showsLabel onClick={() => (dialog.value = { kind: "symbol" })} />
      <Tool icon="code" label="Build Instrument" showsLabel onClick={() => (dialog.value = { kind: "builder" })} />
      <h2>
        Runs <Tool icon="plus" label="New recording" onClick={() => showRun(0)} />
      </h2>
      <ul class="runs" aria-label="Runs">
        {runs.value.toReversed().map((run) => (
          <RunItem key={run.number} run={run} />
        ))}
      </ul>
      {!runs.value.length && <p class="faint">Each recording stays here, to go back to and compare.</p>}
    </nav>
  );
}
