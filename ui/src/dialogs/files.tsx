// Opening, saving and exporting. Paths are those of the machine that dowse runs on; downloads reach the browser's.
import { useState } from "preact/hooks";
import { asFailure, call, Failure } from "../api";
import { Grid } from "../detail/grid";
import { bytes } from "../format";
import { useAnswer } from "../hooks";
import { contents, directory, filters, run, runNumber, showRun, track } from "../state";
import { Check, closeDialog, Empty, Field, Icon, Problem, Sheet } from "../widgets";

const FORMATS = [
  ["perfetto", "Perfetto", "A timeline for ui.perfetto.dev"],
  ["pprof", "pprof", "A profile for go tool pprof"],
  ["folded", "Folded stacks", "For flamegraph.pl and speedscope"],
  ["opml", "OPML", "The call tree, for an outliner"],
  ["csv", "CSV", "The events, for a spreadsheet"],
  ["json", "JSON", "For scripts"],
  ["text", "Text", "As dowse report prints it"],
] as const;

const exportAddress = (parameters: object) => `api/export?${new URLSearchParams(Object.entries(parameters))}`;

/** Runs what a sheet is for, and keeps the sheet open if that fails. */
function useOutcome() {
  const [failure, setFailure] = useState<Failure>();
  const [isBusy, setBusy] = useState(false);
  const perform = (action: () => Promise<unknown>) => {
    setBusy(true);
    return action().then(closeDialog, (thrown) => (setFailure(asFailure(thrown)), setBusy(false)));
  };
  return { failure, isBusy, perform, forget: () => setFailure(undefined) };
}

export function OpenSheet() {
  const [path, setPath] = useState(`${directory.value}/`);
  const { failure, isBusy, perform } = useOutcome();
  const folder = path.slice(0, path.lastIndexOf("/") + 1) || "./";
  const listing = useAnswer("files", { folder });
  const sorted = (listing.data?.entries ?? []).toSorted(
    (a, b) => Number(a.folder) - Number(b.folder) || a.name.localeCompare(b.name),
  );
  const entries = [{ name: "..", folder: true, size: 0 }, ...sorted];
  const selected = entries.findIndex(({ name }) => folder + name === path);
  const open = () => {
    if (!entries[selected]?.folder) return perform(async () => showRun((await call("open", { path })).run));
    return setPath(selected ? `${path}/` : (listing.data?.folder ?? folder).replace(/[^/]*$/, ""));
  };
  const cells = (index: number) => {
    const entry = entries[index];
    return (
      entry && [
        <span class="outline">
          <Icon name={entry.folder ? "folder" : "wave"} />
          {entry.name}
        </span>,
        entry.folder ? "" : bytes(entry.size),
      ]
    );
  };
  const columns = [
    { title: "Name", width: 200, grows: true },
    { title: "Size", width: 90, class: "number" },
  ];
  return (
    <Sheet
      title="Open a recording"
      class="symbol"
      onSubmit={open}
      footer={
        <button class="primary" disabled={isBusy || path.endsWith("/")}>
          Open
        </button>
      }
    >
      <Field label="Path" class="mono" autofocus value={path} onInput={setPath} />
      <Problem failure={failure ?? listing.failure} />
      <Grid
        key={folder}
        label="Files"
        columns={columns}
        count={entries.length}
        cells={cells}
        selected={selected}
        onSelect={(index) => setPath(folder + entries[index]?.name)}
        onActivate={open}
      >
        {listing.data && !sorted.length && (
          <Empty title="No recordings here">Their names end in .dowse, and those of C probes' logs in .apd.</Empty>
        )}
      </Grid>
    </Sheet>
  );
}

export function SaveSheet() {
  const stem = /[\w-]+/.exec(run.value?.about?.title ?? "")?.[0] ?? "run";
  const [path, setPath] = useState(`${directory.value}/${stem}-${runNumber.value}.dowse`);
  const { failure, isBusy, perform, forget } = useOutcome();
  const save = () => perform(() => call("save", { run: runNumber.value, path, replace: failure?.exists }));
  const footer = (
    <>
      <a class="spacer" download href={exportAddress({ run: runNumber.value, format: "dowse" })}>
        Download instead
      </a>
      <button class="primary" disabled={isBusy}>
        {failure?.exists ? "Replace" : "Save"}
      </button>
    </>
  );
  return (
    <Sheet title="Save the recording" onSubmit={save} footer={footer}>
      <Field label="Path" class="mono" autofocus value={path} onInput={(typed) => (setPath(typed), forget())} />
      {run.value?.recording && <small>It is still recording: the copy will end at this moment.</small>}
      <Problem failure={failure} />
    </Sheet>
  );
}

/** Through a blob, since a plain link would hide the reason for a refusal. Browsers keep a large blob on disk. */
async function download(address: string) {
  const response = await fetch(address);
  if (!response.ok) {
    const { error } = await response.json();
    throw new Failure(error.message, error.remedy);
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = /filename="(.*)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1] ?? "";
  link.click();
  URL.revokeObjectURL(link.href);
}

export function ExportSheet() {
  const [format, setFormat] = useState("perfetto");
  const [isNarrowed, setNarrowed] = useState(Boolean(track.value));
  const { failure, isBusy, perform } = useOutcome();
  const owner = contents.value?.instruments.find(({ tracks }) => track.value && tracks.includes(track.value));
  const scope = isNarrowed
    ? { ...filters.value, instrument: `${owner?.id}/${track.value?.name}` }
    : { run: runNumber.value };
  return (
    <Sheet
      title="Export"
      onSubmit={() => perform(() => download(exportAddress({ ...scope, format })))}
      footer={
        <button class="primary" disabled={isBusy}>
          {isBusy ? "Exporting…" : "Export"}
        </button>
      }
    >
      <div class="formats">
        {FORMATS.map(([word, title, use]) => (
          <label key={word} class="check">
            <input type="radio" name="format" checked={format === word} onChange={() => setFormat(word)} />
            <strong>{title}</strong>
            <span class="faint">{use}</span>
          </label>
        ))}
      </div>
      {track.value && (
        <Check
          label={`Only the track "${track.value.name}", under the selection and the filter`}
          checked={isNarrowed}
          onChange={setNarrowed}
        />
      )}
      <Problem failure={failure} />
    </Sheet>
  );
}
