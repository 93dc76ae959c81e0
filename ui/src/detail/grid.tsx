// A table of any number of rows, of which only those in view exist.
import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { clamp } from "../format";
import { drag, useSize } from "../hooks";

const ROW_HEIGHT = 24;
/** Browsers cannot make an element much taller. Past this, a pixel of scrolling stands for several. */
const TALLEST = 8_000_000;

export interface GridColumn {
  title: string;
  width: number;
  /** It takes a share of the spare room. */
  grows?: boolean;
  class?: string;
  /** Makes it sortable. */
  sort?: number;
}

export interface Order {
  sort: number;
  descending: boolean;
}

interface GridProps {
  label: string;
  columns: GridColumn[];
  count: number;
  /** Undefined while the row is on its way. */
  cells: (index: number) => ComponentChildren[] | undefined;
  selected: number;
  onSelect: (index: number) => void;
  onActivate?: (index: number) => void;
  onKey?: (key: string) => void;
  onView?: (first: number, count: number) => void;
  order?: Order;
  onOrder?: (order: Order) => void;
  children?: ComponentChildren;
}

function Heading({
  column,
  order,
  onOrder,
  onResize,
}: { column: GridColumn; onResize: (width: number) => void } & Pick<GridProps, "order" | "onOrder">) {
  const { sort, title } = column;
  const direction = order && order.sort === sort ? (order.descending ? "descending" : "ascending") : undefined;
  const resize = (press: PointerEvent) => {
    const width = (press.currentTarget as HTMLElement).parentElement?.offsetWidth ?? 0;
    drag(press, (event) => onResize(Math.max(width + event.clientX - press.clientX, 40)));
  };
  const descending = direction ? direction === "ascending" : column.class === "number";
  return (
    <div role="columnheader" class={column.class} aria-sort={direction}>
      {sort === undefined ? title : <button onClick={() => onOrder?.({ sort, descending })}>{title}</button>}
      <span class="resizer" onPointerDown={resize} />
    </div>
  );
}

export function Grid(props: GridProps) {
  const { columns, count, selected } = props;
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const { height } = useSize(scroller);
  const [wantedFirst, setFirst] = useState(0);
  const [widths, setWidths] = useState<Record<string, number>>({});
  const fitting = Math.max(Math.floor(height / ROW_HEIGHT) - 1, 1);
  const lastFirst = Math.max(count - fitting, 0);
  const first = Math.min(wantedFirst, lastFirst);
  const travel = Math.min(lastFirst * ROW_HEIGHT, TALLEST);
  const ownScroll = useRef(-1);

  const scrollTo = (row: number) => {
    const reached = clamp(row, 0, lastFirst);
    setFirst(reached);
    if (!scroller.current) return;
    scroller.current.scrollTop = lastFirst && (reached / lastFirst) * travel;
    ownScroll.current = scroller.current.scrollTop;
  };
  const onScroll = () => {
    const top = scroller.current?.scrollTop ?? 0;
    if (top !== ownScroll.current) setFirst(travel && Math.round((top / travel) * lastFirst));
    ownScroll.current = -1;
  };
  const onWheel = (event: WheelEvent) => {
    if (travel < TALLEST || Math.abs(event.deltaX) > Math.abs(event.deltaY)) return;
    event.preventDefault();
    scrollTo(first + Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / ROW_HEIGHT));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.target !== scroller.current || !count) return;
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -fitting, PageDown: fitting, Home: -count, End: count }[
      event.key
    ];
    if (step) props.onSelect(clamp(selected + step, 0, count - 1));
    else if (event.key === "Enter") props.onActivate?.(selected);
    else if (props.onKey && ["ArrowLeft", "ArrowRight", "*"].includes(event.key)) props.onKey(event.key);
    else return;
    event.preventDefault();
  };
  useLayoutEffect(() => {
    if (selected >= 0 && height) scrollTo(clamp(first, selected - fitting + 1, selected));
  }, [selected]);
  useEffect(() => props.onView?.(first, fitting + 1), [first, fitting]);

  const widthOf = (column: GridColumn) => widths[column.title] ?? column.width;
  const template = columns
    .map((column) =>
      column.grows && !widths[column.title] ? `minmax(${column.width}px, ${column.width}fr)` : `${widthOf(column)}px`,
    )
    .join(" ");
  const shown = Array.from({ length: Math.min(fitting + 1, count - first) }, (_, offset) => first + offset);
  return (
    <div
      ref={scroller}
      class="grid"
      role="grid"
      aria-label={props.label}
      aria-rowcount={count}
      aria-activedescendant={`${id}-${selected}`}
      tabIndex={0}
      onScroll={onScroll}
      onWheel={onWheel}
      onKeyDown={onKeyDown}
    >
      <div
        style={{
          height: `${height + travel}px`,
          minWidth: `${columns.reduce((sum, column) => sum + widthOf(column), 0)}px`,
        }}
      >
        <div class="window" style={{ height: `${height}px`, "--columns": template }}>
          <div role="row" class="head">
            {columns.map((column, index) => (
              <Heading
                key={index}
                column={column}
                order={props.order}
                onOrder={props.onOrder}
                onResize={(width) => setWidths({ ...widths, [column.title]: width })}
              />
            ))}
          </div>
          {shown.map((index) => (
            <div
              key={index}
              id={`${id}-${index}`}
              role="row"
              class={index % 2 ? "odd" : ""}
              aria-selected={index === selected}
              onClick={() => props.onSelect(index)}
              onDblClick={() => props.onActivate?.(index)}
            >
              {props.cells(index)?.map((content, place) => (
                <div key={place} role="gridcell" class={columns[place]?.class}>
                  {content}
                </div>
              ))}
            </div>
          ))}
          {props.children}
        </div>
      </div>
    </div>
  );
}

/** A number over a bar that shows its share. */
export function Share({ part, whole, children }: { part: number; whole: number; children: ComponentChildren }) {
  return (
    <span class="share" style={{ "--share": `${clamp((100 * part) / (whole || 1), 0, 100)}%` }}>
      {children}
    </span>
  );
}
