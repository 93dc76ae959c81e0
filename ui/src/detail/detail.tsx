// The lower half: one view of the selected track, under the filters, beside the extended detail.
import { useEffect, useState } from "preact/hooks";
import type { Track } from "../api";
import { duration, threadName } from "../format";
import { useAnswer } from "../hooks";
import {
  contents,
  filters,
  filterText,
  inspected,
  lane,
  pickedView,
  processName,
  revision,
  run,
  runNumber,
  sampleState,
  selection,
  selectLane,
  threads,
  track,
  type View,
} from "../state";
import { Empty, Icon, Input, Select, Splitter, Tabs } from "../widgets";
import { aggregates, Aggregations } from "./aggregations";
import { Compare } from "./compare";
import { Console } from "./console";
import { Events } from "./events";
import { FlameGraph } from "./flame";
import { Inspector } from "./inspector";
import { allNotes, Notes } from "./notes";
import { Summary } from "./summary";
import { CallTree } from "./tree";
import type { TreeOptions } from "./tree_model";

const OF_A_TRACK: View[] = ["events", "summary", "tree", "flame"];
const STATES_OFFERED = 8;
const PLAIN_TREE: TreeOptions = {
  inverted: false,
  hide_system: false,
  by_thread: false,
  by_stack: false,
  measure: "natural",
  focus: "",
};

const naturalView = (shown?: Track): View =>
  shown?.kind === "samples" || shown?.kind === "allocations" ? "tree" : shown ? "events" : "aggregations";

function Chip({ text, undoing, onClick }: { text: string; undoing: string; onClick: () => void }) {
  return (
    <button class="chip" title={undoing} onClick={onClick}>
      <span>{text}</span>
      <Icon name="close" />
    </button>
  );
}

function SampleStates() {
  const question = { run: runNumber.value, track: track.value?.index, limit: STATES_OFFERED };
  const names = useAnswer("summary", question, { revision: revision.value }).data?.summary.names ?? [];
  if (names.length < 2 && !sampleState.value) return null;
  const states = names.map(({ name }) => [name, `Only ${name}`] as const).sort();
  return (
    <Select
      label="State"
      value={sampleState.value}
      choices={[["", "All samples"], ...states]}
      onChange={(name) => (sampleState.value = name)}
    />
  );
}

/** Only those that apply to the view. */
function Filters({ view }: { view: View }) {
  const { track: index = 0, thread = 0, pid = 0 } = (OF_A_TRACK.includes(view) && lane.value) || {};
  const range = selection.value;
  return (
    <>
      {thread + pid > 0 && (
        <Chip
          text={thread ? threadName(threads.value.get(thread)) : processName(pid)}
          undoing="Show all threads"
          onClick={() => selectLane(index)}
        />
      )}
      {range && (
        <Chip
          text={`${duration(range.to - range.from)} selected`}
          undoing="Clear the selection"
          onClick={() => (selection.value = null)}
        />
      )}
      {OF_A_TRACK.includes(view) && track.value?.kind === "samples" && <SampleStates key={track.value.index} />}
      <Input
        label="Filter"
        class="filter"
        placeholder={OF_A_TRACK.includes(view) ? "Filter by name, value or stack" : "Filter"}
        value={filterText.value}
        onInput={(text) => (filterText.value = text)}
      />
    </>
  );
}

export function Detail() {
  const shown = track.value;
  const setPicked = (view: View) => (pickedView.value = view);
  const [width, setWidth] = useState<number>();
  const [tree, setTree] = useState({ track: shown?.index, options: PLAIN_TREE });
  const view = pickedView.value ?? naturalView(shown);
  const instruments = contents.value?.instruments ?? [];
  // A function's figures were those under the earlier filters; an event's hold under any.
  useEffect(() => {
    if (inspected.value && "facts" in inspected.value) inspected.value = null;
  }, [JSON.stringify(filters.value)]);
  const noteCount = allNotes().length;
  const choices: [View, string, boolean][] = [
    ["events", "Events", true],
    ["summary", "Summary", true],
    ["tree", "Call tree", true],
    ["flame", "Flame graph", true],
    ["aggregations", "Aggregations", view === "aggregations" || instruments.some(aggregates)],
    ["compare", "Compare", true],
    ["console", "Console", !run.value?.about?.file || Boolean(run.value.about.unrun_formatters)],
    ["notes", noteCount ? `Notes (${noteCount})` : "Notes", true],
  ];

  function body() {
    if (view === "aggregations") return <Aggregations />;
    if (view === "compare") return <Compare />;
    if (view === "console") return <Console />;
    if (view === "notes") return <Notes />;
    if (!shown) return <Empty title="No tracks">Edit the instrument, and give a clause some data to record.</Empty>;
    const options = tree.track === shown.index ? tree.options : { ...tree.options, measure: "natural", focus: "" };
    const props = {
      track: shown,
      options: shown.kind === "value" ? { ...options, measure: "count" } : options, // a sum of readings means nothing
      setOptions: (changed: TreeOptions) => setTree({ track: shown.index, options: changed }),
    };
    if (view === "tree") return <CallTree {...props} />;
    if (view === "flame") return <FlameGraph {...props} />;
    if (view === "summary")
      return <Summary track={shown} onOpen={(name) => ((filterText.value = name), setPicked("events"))} />;
    return <Events track={shown} />;
  }

  return (
    <section class="detail" aria-label="Detail">
      <header class="bar">
        <Tabs
          label="View"
          value={view}
          choices={choices.filter((choice) => choice[2]).map(([name, title]) => [name, title] as const)}
          onChange={setPicked}
        />
        <span class="spacer" />
        {view !== "console" && <Filters view={view} />}
      </header>
      <div class="panes">
        <div class="pane" role="tabpanel" key={OF_A_TRACK.includes(view) ? shown?.index : view}>
          {body()}
        </div>
        {OF_A_TRACK.includes(view) && (
          <>
            <Splitter isVertical onResize={setWidth} />
            <Inspector width={width} />
          </>
        )}
      </div>
    </section>
  );
}
