// One clause of the form: its probes, its predicate, its action, and the data that it records.
import { useId, useState } from "preact/hooks";
import { counted } from "../format";
import { useAnswer } from "../hooks";
import { target } from "../state";
import { Input, Select, Tool } from "../widgets";
import {
  addColumn,
  type Clause,
  type ColumnDraft,
  type Draft,
  probeFields,
  probeOf,
  removeColumn,
  setRecord,
  verbsOf,
} from "./draft";
import { Editor, Mistakes } from "./editor";
import type { Mistake } from "./write";

export interface FormProps {
  draft: Draft;
  /** Makes a change to the draft, and shows it. */
  edit: (change: () => unknown) => void;
  mistakesOf: (part: string) => Mistake[];
}

const FIELDS = ["Provider", "Module", "Function", "Name"];
const PROVIDERS = ["pid$target", "objc$target", "syscall", "profile", "proc", "plockstat$target"];
const NAMES = ["entry", "return"];
const TYPES = ["int", "uint", "pointer", "bytes", "time", "double", "string", "symbol", "selector"];
const NEW_TRACKS = [
  ["point", "events"],
  ["interval", "intervals"],
  ["value", "a graph"],
  ["assertion", "failed assertions"],
];

const DATA: [title: string, name: string, type: string, value: string][] = [
  ["Function", "function", "string", "probefunc"],
  ["Module or class", "module", "string", "probemod"],
  ["Probe name", "probe", "string", "probename"],
  ["Caller", "called_from", "symbol", "ucaller"],
  ["Return value", "returned", "int", "arg1"],
  ...[0, 1, 2, 3].flatMap((n): typeof DATA => [
    [`arg${n} as a number`, `arg${n}`, "int", `arg${n}`],
    [`arg${n} as a pointer`, `arg${n}`, "pointer", `arg${n}`],
    [`arg${n} as a string`, `arg${n}`, "string", `arg${n}`],
  ]),
  ["Any expression", "datum", "int", "0"],
];

const isOfFunctions = (provider = "") => /^(pid|objc)/.test(provider);

/** The probes whose values of one field are offered. Any name of a function would take in every instruction. */
function offering(fields: string[], index: number) {
  const [provider = "", module = "", , name = ""] = fields;
  if (index === 0) return "[!o]*:::,o[!b]*:::"; // all but objc, which has a probe on each instruction
  const widened = [
    provider,
    index === 1 ? "" : module,
    index === 3 ? (fields[2] ?? "") : index === 2 ? `*${fields[2]}*` : "",
    isOfFunctions(provider) ? "entry" : index === 3 ? "" : name,
  ];
  return probeOf(widened);
}

function ProbeRow({
  description,
  onChange,
  onRemove,
}: {
  description: string;
  onChange: (description: string) => void;
  onRemove?: () => void;
}) {
  const id = useId();
  const [active, setActive] = useState(-1);
  const fields = probeFields(description);
  const isAsking = target.value && active >= 0;
  const hasFixedOffers = active === 3 && isOfFunctions(fields[0]);
  const offered = useAnswer(
    "probes",
    isAsking && !hasFixedOffers
      ? { target: target.value, description: offering(fields, active), field: FIELDS[active]?.toLowerCase() }
      : null,
    { delay: 200 },
  );
  const matched = useAnswer(
    "probes",
    isAsking && fields[3] ? { target: target.value, description, field: "name" } : null,
    { delay: 400 },
  );
  const found = offered.data?.names.map((name) => (active ? name : name.replace(/(?<=\D)\d+$/, "$target"))) ?? [];
  const offers = new Set([
    ...(active === 0 ? PROVIDERS : active === 3 ? NAMES : []),
    ...(offered.isStale && active !== 2 ? [] : found),
  ]);
  return (
    <div class="probe">
      {FIELDS.map((label, index) => (
        <Input
          key={label}
          label={label}
          class="mono"
          list={id}
          placeholder={`any ${label.toLowerCase()}`}
          value={fields[index] ?? ""}
          onFocus={() => setActive(index)}
          onInput={(value) => onChange(probeOf(fields.with(index, value)))}
        />
      ))}
      <datalist id={id}>
        {[...offers].map((offer) => (
          <option key={offer} value={offer} />
        ))}
      </datalist>
      <small class={matched.data?.count === 0 ? "bad" : ""}>
        {matched.data && counted(matched.data.count, "probe")}
      </small>
      <Tool icon="close" label="Remove the probe" disabled={!onRemove} onClick={() => onRemove?.()} />
    </div>
  );
}

function Recorded({ draft, edit, clause }: FormProps & { clause: Clause }) {
  const verbs = verbsOf(draft);
  const verb = verbs.find(({ name }) => name === clause.record?.name);
  const values = clause.record?.values ?? [];
  const choices: [string, string][] = [
    ["", "nothing"],
    ...verbs.map(({ name, title }): [string, string] => [name, title]),
    ...NEW_TRACKS.map(([kind, title]): [string, string] => [`+${kind}`, `in a new track of ${title}`]),
  ];
  const add = (title: string) => {
    const [, name = "", type = "", value = ""] = DATA.find((datum) => datum[0] === title) ?? [];
    edit(() => addColumn(draft, clause, { roles: [], type, name }, value));
  };
  const row = (column: ColumnDraft, index: number) => {
    const isOwn = verb && [...verb.track.first, ...verb.track.second].includes(column);
    return (
      <div key={index} class="datum">
        <fieldset disabled={!isOwn}>
          <Input
            label="Column"
            value={column.name}
            onInput={(name) => edit(() => (column.name = name.replace(/\W/g, "_")))}
          />
          <Select
            label="Type"
            value={column.type}
            choices={[...new Set([...TYPES, column.type])].map((type) => [type, type] as const)}
            onChange={(type) => edit(() => (column.type = type))}
          />
        </fieldset>
        <Input
          label="Value"
          class="mono"
          value={values[index] ?? ""}
          onInput={(value) => edit(() => (values[index] = value))}
        />
        <small>{column.roles.join(", ")}</small>
        <Tool
          icon="close"
          label={`Remove the column ${column.name}`}
          disabled={!isOwn}
          onClick={() => verb && edit(() => removeColumn(draft, verb.track, column))}
        />
      </div>
    );
  };
  return (
    <div class="recorded">
      <div class="line">
        <Select
          label="Record"
          value={verb?.name ?? ""}
          choices={choices}
          onChange={(choice) =>
            edit(() => setRecord(draft, clause, choice[0] === "+" ? { kind: choice.slice(1) } : { verb: choice }))
          }
        />
        {verb?.list && (
          <Select
            key={values.length}
            label="Record the following data"
            value=""
            choices={[["", "Record the following data…"], ...DATA.map(([title]) => [title, title] as const)]}
            onChange={add}
          />
        )}
      </div>
      {verb?.columns.map(row)}
    </div>
  );
}

export function ClauseForm(props: FormProps & { clause: Clause; index: number }) {
  const { draft, edit, mistakesOf, clause, index } = props;
  const { probes } = clause;
  const remove = () => {
    setRecord(draft, clause, {});
    draft.clauses.splice(index, 1);
  };
  return (
    <section class="clause" aria-label={`Clause ${index + 1}`}>
      <header>
        <h3>Clause {index + 1}</h3>
        <span class="faint spacer" title={clause.comment}>
          {clause.comment.replace(/\/\*|\*\/|\n \*/g, "")}
        </span>
        <Tool icon="plus" label="Add a probe" onClick={() => edit(() => probes.push(probes.at(-1) ?? ":::"))} />
        <Tool icon="trash" label="Remove the clause" onClick={() => edit(remove)} />
      </header>
      <div class="parts">
        <span>When</span>
        <div>
          {probes.map((description, place) => (
            <ProbeRow
              key={place}
              description={description}
              onChange={(changed) => edit(() => (probes[place] = changed))}
              onRemove={probes.length > 1 ? () => edit(() => probes.splice(place, 1)) : undefined}
            />
          ))}
        </div>
        <span>If</span>
        <Editor
          label="Predicate"
          hint="always"
          value={clause.predicate}
          mistakes={mistakesOf(`${index}.predicate`)}
          onChange={(text) => edit(() => (clause.predicate = text))}
        />
        <span>Do</span>
        <Editor
          label="Action"
          hint="D statements, if any"
          value={clause.action}
          mistakes={mistakesOf(`${index}.action`)}
          onChange={(text) => edit(() => (clause.action = text))}
        />
        <span>Record</span>
        <div>
          <Recorded {...props} />
          <Mistakes mistakes={mistakesOf(`${index}`)} />
        </div>
      </div>
    </section>
  );
}
