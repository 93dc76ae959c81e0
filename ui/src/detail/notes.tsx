// All that dowse dropped, skipped or could not probe in this run.
import type { Note } from "../api";
import { counted, matchesWords, moment, stretch } from "../format";
import { contents, filterText, run, selection } from "../state";
import { Empty } from "../widgets";

export function allNotes(): Note[] {
  const recorded = contents.value;
  if (!recorded) return [];
  const notes = [...recorded.notes];
  const add = (text: string) => notes.push({ kind: "notice", since: 0, time: recorded.duration, count: 1, text });
  if (!recorded.complete && !run.value?.recording)
    add("The file ends here: it was cut off, or another dowse is still writing it.");
  for (const instrument of recorded.instruments) {
    for (const { name, unmatched, overwritten, kind } of instrument.tracks) {
      const ends = counted(unmatched, kind === "allocations" ? "free" : "end");
      if (unmatched) add(`${instrument.name}, ${name}: ${ends} of what began unseen, such as before the recording.`);
      if (overwritten) add(`${instrument.name}, ${name}: the ring overwrote ${counted(overwritten, "event")}.`);
    }
  }
  return notes;
}

const SHOWN = 2000;

export function Notes() {
  const all = allNotes();
  const { from, to } = selection.value ?? { from: 0, to: Infinity };
  const notes = all.filter(
    ({ since, time, text }) => time >= from && since <= to && matchesWords(text, filterText.value),
  );
  if (!all.length) return <Empty title="Nothing was lost">No event was dropped, and every probe was armed.</Empty>;
  return (
    <div class="document" tabIndex={0}>
      <table class="plain notes">
        <tbody>
          {notes.slice(0, SHOWN).map(({ kind, since, time, count, text }, index) => (
            <tr key={index}>
              <td class="number faint">{since < time ? stretch(since, time) : moment(time, 1e6)}</td>
              <td class={kind === "notice" ? "faint" : "bad"}>
                {counted(Math.max(count, 1), kind).replace(/^1 /, "")}
              </td>
              <td>{text}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {notes.length < all.length && (
        <p class="faint">The selection and the filter leave out {counted(all.length - notes.length, "note")}.</p>
      )}
      {notes.length > SHOWN && <p class="faint">A JSON export has the rest.</p>}
    </div>
  );
}
