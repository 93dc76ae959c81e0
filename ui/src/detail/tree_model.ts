// Call trees, which the server sends a part at a time.
import type { ColumnType, TreeEntry } from "../api";
import { grouped, percent, quantity } from "../format";
import type { Inspected } from "../state";

export interface TreeNode extends TreeEntry {
  parent?: TreeNode;
  /** Those that were sent: `child_count` says how many there are. */
  children: TreeNode[];
  /** The same for the same path, from one answer to the next. */
  key: string;
}

export interface TreeOptions {
  inverted: boolean;
  hide_system: boolean;
  by_thread: boolean;
  by_stack: boolean;
  measure: string;
  focus: string;
}

/** Links entries that are in depth-first order. The first takes the place of `top`, if given. */
export function link(entries: TreeEntry[], top?: TreeNode) {
  const open: TreeNode[] = [];
  for (const entry of entries) {
    const parent = entry.depth ? open[entry.depth - 1] : top?.parent;
    const key = parent ? `${parent.key}\n${entry.module}\t${entry.name}` : "";
    const node: TreeNode = { ...entry, depth: parent ? parent.depth + 1 : 0, parent, children: [], key };
    if (entry.depth) parent?.children.push(node);
    open[entry.depth] = node;
  }
  return open[0];
}

/** From the root's child down to the node. */
function pathTo(node: TreeNode) {
  const path = [];
  for (let step = node; step.parent; step = step.parent) path.push(step);
  return path.reverse();
}

export const stepsTo = (node: TreeNode) => pathTo(node).map(({ name, module }) => ({ name, module }));

/** The node, and its heaviest descendants for as long as they hold `share` of it. */
export function heaviestUnder(node: TreeNode, share = 0) {
  const path = [node];
  for (let step = node.children[0]; step && step.total >= node.total * share; step = step.children[0]) path.push(step);
  return path;
}

export function describeNode(node: TreeNode, whole: number, unit: ColumnType): Inspected {
  return {
    title: node.name,
    facts: [
      ["Total", `${quantity(unit, node.total)} (${percent(node.total, whole)})`],
      ["Self", quantity(unit, node.self)],
      ["Count", grouped(node.count)],
    ],
    stack: node.stack,
  };
}
