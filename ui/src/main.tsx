import { render } from "preact";
import { App } from "./app";
import { attempt, start } from "./state";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/timeline.css";
import "./styles/detail.css";
import "./styles/dialogs.css";

render(<App />, document.body);
// A canvas does not draw again when its font arrives.
void attempt(() => document.fonts.load("11px Inter").then(start, start));
