// The call tree as a flame graph, with the callers on top.
import { useMemo, useRef, useState } from "preact/hooks";
import { Canvas, drawBox, type Pen, ROW_HEIGHT } from "../canvas";
import { percent, quantity } from "../format";
import { useAnswer, useSize } from "../hooks";
import { inspected, isSystem, revision } from "../state";
import { hueOfName, palette } from "../theme";
import { Nothing } from "./nothing";
import { TreeBar, type TreeProps, treeQuestion } from "./tree";
import { describeNode, link, type TreeNode } from "./tree_model";

/** A taller canvas may fail; focusing shows what lies deeper. */
const DEPTH_LIMIT = 400;

interface Box {
  node: TreeNode;
  left: number;
  right: number;
}

/** The program's own code is warm, and the rest cool. */
const hueOf = ({ name, module }: TreeNode) => (module && !isSystem(module) ? 45 : 225) + (hueOfName(name) % 40);

function layOut(root: TreeNode | undefined, width: number) {
  const boxes: Box[] = root?.children.length ? [{ node: root, left: 0, right: width }] : [];
  for (const { node, left, right } of boxes) {
    // Growth can be negative, so that a parent is lighter than some of its children.
    const whole = Math.max(
      node.total,
      node.children.reduce((sum, child) => sum + Math.max(child.total, 0), 0),
    );
    let next = left;
    for (const child of node.depth < DEPTH_LIMIT ? node.children : []) {
      const size = ((right - left) * child.total) / whole;
      if (size >= 0.5) boxes.push({ node: child, left: next, right: (next += size) });
    }
  }
  return boxes;
}

export function FlameGraph(props: TreeProps) {
  const asked = useAnswer("tree", treeQuestion(props.options), { revision: revision.value });
  const unit = asked.data?.unit ?? "int";
  const frame = useRef<HTMLDivElement>(null);
  const { width } = useSize(frame);
  const root = useMemo(() => link(asked.data?.nodes ?? []), [asked.data]);
  const boxes = useMemo(() => layOut(root, width), [root, width]);
  const [selectedKey, setSelectedKey] = useState<string>();
  const selected = boxes.find(({ node }) => node.key === selectedKey);
  const whole = root?.total ?? 0;
  const nameOf = (node: TreeNode) => (node.parent ? node.name : `All: ${quantity(unit, whole)}`);

  const draw = (pen: Pen) => {
    for (const { node, left, right } of boxes) {
      const colour = node.parent ? palette.value.box(hueOf(node)) : palette.value.grid;
      drawBox(pen, left, right, node.depth * ROW_HEIGHT, colour, nameOf(node));
    }
    pen.strokeStyle = palette.value.text;
    if (selected)
      pen.strokeRect(
        selected.left + 0.5,
        selected.node.depth * ROW_HEIGHT + 0.5,
        selected.right - selected.left - 2,
        ROW_HEIGHT - 2,
      );
  };
  const nodeAt = (x: number, y: number) =>
    boxes.find(({ node, left, right }) => node.depth === Math.floor(y / ROW_HEIGHT) && left <= x && x < right)?.node;
  const select = (node?: TreeNode) => {
    if (!node?.parent) return;
    setSelectedKey(node.key);
    inspected.value = describeNode(node, whole, unit);
  };
  const focus = (node?: TreeNode) =>
    node && props.setOptions({ ...props.options, focus: node.parent ? node.name : "" });
  const describe = (x: number, y: number) => {
    const node = nodeAt(x, y);
    return (
      node && [
        nameOf(node),
        `${quantity(unit, node.total)} (${percent(node.total, whole)}), self ${quantity(unit, node.self)}`,
        node.module,
      ]
    );
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const node = selected?.node ?? root;
    const siblings = node?.parent?.children ?? [];
    const place = node ? siblings.indexOf(node) : 0;
    const moves: Record<string, TreeNode | undefined> = {
      ArrowUp: node?.parent,
      ArrowDown: node?.children[0],
      ArrowLeft: siblings[place - 1],
      ArrowRight: siblings[place + 1],
    };
    if (event.key === "Enter") focus(node);
    if (!(event.key in moves)) return;
    event.preventDefault();
    select(moves[event.key]);
  };
  const height = ((boxes.at(-1)?.node.depth ?? -1) + 1) * ROW_HEIGHT;
  return (
    <>
      <div ref={frame} class="flame" tabIndex={0} onKeyDown={onKeyDown}>
        <Canvas
          label="Flame graph"
          width={width}
          height={height}
          draw={draw}
          describe={describe}
          onClick={(x, y) => select(nodeAt(x, y))}
          onDoubleClick={(x, y) => focus(nodeAt(x, y))}
        />
        {!boxes.length && <Nothing asked={asked} />}
      </div>
      <TreeBar {...props} selected={selected?.node} isBusy={asked.isStale} />
    </>
  );
}
