import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Answer, asFailure, call, type Failure, type Route } from "./api";

export interface Asked<T> {
  data?: T;
  failure?: Failure;
  /** The data, if any, answers an earlier question. */
  isStale: boolean;
}

interface Asking {
  /** A change asks again, once the answer under way is in. A growing recording changes it. */
  revision?: unknown;
  /** Waits this many ms for the user to stop typing. */
  delay?: number;
  /** A change of question also waits, where any recent answer is worth drawing. */
  isPatient?: boolean;
}

/** Keeps the answer to a question up to date, with one request at a time. Null asks nothing. */
export function useAnswer<R extends Route>(route: R, parameters: object | null, asking: Asking = {}): Asked<Answer<R>> {
  const question = JSON.stringify(parameters);
  const [last, setLast] = useState<{ question?: string; data?: Answer<R>; failure?: Failure }>({});
  const line = useRef<{ busy?: AbortController; next?: () => void }>({}).current;
  const hangUp = () => {
    line.busy?.abort();
    line.busy = line.next = undefined;
  };

  useEffect(() => hangUp, [asking.isPatient || question]);
  useEffect(() => {
    if (!parameters) return undefined;
    const ask = async () => {
      const { signal } = (line.busy = new AbortController());
      line.next = undefined;
      const outcome = await call(route, parameters, signal).then(
        (data) => ({ data }),
        (thrown) => ({ failure: asFailure(thrown) }),
      );
      if (signal.aborted) return;
      setLast({ question, ...outcome });
      line.busy = undefined;
      (line.next as (() => void) | undefined)?.();
    };
    const timer = setTimeout(() => (line.busy ? (line.next = ask) : ask()), asking.delay);
    return () => clearTimeout(timer);
  }, [question, asking.revision]);

  return parameters
    ? { data: last.data, failure: last.failure, isStale: last.question !== question }
    : { isStale: false };
}

export function useSize(element: RefObject<HTMLElement | null>) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const watched = element.current;
    if (!watched) return undefined;
    const observer = new ResizeObserver(() => setSize({ width: watched.clientWidth, height: watched.clientHeight }));
    observer.observe(watched);
    return () => observer.disconnect();
  }, []);
  return size;
}

/** Counts up at an interval; not at all if that is 0. */
export function useTicks(milliseconds: number) {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    const timer = milliseconds ? setInterval(() => setTicks((count) => count + 1), milliseconds) : undefined;
    return () => clearInterval(timer);
  }, [milliseconds]);
  return ticks;
}

/** Follows the pointer from a press until its release. */
export function drag(
  press: PointerEvent,
  move: (event: PointerEvent) => void,
  release?: (event: PointerEvent) => void,
) {
  const over = new AbortController();
  press.preventDefault();
  addEventListener("pointermove", move, { signal: over.signal });
  addEventListener("pointercancel", () => over.abort(), { signal: over.signal });
  addEventListener(
    "pointerup",
    (event) => {
      over.abort();
      release?.(event);
    },
    { signal: over.signal },
  );
}
