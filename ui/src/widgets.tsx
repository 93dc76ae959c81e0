// The small parts that every view is made of.
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Failure } from "./api";
import { clamp, heading } from "./format";
import { drag } from "./hooks";
import { dialog } from "./state";

const ICONS = {
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  right: "M6 4l4 4-4 4",
  down: "M4 6l4 4 4-4",
  fit: "M2 4v8M14 4v8M4.500 8h7M6 6L4 8l2 2M10 6l2 2-2 2",
  edit: "M3 13l.5-3 7-7L13 5.500l-7 7zM9 4.500L11.500 7",
  trash: "M3 4.500h10M6.500 4.500V3h3v1.500M4.500 4.500l.5 8.500h6l.5-8.500",
  library: "M2.500 2.500h4.500v4.500H2.500zM9 2.500h4.500V7H9zM2.500 9H7v4.500H2.500zM11.250 9v4.500M9 11.250h4.500",
  symbol: "M11.500 2.500c-3-1-3 2-3.500 5.500s-.5 6.500-3.500 5.500M5.500 6.500H11",
  code: "M5.500 4.500L2 8l3.500 3.500M10.500 4.500L14 8l-3.500 3.500",
  folder: "M2 4h4l1.500 1.500H14V13H2z",
  save: "M3 3h8l2 2v8H3zM5.500 3v3h4V3M5.500 13V9.500h5V13",
  export: "M8 10V2.500M5 5l3-3 3 3M3 9v4.500h10V9",
  replay: "M3 8a5 5 0 1 0 1.500-3.500L3 6M3 2.500V6h3.500",
  theme: "M13.500 9.500A6 6 0 1 1 6.500 2.500a4.700 4.700 0 0 0 7 7z",
  help: "M5.500 6a2.500 2.500 0 1 1 3.500 2.300c-.7.300-1 .8-1 1.700M8 12.700v.1",
  target: "M8 3a5 5 0 1 0 0 10A5 5 0 0 0 8 3zM8 1v4M8 11v4M1 8h4M11 8h4",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.500V8l2.500 1.500",
  memory: "M4 4h8v8H4zM6.500 2v2M9.500 2v2M6.500 12v2M9.500 12v2M2 6.500h2M2 9.500h2M12 6.500h2M12 9.500h2",
  file: "M4 2h5l3 3v9H4zM9 2v3h3M6 8.500h4M6 11h4",
  lock: "M3.500 7h9v6.500h-9zM5.500 7V5a2.500 2.500 0 0 1 5 0v2",
  wave: "M1.500 8.500h3l2-5 3 9 2-4h3",
  warning: "M8 2.500l6 11H2zM8 6.500v3M8 11.500v.1",
};

export type IconName = keyof typeof ICONS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

interface ToolProps {
  icon: IconName;
  label: string;
  onClick: () => unknown;
  showsLabel?: boolean;
  disabled?: boolean;
}

export function Tool({ icon, label, onClick, showsLabel, disabled }: ToolProps) {
  return (
    <button type="button" class="tool" title={label} aria-label={label} disabled={disabled} onClick={onClick}>
      <Icon name={icon} />
      {showsLabel && <span>{label}</span>}
    </button>
  );
}

export function Check(props: { label: string; checked: boolean; onChange: (checked: boolean) => void }) {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={props.checked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

interface InputProps {
  label: string;
  value: string;
  onInput: (value: string) => void;
  placeholder?: string;
  class?: string;
  list?: string;
  autofocus?: boolean;
  onFocus?: () => void;
}

export function Input({ label, onInput, list, ...rest }: InputProps) {
  const kind = list ? ({ type: "text", list } as const) : ({ type: "text" } as const);
  return (
    <input
      {...kind}
      aria-label={label}
      spellcheck={false}
      autocomplete="off"
      onInput={(event) => onInput(event.currentTarget.value)}
      {...rest}
    />
  );
}

export function Field(props: InputProps) {
  return (
    <label class="field">
      <span>{props.label}</span>
      <Input {...props} />
    </label>
  );
}

interface ChoiceProps<T> {
  label: string;
  value: T;
  choices: readonly (readonly [T, string])[];
  onChange: (value: T) => void;
}

export function Select<T extends string>({ label, value, choices, onChange }: ChoiceProps<T>) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
      {choices.map(([choice, text]) => (
        <option key={choice} value={choice}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Tabs<T extends string>({ label, value, choices, onChange }: ChoiceProps<T>) {
  return (
    <div class="tabs" role="tablist" aria-label={label}>
      {choices.map(([choice, text]) => (
        <button key={choice} type="button" role="tab" aria-selected={choice === value} onClick={() => onChange(choice)}>
          {text}
        </button>
      ))}
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <div>{children}</div>}
    </div>
  );
}

export function Loading({ text = "Loading…" }: { text?: string }) {
  return (
    <div class="empty loading" role="status">
      <span class="spinner" />
      {text}
    </div>
  );
}

export function Problem({ failure }: { failure?: Failure | null }) {
  if (!failure) return null;
  return (
    <div class="problem" role="alert">
      <Icon name="warning" />
      <div>
        {failure.message}
        {failure.remedy && <div class="faint">{heading(failure.remedy)}</div>}
      </div>
    </div>
  );
}

export const closeDialog = () => void (dialog.value = null);

interface SheetProps {
  title: string;
  class?: string;
  footer?: ComponentChildren;
  children: ComponentChildren;
  onSubmit?: () => unknown;
  mayClose?: () => boolean;
}

export function Sheet({ title, footer, children, onSubmit, mayClose, ...props }: SheetProps) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const shown = element.current;
    shown?.showModal();
    return () => shown?.close();
  }, []);
  const cancel = (event?: Event) => {
    event?.preventDefault();
    if (mayClose?.() ?? true) closeDialog();
  };
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit?.();
  };
  return (
    <dialog ref={element} class={`sheet ${props.class ?? ""}`} aria-label={title} onCancel={cancel}>
      <form onSubmit={submit}>
        <header>
          <h2>{title}</h2>
          <Tool icon="close" label="Close" onClick={() => cancel()} />
        </header>
        <div class="sheet-body">{children}</div>
        {footer && <footer>{footer}</footer>}
      </form>
    </dialog>
  );
}

/** Resizes the pane above it, or the one to its right. */
export function Splitter({ isVertical, onResize }: { isVertical?: boolean; onResize: (size: number) => void }) {
  const resizer = (event: Event) => {
    const bar = event.currentTarget as HTMLElement;
    const size = (isVertical ? bar.nextElementSibling?.clientWidth : bar.previousElementSibling?.clientHeight) ?? 0;
    return (change: number) => onResize(clamp(size + change, 100, (isVertical ? innerWidth - 300 : innerHeight) - 200));
  };
  const press = (start: PointerEvent) => {
    const resize = resizer(start);
    drag(start, (now) => resize(isVertical ? start.clientX - now.clientX : now.clientY - start.clientY));
  };
  const key = (event: KeyboardEvent) => {
    const change = { ArrowUp: -24, ArrowDown: 24, ArrowLeft: 24, ArrowRight: -24 }[event.key];
    if (change) resizer(event)(change);
  };
  return (
    <div
      class="splitter"
      role="separator"
      aria-label="Resize"
      aria-orientation={isVertical ? "vertical" : "horizontal"}
      tabIndex={0}
      onPointerDown={press}
      onKeyDown={key}
    />
  );
}

const tip = signal<{ x: number; y: number; lines: string[] } | null>(null);

export function showTip(event: MouseEvent, lines?: string[]) {
  tip.value = lines ? { x: event.clientX, y: event.clientY, lines } : null;
}

export function Tip() {
  if (!tip.value) return null;
  const { x, y, lines } = tip.value;
  const across = x < innerWidth - 420 ? { left: `${x + 14}px` } : { right: `${innerWidth - x + 14}px` };
  const down = y < innerHeight - 120 ? { top: `${y + 14}px` } : { bottom: `${innerHeight - y + 14}px` };
  return (
    <div class="tip" role="tooltip" style={{ ...across, ...down }}>
      {lines.map((line, i) => (
        <div key={i}>{line}</div>
      ))}
    </div>
  );
}
