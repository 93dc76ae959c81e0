// A file may have come from anyone, so what it would have dowse run is shown before it runs.
import type { Instrument } from "../api";
import { closeDialog, Sheet } from "../widgets";

export interface Review {
  instruments: Instrument[];
  facts: [string, string][];
  verb: "record" | "replay";
  proceed: () => unknown;
}

export function ReviewSheet({ instruments, facts, verb, proceed }: Review) {
  const footer = (
    <>
      <button type="button" autofocus onClick={closeDialog}>
        Cancel
      </button>
      <button type="button" class="primary" onClick={() => (closeDialog(), proceed())}>
        Trust and {verb}
      </button>
    </>
  );
  return (
    <Sheet title="Run code from a file?" class="review" footer={footer}>
      <p>
        What follows came from a file that you opened. It will run as you, and can read or change anything that you can.
        Go on only if you trust whoever made the file.
        {verb === "replay" && " Any keys and clicks that it holds are played too."}
      </p>
      <dl>
        {facts
          .filter(([, text]) => text)
          .map(([name, text]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd class="mono">{text}</dd>
            </div>
          ))}
      </dl>
      {instruments.map(({ id, name, source }) => (
        <section key={id}>
          <h4>{name}</h4>
          <pre class="listing" tabIndex={0}>
            {source}
          </pre>
        </section>
      ))}
    </Sheet>
  );
}
