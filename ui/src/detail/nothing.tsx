// What a view says when it has nothing to show: why, and what to do next.
import type { Asked } from "../hooks";
import { contents, filterText, run, selection, track } from "../state";
import { Empty, Loading, Problem } from "../widgets";

export function Nothing({ asked }: { asked: Asked<unknown> }) {
  if (asked.failure) return <Problem failure={asked.failure} />;
  if (asked.isStale) return <Loading />;
  if (track.value?.event_count && (filterText.value || selection.value))
    return (
      <Empty title="Nothing matches">
        <button onClick={() => ((filterText.value = ""), (selection.value = null))}>
          Clear the filter and the selection
        </button>
      </Empty>
    );
  if (track.value?.event_count)
    return <Empty title="Nothing to show here">The run may have been recorded without stacks. Try Events.</Empty>;
  if (run.value?.recording)
    return <Empty title="No events yet">Use the program; they appear here as they happen.</Empty>;
  if (track.value?.kind === "assertion") return <Empty title="The assertion never fired" />;
  return (
    <Empty title="No events">
      {contents.value?.notes.length ? "Notes may say why." : "The program did nothing that this track watches."}
    </Empty>
  );
}
