// The call tree as an outline, and the options that it shares with the flame graph.
import { useEffect, useMemo, useState } from "preact/hooks";
import { call, type Track } from "../api";
import { counted, grouped, nests, percent, quantity } from "../format";
import { useAnswer } from "../hooks";
import { attempt, filters, inspected, revision } from "../state";
import { Check, Icon, Select } from "../widgets";
import { Grid, Share } from "./grid";
import { Nothing } from "./nothing";
import { describeNode, heaviestUnder, link, stepsTo, type TreeNode, type TreeOptions } from "./tree_model";

export interface TreeProps {
  track: Track;
  options: TreeOptions;
  setOptions: (options: TreeOptions) => void;
}

const MEASURES = [
  ["natural", "All bytes"],
  ["live", "Live bytes"],
  ["growth", "Growth"],
  ["count", "Blocks"],
] as const;
const OPENED_SHARE = 0.05;

export const treeQuestion = ({ inverted, ...options }: TreeOptions) => ({
  ...filters.value,
  ...options,
  view: inverted ? "bottom-up" : "top-down",
});

export function TreeBar({
  track,
  options,
  setOptions,
  selected,
  isBusy,
}: TreeProps & { selected?: TreeNode; isBusy: boolean }) {
  const change = (changed: Partial<TreeOptions>) => setOptions({ ...options, ...changed });
  return (
    <footer class="bar" aria-busy={isBusy}>
      <Check label="Invert" checked={options.inverted} onChange={(inverted) => change({ inverted })} />
      <Check
        label="Hide system libraries"
        checked={options.hide_system}
        onChange={(hide_system) => change({ hide_system })}
      />
      <Check label="By thread" checked={options.by_thread} onChange={(by_thread) => change({ by_thread })} />
      {nests(track) && (
        <Check label="By stack" checked={options.by_stack} onChange={(by_stack) => change({ by_stack })} />
      )}
      {track.kind === "allocations" && (
        <Select
          label="Measure"
          value={options.measure}
          choices={MEASURES}
          onChange={(measure) => change({ measure })}
        />
      )}
      <span class="spacer" />
      {options.focus && (
        <button class="chip" title="Show the whole tree" onClick={() => change({ focus: "" })}>
          <span>Under {options.focus}</span>
          <Icon name="close" />
        </button>
      )}
      <button disabled={!selected?.parent} onClick={() => change({ focus: selected?.name })}>
        Focus on subtree
      </button>
    </footer>
  );
}

function visibleRows(root: TreeNode | undefined, isOpen: (node: TreeNode) => boolean) {
  const rows: TreeNode[] = [];
  const pending = root?.children.toReversed() ?? [];
  for (let node; (node = pending.pop());) {
    rows.push(node);
    if (isOpen(node)) pending.push(...node.children.toReversed());
  }
  return rows;
}

export function CallTree(props: TreeProps) {
  const question = treeQuestion(props.options);
  const asked = useAnswer("tree", question, { revision: revision.value });
  const unit = asked.data?.unit ?? "int";
  const root = useMemo(() => link(asked.data?.nodes ?? []), [asked.data]);
  const completed = useMemo(() => new Set([root]), [root]);
  const heaviest = useMemo(
    () => new Set((root && !props.options.inverted ? heaviestUnder(root, OPENED_SHARE) : []).map(({ key }) => key)),
    [root],
  );
  const [toggled, setToggled] = useState(new Map<string, boolean>());
  const [selectedKey, setSelectedKey] = useState<string>();
  const isOpen = (node: TreeNode) => toggled.get(node.key) ?? heaviest.has(node.key);
  const setOpen = (nodes: TreeNode[], open: boolean) =>
    setToggled(new Map([...toggled, ...nodes.map(({ key }) => [key, open] as const)]));
  const rows = visibleRows(root, isOpen);
  const selected = rows.findIndex(({ key }) => key === selectedKey);
  const whole = root?.total ?? 0;

  // Children that were too light to send come once their parent is open, one parent at a time.
  const lacking = asked.isStale
    ? undefined
    : rows.find((node) => isOpen(node) && node.children.length < node.child_count && !completed.has(node));
  useEffect(() => {
    if (!lacking) return;
    void attempt(async () => {
      const { nodes } = await call("tree", { ...question, at: stepsTo(lacking) });
      lacking.children = link(nodes, lacking)?.children ?? [];
      completed.add(lacking);
      setToggled((old) => new Map(old));
    });
  }, [lacking]);

  const select = (node?: TreeNode) => {
    if (!node?.parent) return;
    setSelectedKey(node.key);
    inspected.value = describeNode(node, whole, unit);
  };
  const onKey = (key: string) => {
    const node = rows[selected];
    if (!node) return;
    if (key === "*") setOpen(heaviestUnder(node), true);
    else if (node.child_count && isOpen(node) === (key === "ArrowLeft")) setOpen([node], !isOpen(node));
    else select(key === "ArrowLeft" ? node.parent : node.children[0]);
  };
  const cells = (index: number) => {
    const node = rows[index];
    if (!node) return undefined;
    const omitted = completed.has(node) ? node.child_count - node.children.length : 0;
    return [
      <Share part={node.total} whole={whole}>
        {percent(node.total, whole)}
      </Share>,
      quantity(unit, node.total),
      node.self ? quantity(unit, node.self) : "",
      grouped(node.count),
      <span
        class="outline"
        style={{ paddingLeft: `${(node.depth - 1) * 12}px` }}
        aria-expanded={node.child_count ? isOpen(node) : undefined}
      >
        <span
          class="twisty"
          onClick={() => setOpen([node], !isOpen(node))}
          onDblClick={(event) => event.stopPropagation()}
        >
          {node.child_count > 0 && <Icon name={isOpen(node) ? "down" : "right"} />}
        </span>
        {node.name}{" "}
        <span class="faint">
          {node.module}
          {omitted > 0 && ` (${counted(omitted, "lighter child", "lighter children")} left out)`}
        </span>
      </span>,
    ];
  };
  const deepest = rows.reduce((most, node) => Math.max(most, node.depth), 0);
  const columns = [
    ...["Share", "Total", "Self", "Count"].map((title) => ({ title, width: 84, class: "number" })),
    { title: "Function", width: 240 + 12 * deepest, grows: true },
  ];
  const omitted = root ? root.child_count - root.children.length : 0;
  return (
    <>
      <Grid
        label="Call tree"
        columns={columns}
        count={rows.length}
        cells={cells}
        selected={selected}
        onSelect={(index) => select(rows[index])}
        onActivate={(index) => props.setOptions({ ...props.options, focus: rows[index]?.name ?? "" })}
        onKey={onKey}
      >
        {!rows.length && <Nothing asked={asked} />}
      </Grid>
      {omitted > 0 && <div class="bar">{counted(omitted, "lighter function")} left out; the filter finds them.</div>}
      <TreeBar {...props} selected={rows[selected]} isBusy={asked.isStale} />
    </>
  );
}
