// Choosing a monitor.

import { html, useLayoutEffect, useRef, useState } from "./libraries.js";
import { banner, choice, flag, nameOf } from "./parts.js";
import { linkToMonitor } from "./place.js";
import { counted, duration, isKnown } from "./words.js";

const MOST_WITHOUT_FILTER = 8;
const SECONDS_TO_SEEM_IDLE = 600;

/** No finding means little of a monitor that has had no record, or none for a while. */
function stateOf({ stopped, findings, severity, latest_record }, warnings, now) {
  if (stopped || severity) return flag(severity, stopped ? "stopped" : counted(findings.length, "finding"));
  if (warnings.length) return flag("warning", counted(warnings.length, "warning"));
  if (!isKnown(latest_record)) return flag("plain", "no record yet");
  const age = now - latest_record;
  return age > SECONDS_TO_SEEM_IDLE
    ? flag("plain", `idle for ${duration(age)}`)
    : html`<small class="good">✓ no finding</small>`;
}

/** `warnings` are those of the chosen monitor that are not yet findings. */
export function Monitors({ index, monitors, name: chosen, warnings }) {
  const [filter, setFilter] = useState("");
  const list = useRef();
  useLayoutEffect(() => {
    const tile = list.current.querySelector("[aria-current]");
    if (tile) list.current.scrollTo(tile.offsetLeft - 24, tile.offsetTop);
  }, [chosen, filter, monitors.findIndex(({ name }) => name === chosen)]);
  const words = filter.toLowerCase().split(/\s+/);
  const shown = monitors.filter(({ name, labels }) =>
    words.every((word) => [name, ...labels].join(" ").toLowerCase().includes(word)),
  );
  const tile = (one) => {
    const about = [one.task, ...one.labels].filter(Boolean).join(" · ");
    const state = stateOf(one, one.name === chosen ? warnings : [], index.now);
    return choice(
      one.name,
      linkToMonitor(one.name),
      one.name === chosen,
      html`<b>${nameOf(one.name)}</b><small>${about}</small>${state}`,
    );
  };
  return html`
    <div id="filter" hidden=${monitors.length <= MOST_WITHOUT_FILTER && !filter}>
      <input
        type="search" aria-label="Filter monitors" placeholder="Filter by name or label"
        onInput=${({ target }) => setFilter(target.value)}
      />
      <small id="filtered" aria-live="polite">${shown.length} of ${monitors.length}</small>
    </div>
    <nav id="monitors" ref=${list} aria-label="Monitors">${shown.map(tile)}</nav>
  `;
}

/** What a link asks for is never replaced in silence. */
export function absenceBanners({ index, name, live }) {
  const stopped = Object.entries(index.stopped);
  const isUnknown = !live && name !== undefined && !stopped.some(([one]) => one === name);
  const lacksWindow = live && live.window !== live.place.window;
  return [
    stopped.map(([one, cause]) => banner("critical", one, nameOf(one), ` has stopped: ${cause}`)),
    isUnknown && banner("warning", "monitor", `There is no monitor “${name}”${index.ready ? "" : " yet"}.`),
    lacksWindow && banner("warning", "window", `There is no window “${live.place.window}”. This is ${live.window}.`),
  ];
}
