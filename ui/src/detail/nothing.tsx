// What a view says when it has nothing to show: why, and what to do next.
import type { Asked } from "../hooks";
import { contents, filters, filterText, run, sampleState, selection, selectLane, track } from "../state";
import { Empty, Loading, Problem } from "../widgets";

function clearFilters() {
  filterText.value = sampleState.value = "";
  selection.value = null;
  selectLane(track.value?.index ?? 0);
}

export function Nothing({ asked }: { asked: Asked<unknown> }) {
  const { text, name, thread, pid } = filters.value;
  if (asked.failure) return <Problem failure={asked.failure} />;
  if (asked.isStale) return <Loading />;
  if (track.value?.event_count && (text || name || thread || pid || selection.value))
    return (
      <Empty title="Nothing matches">
        <button onClick={clearFilters}>Clear the filters and the selection</button>
      </Empty>
    );
  if (track.value?.event_count)
    return <Empty title="Nothing to show here">The run may have been recorded without stacks. Try Events.</Empty>;
  if (run.value?.recording)
    return <Empty title="No events yet">Use the program; they appear here as they happen.</Empty>;
  if (!contents.value?.complete) return <Empty title="No events">The file was cut off before it had any.</Empty>;
  if (track.value?.kind === "assertion") return <Empty title="The assertion never fired" />;
  return (
    <Empty title="No events">
      {contents.value?.notes.length ? "Notes may say why." : "The program did nothing that this track watches."}
    </Empty>
  );
}
