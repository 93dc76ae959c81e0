// Choosing what to record: a process that is running, or a command to launch.
import { useState } from "preact/hooks";
import type { Target } from "../api";
import { Grid } from "../detail/grid";
import { heading, matchesWords } from "../format";
import { useAnswer, useTicks } from "../hooks";
import { dialog, directory, obstacleToAll, options, record, target, willUseKernel } from "../state";
import { Check, closeDialog, Empty, Field, Input, Loading, Problem, Sheet, Tabs } from "../widgets";

const COLUMNS = [
  { title: "Process", width: 170 },
  { title: "PID", width: 80, class: "number" },
  { title: "User", width: 90, class: "faint" },
  { title: "Command", width: 200, grows: true, class: "faint" },
];

function Processes({ search, onDone }: { search: string; onDone?: () => void }) {
  const { data, failure } = useAnswer("processes", {}, { revision: useTicks(2000) });
  const shown = (data?.processes ?? [])
    .filter(({ pid, name, command }) => name !== "dowse" && matchesWords(`${name} ${pid} ${command}`, search))
    .sort((a, b) => b.started - a.started || b.pid - a.pid);
  const current = target.value && "pid" in target.value ? target.value.pid : 0;
  const select = (index: number) => {
    const process = shown[index];
    if (process) target.value = { pid: process.pid, name: process.name };
  };
  const cells = (index: number) =>
    shown[index] && [shown[index].name, shown[index].pid, shown[index].user, shown[index].command];
  return (
    <Grid
      label="Processes"
      columns={COLUMNS}
      count={shown.length}
      cells={cells}
      selected={shown.findIndex(({ pid }) => pid === current)}
      onSelect={select}
      onActivate={onDone}
    >
      <Problem failure={failure} />
      {!data && !failure && <Loading />}
      {data && !shown.length && <Empty title="No process matches">Start the program, or launch it from here.</Empty>}
    </Grid>
  );
}

function Launch() {
  const [launch, setLaunch] = useState(
    target.value && "command" in target.value
      ? target.value
      : { command: "", directory: directory.value, environment: "" },
  );
  const change = (changed: Partial<typeof launch>) => {
    const next = { ...launch, ...changed };
    setLaunch(next);
    target.value = next.command.trim() ? next : null;
  };
  return (
    <div class="launch">
      <Field
        label="Command and arguments"
        class="mono"
        placeholder="./app --flag 'two words'"
        value={launch.command}
        onInput={(command) => change({ command })}
      />
      <Field label="Folder" class="mono" value={launch.directory} onInput={(folder) => change({ directory: folder })} />
      <label class="field">
        <span>Environment</span>
        <textarea
          class="mono"
          rows={3}
          spellcheck={false}
          placeholder="NAME=VALUE, one on each line"
          value={launch.environment}
          onInput={(event) => change({ environment: event.currentTarget.value })}
        />
      </label>
      <Option name="keep_input" label="Record what is typed in the Console, for Replay" />
      <small>Stop ends a program that was launched from here.</small>
    </div>
  );
}

function AllProcesses() {
  const obstacle = obstacleToAll.value;
  if (!obstacle)
    return (
      <Empty title="Every process on this machine">
        The kernel watches those that run now and those that start later, and each gets a row of its own.
      </Empty>
    );
  if (!obstacle.needs_root)
    return (
      <Empty title="This machine cannot record all processes">
        <p>{heading(obstacle.message)}.</p>
        <p>Choose a running process or launch a command instead.</p>
      </Empty>
    );
  return (
    <Empty title="Recording all processes needs root">
      <p>
        Run <kbd>sudo dowse ui --no-browser</kbd> in a terminal, and open the address that it prints.
      </p>
      <p>Or choose a running process of your own, or launch a command: those need no privilege.</p>
    </Empty>
  );
}

function Option({ name, label }: { name: "follow" | "no_stacks" | "keep_input"; label: string }) {
  return (
    <Check
      label={label}
      checked={options.value[name]}
      onChange={(checked) => (options.value = { ...options.value, [name]: checked })}
    />
  );
}

const wayOf = (named: Target | null) => (!named || "pid" in named ? "attach" : "all" in named ? "all" : "launch");

export function TargetPicker({ onDone }: { onDone?: () => void }) {
  const [way, setWay] = useState<ReturnType<typeof wayOf>>(wayOf(target.value));
  const [search, setSearch] = useState("");
  const changeWay = (next: typeof way) => {
    setWay(next);
    if (next === "all") target.value = obstacleToAll.value ? null : { all: true };
    else if (way === "all") target.value = null;
  };
  return (
    <div class="picker">
      <div class="bar">
        <Tabs
          label="Kind of target"
          value={way}
          choices={[
            ["attach", "Running process"],
            ["launch", "Launch a command"],
            ["all", "All processes"],
          ]}
          onChange={changeWay}
        />
        <span class="spacer" />
        {way === "attach" && (
          <Input
            label="Search processes"
            class="search"
            placeholder="Search by name, PID or command"
            autofocus={Boolean(onDone)}
            value={search}
            onInput={setSearch}
          />
        )}
      </div>
      {way === "attach" ? <Processes search={search} onDone={onDone} /> : way === "all" ? <AllProcesses /> : <Launch />}
      {way !== "all" && willUseKernel.value && (
        <p class="banner caution" role="alert">
          With engine=kernel, samples, system calls and file activity are those of every process, not only the target.
        </p>
      )}
      <div class="bar">
        {way !== "all" && <Option name="follow" label="Include child processes" />}
        <Option name="no_stacks" label="Leave out stacks (faster)" />
        <span class="spacer" />
        <Input
          label="Engine options"
          class="settings"
          placeholder="Options, such as bufsize=16m"
          value={options.value.settings}
          onInput={(settings) => (options.value = { ...options.value, settings })}
        />
      </div>
    </div>
  );
}

export function TargetSheet({ thenRecord }: { thenRecord?: boolean }) {
  const done = () => {
    closeDialog();
    if (thenRecord) void record();
  };
  return (
    <Sheet
      title="Target"
      class="wide"
      onSubmit={done}
      footer={
        <button class="primary" disabled={!target.value}>
          {thenRecord ? "Record" : "Done"}
        </button>
      }
    >
      <TargetPicker onDone={done} />
    </Sheet>
  );
}

export function RestartedSheet({ name, oldPid, pid }: { name: string; oldPid: number; pid: number }) {
  const accept = () => {
    target.value = { pid, name };
    closeDialog();
    void record();
  };
  const footer = (
    <>
      <button type="button" onClick={() => (dialog.value = { kind: "target", thenRecord: true })}>
        Choose another…
      </button>
      {pid > 0 && (
        <button class="primary" autofocus>
          Record {pid}
        </button>
      )}
    </>
  );
  return (
    <Sheet title={pid ? "The target has restarted" : "The target has ended"} onSubmit={accept} footer={footer}>
      <p>
        {name} ({oldPid}) has ended. {pid ? `Process ${pid} has the same name.` : "Start it again, then press Record."}
      </p>
    </Sheet>
  );
}
