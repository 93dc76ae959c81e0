// The first screen: a template and a target.
import { TargetPicker } from "./dialogs/target";
import { chosen, dialog, library, record, suitsTarget, target, targetName } from "./state";
import { hueAt, palette } from "./theme";
import { Icon, type IconName } from "./widgets";

const TEMPLATES: { name: string; icon: IconName; text: string; ids: string[] }[] = [
  { name: "Blank", icon: "plus", text: "Trace a function, or pick instruments from the library.", ids: [] },
  { name: "Time Profiler", icon: "clock", text: "Where the time goes, running and waiting.", ids: ["time-profiler"] },
  {
    name: "Allocations and Leaks",
    icon: "memory",
    text: "Who holds memory, and what was lost.",
    ids: ["allocations", "leaks"],
  },
  { name: "File Activity", icon: "file", text: "Each open, read and write, with its stack.", ids: ["file-activity"] },
  { name: "Locks", icon: "lock", text: "Which threads wait, where, and how long.", ids: ["locks"] },
];

function Templates() {
  const chosenIds = chosen.value.map(({ id }) => id).join();
  return (
    <div class="templates">
      {TEMPLATES.map(({ name, icon, text, ids }, index) => {
        const instruments = ids.flatMap((id) => library.value.filter((instrument) => instrument.id === id));
        const suits = instruments.every(suitsTarget);
        const colours = {
          color: palette.value.strong(hueAt(index)),
          background: palette.value.strong(hueAt(index), 0.14),
        };
        return (
          <button
            key={name}
            aria-pressed={chosenIds === ids.join()}
            disabled={instruments.length < ids.length || !suits}
            onClick={() => (chosen.value = instruments)}
          >
            <span class="badge" style={colours}>
              <Icon name={icon} />
            </span>
            <strong>{name}</strong>
            <small>{suits ? text : "It watches one program, not all processes."}</small>
          </button>
        );
      })}
    </div>
  );
}

function NextStep() {
  if (!target.value) return <span class="faint">Choose a process, or type a command.</span>;
  if (chosen.value.length)
    return (
      <>
        <span>
          {chosen.value.map(({ name }) => name).join(", ")} <span class="faint">on</span> {targetName(target.value)}
        </span>
        <button class="primary" onClick={record}>
          Start recording
        </button>
      </>
    );
  const browse = () => (dialog.value = { kind: "library" });
  if ("all" in target.value)
    return (
      <>
        <span class="faint">Now choose a template, or an instrument.</span>
        <button class="primary" onClick={browse}>
          Browse instruments…
        </button>
      </>
    );
  return (
    <>
      <span class="faint">Now say what to watch in {targetName(target.value)}.</span>
      <button onClick={browse}>Browse instruments…</button>
      <button class="primary" onClick={() => (dialog.value = { kind: "symbol" })}>
        Trace a function…
      </button>
    </>
  );
}

export function SetUp() {
  return (
    <div class="set-up">
      <h1>What do you want to find out?</h1>
      <Templates />
      <h1>In which program?</h1>
      <TargetPicker />
      <footer>
        <NextStep />
      </footer>
    </div>
  );
}
