// The whole page from one set of answers: what is wrong first, then why, then the rest.

import { comparisonCard } from "./comparison.js";
import { curveCards } from "./curves.js";
import { html, show } from "./dom.js";
import { exampleCard } from "./examples.js";
import { featureCard } from "./features.js";
import { closedFindingCard, findingBanners, learningNotes, smallestDropNotes } from "./findings.js";
import { headlineTiles } from "./headline.js";
import { daemonState, streamWarnings, whyNoFigures } from "./health.js";
import { historyCard } from "./history.js";
import { mistakeCards } from "./mistakes.js";
import { absenceBanners, modelChoices, showMonitors, windowChoices } from "./navigation.js";
import { banner } from "./parts.js";
import { sliceCard } from "./slices.js";
import { joinCard, projectedCard, rejectionCard, sourceCard, unlabelledCard } from "./streams.js";
import { counted } from "./words.js";

const SECTIONS = {
  choices: ({ view }) => [windowChoices(view), modelChoices(view)],
  unknown: ({ view }) => whyNoFigures(view) && banner("plain", "", whyNoFigures(view)),
  headline: headlineTiles,
  causes: (loaded) => [sliceCard(loaded), featureCard(loaded), historyCard(loaded), exampleCard(loaded)],
  charts: (loaded) => [curveCards(loaded), mistakeCards(loaded)],
  tables: (loaded) => [comparisonCard, projectedCard, unlabelledCard, joinCard, sourceCard].map((one) => one(loaded)),
  logs: (loaded) => [closedFindingCard(loaded.view), rejectionCard(loaded)],
};

function showState(kind, text) {
  show("state", html("span", { class: kind }, text));
  document.body.classList.toggle("stale", kind === "bad");
}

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

export function draw(loaded) {
  const { view } = loaded;
  const [stateKind, stateText] = daemonState(loaded);
  const warnings = view ? streamWarnings(loaded) : [];
  showState(stateKind, stateText);
  document.title = tabTitle(loaded, stateKind, warnings);
  showMonitors(loaded, warnings);
  show("absences", absenceBanners(loaded));
  const warningBanners = warnings.map((text) => banner("warning", "", html("b", {}, text)));
  show("findings", view && [findingBanners(view), warningBanners, learningNotes(view), smallestDropNotes(view)]);
  for (const [id, section] of Object.entries(SECTIONS)) show(id, view && section(loaded));
}

export function drawNoAnswer(why) {
  showState("bad", `No answer from streameval (${why}); these figures are old`);
  document.title = "🔴 No answer · streameval";
}
