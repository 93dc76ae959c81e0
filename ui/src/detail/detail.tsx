// The lower half: one view of the selected track, under the filters, beside the extended detail.
import { useState } from "preact/hooks";
import type { Track } from "../api";
import { duration, threadName } from "../format";
import { contents, filterText, lane, run, selection, selectLane, track } from "../state";
import { Empty, Icon, Input, Splitter, Tabs } from "../widgets";
import { Aggregations } from "./aggregations";
import { Compare } from "./compare";
import { Console } from "./console";
import { Events } from "./events";
import { FlameGraph } from "./flame";
import { Inspector } from "./inspector";
import { allNotes, Notes } from "./notes";
import { Summary } from "./summary";
import { CallTree } from "./tree";
import type { TreeOptions } from "./tree_model";

type View = "events" | "summary" | "tree" | "flame" | "aggregations" | "compare" | "console" | "notes";

const FILTERED: View[] = ["events", "summary", "tree", "flame"];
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

function Filters({ shown }: { shown: Track }) {
  const thread = contents.value?.threads.find(({ id }) => id === lane.value?.thread);
  const range = selection.value;
  return (
    <>
      {thread && (
        <button class="chip" title="Show all threads" onClick={() => selectLane(shown.index)}>
          <span>{threadName(thread)}</span>
          <Icon name="close" />
        </button>
      )}
      {range && (
        <button class="chip" title="Clear the selection" onClick={() => (selection.value = null)}>
          <span>{duration(range.to - range.from)} selected</span>
          <Icon name="close" />
        </button>
      )}
      <Input
        label="Filter"
        class="filter"
        placeholder="Filter by name, value or stack"
        value={filterText.value}
        onInput={(text) => (filterText.value = text)}
      />
    </>
  );
}

export function Detail() {
  const shown = track.value;
  const [picked, setPicked] = useState<View>();
  const [width, setWidth] = useState<number>();
  const [tree, setTree] = useState({ track: shown?.index, options: PLAIN_TREE });
  const view = picked ?? naturalView(shown);
  const instruments = contents.value?.instruments ?? [];
  const owner = Math.max(
    instruments.findIndex(({ tracks }) => shown && tracks.includes(shown)),
    0,
  );
  const noteCount = allNotes().length;
  const choices: [View, string, boolean][] = [
    ["events", "Events", true],
    ["summary", "Summary", true],
    ["tree", "Call tree", true],
    ["flame", "Flame graph", true],
    ["aggregations", "Aggregations", view === "aggregations" || Boolean(instruments[owner]?.source.includes("@"))],
    ["compare", "Compare", true],
    ["console", "Console", !run.value?.about?.file],
    ["notes", noteCount ? `Notes (${noteCount})` : "Notes", true],
  ];

  function body() {
    if (view === "aggregations") return <Aggregations instrument={owner} />;
    if (view === "compare") return <Compare />;
    if (view === "console") return <Console />;
    if (view === "notes") return <Notes />;
    if (!shown) return <Empty title="No tracks">Edit the instrument, and give a clause some data to record.</Empty>;
    const options = tree.track === shown.index ? tree.options : { ...tree.options, measure: "natural", focus: "" };
    const props = {
      track: shown,
      options,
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
        {shown && FILTERED.includes(view) && <Filters shown={shown} />}
      </header>
      <div class="panes">
        <div class="pane" role="tabpanel" key={FILTERED.includes(view) ? shown?.index : view}>
          {body()}
        </div>
        {FILTERED.includes(view) && (
          <>
            <Splitter isVertical onResize={setWidth} />
            <Inspector width={width} />
          </>
        )}
      </div>
    </section>
  );
}
