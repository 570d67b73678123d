// The live page from one set of answers: what is wrong first, then why, then the rest.

import { findingBanners, judgeNotes } from "./cards/findings.js";
import { cardsOfChoice, cardsOfPresent } from "./cards/index.js";
import { choosing } from "./choosing.js";
import { daemonState, streamWarnings } from "./health.js";
import { html, render } from "./libraries.js";
import { Monitors, absenceBanners } from "./navigation.js";
import { banner } from "./parts.js";
import { unknownBanner } from "./scope.js";
import { counted } from "./words.js";

/** It speaks for all monitors, since a tab in the background shows nothing else. */
function tabTitle({ monitors, name }, stateKind, warnings) {
  const findings = monitors.flatMap((monitor) => monitor.findings).length;
  const stopped = monitors.filter((monitor) => monitor.stopped).length;
  const troubles = [
    stateKind === "bad" && "Not reading",
    stopped && `${stopped} stopped`,
    findings && counted(findings, "finding"),
    warnings.length && counted(warnings.length, "warning"),
  ].filter(Boolean);
  const sign = stateKind === "bad" || monitors[0]?.severity === "critical" ? "🔴" : "🟠";
  return [troubles.length && `${sign} ${troubles.join(", ")}`, name, "streameval"].filter(Boolean).join(" · ");
}

function monitorParts(live, view, warnings) {
  return html`
    <div id="findings" class="findings">
      ${findingBanners(live)}
      ${warnings.map((text) => banner("warning", text, html`<b>${text}</b>`))}
      <div class="asides">${judgeNotes(live)}</div>
    </div>
    ${choosing(view, live)}
    ${unknownBanner(view)}
    ${cardsOfChoice(view)}
    ${cardsOfPresent(live)}
  `;
}

/** `loaded` are the latest answers, if there have been any. `silence` says that they are old, and why. */
export function draw(loaded, view, silence) {
  const [stateKind, stateText] = silence ? ["bad", silence] : daemonState(loaded);
  const warnings = loaded?.live ? streamWarnings(loaded) : [];
  document.title = silence ? "🔴 No answer · streameval" : tabTitle(loaded, stateKind, warnings);
  const page = html`
    <header class=${stateKind === "bad" ? "alarm" : undefined}>
      <div>
        <h1>streameval</h1>
        <div id="state" role="status"><span class=${stateKind}>${stateText}</span></div>
        <nav class="links" aria-label="Raw data"><a href="metrics">metrics</a><a href="api/v1/monitors">JSON</a></nav>
      </div>
    </header>
    <main class=${stateKind === "bad" ? "stale" : undefined}>
      ${loaded && html`<${Monitors} ...${loaded} warnings=${warnings} />`}
      <div id="absences" class="findings">${loaded && absenceBanners(loaded)}</div>
      ${view && monitorParts(loaded.live, view, warnings)}
    </main>
  `;
  render(page, document.getElementById("page"));
}
