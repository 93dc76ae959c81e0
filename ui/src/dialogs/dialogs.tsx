// Shows the sheet that the state names.
import { useEffect, useState } from "preact/hooks";
import type { Instrument } from "../api";
import type BuilderSheet from "../builder/builder";
import { attempt, dialog } from "../state";
import { Sheet } from "../widgets";
import { ExportSheet, OpenSheet, SaveSheet } from "./files";
import { LibrarySheet } from "./library";
import { ReviewSheet } from "./review";
import { SymbolSheet } from "./symbol";
import { RestartedSheet, TargetSheet } from "./target";

const KEYS = [
  [
    "Anywhere",
    [
      ["R", "Record or stop"],
      ["P", "Choose the target"],
      ["L", "Library"],
      ["T", "Trace Symbol"],
      ["B", "Build an instrument"],
      ["O", "Open a file"],
      ["/", "Filter"],
    ],
  ],
  [
    "Timeline",
    [
      ["Drag", "Select a range"],
      ["Ctrl+wheel, W, S", "Zoom"],
      ["Shift+drag, A, D", "Pan"],
      ["[ ] { }", "Move the selection's edges"],
      ["Z", "Zoom to the selection"],
      ["0", "Show the whole run"],
      ["Esc", "Clear the selection"],
    ],
  ],
  [
    "Tables and trees",
    [
      ["↑ ↓ Home End", "Select a row"],
      ["← →", "Close or open"],
      ["*", "Open the heaviest path"],
      ["Enter", "Show in the timeline, or focus"],
    ],
  ],
] as const;

function KeysSheet() {
  return (
    <Sheet title="Keys" class="keys">
      {KEYS.map(([place, keys]) => (
        <section key={place}>
          <h4>{place}</h4>
          <dl>
            {keys.map(([key, meaning]) => (
              <div key={key}>
                <dt>
                  <kbd>{key}</kbd>
                </dt>
                <dd>{meaning}</dd>
              </div>
            ))}
          </dl>
        </section>
      ))}
    </Sheet>
  );
}

/** The editor is most of the page's code, so it is loaded when it is first wanted. */
function LazyBuilder({ instrument }: { instrument?: Instrument }) {
  const [loaded, setLoaded] = useState<{ default: typeof BuilderSheet }>();
  useEffect(() => void attempt(async () => setLoaded(await import("../builder/builder"))), []);
  return loaded ? <loaded.default instrument={instrument} /> : null;
}

const PLAIN_SHEETS = {
  library: LibrarySheet,
  symbol: SymbolSheet,
  open: OpenSheet,
  save: SaveSheet,
  export: ExportSheet,
  keys: KeysSheet,
};

export function Dialogs() {
  const shown = dialog.value;
  if (!shown) return null;
  if (shown.kind === "builder") return <LazyBuilder instrument={shown.instrument} />;
  if (shown.kind === "target") return <TargetSheet thenRecord={shown.thenRecord} />;
  if (shown.kind === "restarted") return <RestartedSheet {...shown} />;
  if (shown.kind === "review") return <ReviewSheet {...shown} />;
  const Plain = PLAIN_SHEETS[shown.kind];
  return <Plain />;
}
